//! `runner-supervisor -- CMD`: builds wrap mode's supervisor from the settings, and runs it.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use nix::unistd::{AccessFlags, access};
use tracing::error;

use super::common::{Init, accept, blind_spots_at_start};
use super::settings::{self, Environment, WrapSettings};
use crate::lifecycle::wrapped::WrapMode;
use crate::lifecycle::{EXIT_BAD_SETUP, Lifecycle};
use crate::os::{Command, FileWatch, Tools};
use crate::runner::PerfLocation;
use crate::runner::home::{Home, HomeLock};
use crate::state_dir::{Control, IN_THE_HOME, Location, StateDir};
use crate::supervisor::report::{Reporter, narrate_start};
use crate::supervisor::{Notifier, OomSetup, Requests, Supervisor, Witnesses, WrapPlan, WrappedCommand};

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
    let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let file_watch = FileWatch::start();
    let (state_dir, control, unclaimed) = match StateDir::claim(location, file_watch.reader()) {
        Ok((state_dir, control)) => (Some(state_dir), control, None),
        Err(cause) => (None, Control::none(), Some(cause)),
    };
    let Some(WrapSettings { supervision, startup, policy, jit_runner, remover }) =
        accept(settings::wrapped(environment, program.as_ref()), environment)
    else {
        return Ok(EXIT_BAD_SETUP);
    };
    let (limits, state_path) = (supervision.policy.limits, state_dir.as_ref().map(|dir| dir.path().to_owned()));
    let is_ours = supervision.perf_dir.is_none();
    let home_is_used = jit_runner.is_some() && (startup.assets.is_some() || supervision.home.holds_runner());
    let path = (supervision.perf_dir)
        .unwrap_or_else(|| own_perf_dir(home_is_used.then_some(&supervision.home), state_path.as_deref()));
    let perf = PerfLocation { path: std::path::absolute(&path).unwrap_or(path), is_ours };
    let termination_log = supervision.reports.termination_log.clone();
    let reporter = Reporter::start(supervision.reports, limits.grace_period, state_path.clone(), !policy.deregister);
    // A plain init logs nothing, so the start-up lines wait until the first Listener appears.
    let announce = Box::new(move || narrate_start(limits, state_path.as_deref()));
    // A runner takes the directory of its own program for its home, so it is the copy that has to be started.
    let copy = startup.assets.as_ref().and_then(|assets| Path::new(program).strip_prefix(assets).ok());
    let program = copy.map_or(program.clone(), |within| supervision.home.path().join(within).into());
    let command = Command::new(&program, environment.whole()).args(args).foreground();
    let plan = WrapPlan {
        program,
        command: if copy.is_some() { command.dir(supervision.home.path()) } else { command },
        startup,
        oom: OomSetup::new(supervision.notices.as_ref()),
        jit_runner,
        perf,
        files: file_watch.reader(),
        usual_home: supervision.home,
        remover,
        on_first_listener: Some(announce),
    };
    let tools = Tools { children: init.children, environment: environment.without_secrets() };
    let workload = WrappedCommand::start(plan, &tools.children);
    let witnesses = Rc::new(Witnesses::new(supervision.witnesses, termination_log, &tools));
    let notifier = Notifier::start(supervision.notifier, tools);
    let requests = Requests::new(init.signals, control, supervision.notices, supervision.grace_reader);
    let blind_spots = blind_spots_at_start(unclaimed);
    let supervisor = Supervisor { requests, state_dir, workload, reporter, notifier, witnesses, blind_spots };
    Ok(supervisor.run(Lifecycle::new(WrapMode::new(policy), supervision.policy)).await)
}

/// Where the runner is to write its perf files. It blocks on a write that stalls, so a JIT runner's files go into its
/// `home`, on whose disk it depends anyway. Any other command may use several homes, or one on a network file system
/// that grants no lease.
fn own_perf_dir(home: Option<&Home>, state_dir: Option<&Path>) -> PathBuf {
    let writable = home.map(Home::path).filter(|&home| access(home, AccessFlags::W_OK).is_ok());
    let in_home = writable.map(|home| home.join(IN_THE_HOME));
    in_home.or(state_dir.map(Path::to_owned)).unwrap_or_else(std::env::temp_dir).join("perf")
}
