//! `-- CMD`: wrap mode.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tracing::{error, warn};

use super::{Init, accept, is_stray};
use crate::handshake::{Control, Places, StateDir};
use crate::lifecycle::wrapped::WrapMode;
use crate::lifecycle::{EXIT_BAD_SETUP, Lifecycle};
use crate::outlets::Outlets;
use crate::process::{Command, Tools};
use crate::report::{Reporter, narrate_start};
use crate::runner::HomeLock;
use crate::settings::{self, Environment, WrapSettings};
use crate::supervisor::{Requests, Supervisor, WrapPlan, WrappedCommand};

pub(super) async fn run(
    init: Init,
    places: &Places,
    command: &[OsString],
    environment: &Environment,
) -> io::Result<u8> {
    // The home is locked only once a Listener runs in it, since the command may itself be a supervisor.
    // A job of the runner that is there may still use this binary as a plain init.
    if let Some(in_use) =
        HomeLock::take_vacant(&settings::home(environment)).err().filter(|in_use| !in_use.by_an_ancestor())
    {
        error!("{in_use}");
        return Ok(EXIT_BAD_SETUP);
    }
    if is_stray(places, || settings::wrapped(environment)) {
        return Ok(EXIT_BAD_SETUP);
    }
    let (state_dir, control, unclaimed) = match StateDir::claim(places) {
        Ok((state_dir, control)) => (Some(state_dir), control, None),
        Err(cause) => (None, Control::none(), Some(cause)),
    };
    let Some(WrapSettings { supervision, policy, remover }) = accept(settings::wrapped(environment), environment)
    else {
        return Ok(EXIT_BAD_SETUP);
    };
    let (limits, state_path) = (supervision.policy.limits, state_dir.as_ref().map(|dir| dir.path().to_owned()));
    let trim_perf_files = supervision.perf_dir.is_none();
    let perf_dir =
        supervision.perf_dir.unwrap_or_else(|| perf_dir_in(state_path.as_deref().unwrap_or(&std::env::temp_dir())));
    let reporter = Reporter::start(supervision.reports, limits.grace_period, state_path.clone(), !policy.deregister);
    // A plain init has nothing to say, so this waits until there is a runner.
    let announce = Box::new(move || {
        narrate_start(limits, state_path.as_deref());
        unclaimed.inspect(|cause| warn!("sidecars and hooks will not wait for this runner: {cause}"));
    });
    let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let plan = WrapPlan {
        program: program.clone(),
        command: Command::new(program, environment.whole()).args(args).foreground(),
        perf_dir,
        trim_perf_files,
        usual_home: supervision.home,
        remover,
        on_first_listener: Some(announce),
    };
    let tools = Tools { children: init.children, environment: environment.without_secrets() };
    let (workload, outlets) = (WrappedCommand::start(plan, tools.clone()), Outlets::start(supervision.outlets, tools));
    let requests = Requests::new(init.signals, control, supervision.notices, supervision.grace_reader);
    let supervisor = Supervisor { requests, state_dir, workload, reporter, outlets };
    Ok(supervisor.run(Lifecycle::new(WrapMode::new(policy), supervision.policy)).await)
}

/// Open to all, like `/tmp`: a script that starts as root often runs the Listener as another user.
fn perf_dir_in(parent: &Path) -> PathBuf {
    let dir = parent.join("perf");
    if fs::create_dir(&dir).is_ok() {
        let _ = fs::set_permissions(&dir, Permissions::from_mode(0o1777));
    }
    std::path::absolute(&dir).unwrap_or(dir)
}
