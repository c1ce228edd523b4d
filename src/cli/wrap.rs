//! `runner-supervisor -- CMD`: builds wrap mode's supervisor from the settings, and runs it.

use std::ffi::OsString;
use std::io;

use tracing::error;

use super::common::{Init, accept, blind_spots_at_start, is_stray};
use super::settings::{self, Environment, WrapSettings};
use crate::lifecycle::wrapped::WrapMode;
use crate::lifecycle::{EXIT_BAD_SETUP, Lifecycle};
use crate::os::{Command, FileWatch, Tools};
use crate::runner::PerfLocation;
use crate::runner::home::HomeLock;
use crate::state_dir::{Control, Location, StateDir};
use crate::supervisor::report::{Reporter, narrate_start};
use crate::supervisor::{Notifier, Requests, Supervisor, WrapPlan, WrappedCommand};

pub(super) async fn run(
    init: Init,
    location: &Location,
    command: &[OsString],
    environment: &Environment,
) -> io::Result<u8> {
    // This only tests that the home is free. The lock is kept only once a Listener runs there, since the command may
    // itself be a supervisor. A home that an ancestor is using is no error: a job may use this binary as a plain init.
    if let Some(in_use) =
        HomeLock::take_vacant(&settings::home(environment)).err().filter(|in_use| !in_use.by_an_ancestor())
    {
        error!("{in_use}");
        return Ok(EXIT_BAD_SETUP);
    }
    if is_stray(location, || settings::wrapped(environment)) {
        return Ok(EXIT_BAD_SETUP);
    }
    let file_watch = FileWatch::start();
    let (state_dir, control, unclaimed) = match StateDir::claim(location, file_watch.reader()) {
        Ok((state_dir, control)) => (Some(state_dir), control, None),
        Err(cause) => (None, Control::none(), Some(cause)),
    };
    let Some(WrapSettings { supervision, policy, remover }) = accept(settings::wrapped(environment), environment)
    else {
        return Ok(EXIT_BAD_SETUP);
    };
    let (limits, state_path) = (supervision.policy.limits, state_dir.as_ref().map(|dir| dir.path().to_owned()));
    let is_ours = supervision.perf_dir.is_none();
    let path =
        supervision.perf_dir.unwrap_or_else(|| state_path.clone().unwrap_or_else(std::env::temp_dir).join("perf"));
    let perf = PerfLocation { path: std::path::absolute(&path).unwrap_or(path), is_ours };
    let reporter = Reporter::start(supervision.reports, limits.grace_period, state_path.clone(), !policy.deregister);
    // A plain init logs nothing, so the start-up lines wait until the first Listener appears.
    let announce = Box::new(move || narrate_start(limits, state_path.as_deref()));
    let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let plan = WrapPlan {
        program: program.clone(),
        command: Command::new(program, environment.whole()).args(args).foreground(),
        perf,
        files: file_watch.reader(),
        usual_home: supervision.home,
        remover,
        on_first_listener: Some(announce),
    };
    let tools = Tools { children: init.children, environment: environment.without_secrets() };
    let workload = WrappedCommand::start(plan, &tools.children);
    let notifier = Notifier::start(supervision.notifier, tools);
    let requests = Requests::new(init.signals, control, supervision.notices, supervision.grace_reader);
    let blind_spots = blind_spots_at_start(unclaimed);
    let supervisor = Supervisor { requests, state_dir, workload, reporter, notifier, blind_spots };
    Ok(supervisor.run(Lifecycle::new(WrapMode::new(policy), supervision.policy)).await)
}
