//! `-- CMD`: wrap mode.

use std::ffi::OsString;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use tracing::warn;

use super::{Init, accept};
use crate::handshake::{Control, Places, StateDir};
use crate::lifecycle::{EXIT_BAD_SETUP, Lifecycle};
use crate::process::{Command, Tools};
use crate::report::{Reporter, narrate_start};
use crate::settings::{self, Environment, WrapSettings};
use crate::supervisor::{Requests, Supervisor, Wrapped};

pub(super) async fn run(
    init: Init,
    places: &Places,
    command: &[OsString],
    environment: &Environment,
) -> io::Result<u8> {
    let (state_dir, control, unclaimed) = match StateDir::claim(places) {
        Ok((state_dir, control)) => (Some(state_dir), control, None),
        Err(cause) => (None, Control::none(), Some(cause)),
    };
    let Some(WrapSettings { supervision, in_scale_set }) = accept(settings::wrapped(environment), environment) else {
        return Ok(EXIT_BAD_SETUP);
    };
    let state_path = state_dir.as_ref().map(|state_dir| state_dir.path().to_owned());
    let perf_dir_is_ours = supervision.perf_dir.is_none();
    let perf_dir =
        supervision.perf_dir.unwrap_or_else(|| perf_dir_in(state_path.as_deref().unwrap_or(&std::env::temp_dir())));
    // A plain init has nothing to say, so this waits until there is a runner.
    let announce = Box::new(move || {
        narrate_start(supervision.policy.limits, state_path.as_deref());
        unclaimed.inspect(|cause| warn!("sidecars and hooks will not wait for this runner: {cause}"));
    });
    let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    let command = (program.clone(), Command::new(program, environment.whole()).args(args).foreground());
    let tools = Tools { children: init.children.clone(), environment: environment.without_secrets() };
    let reporter = Reporter::start(supervision.outlets, supervision.policy.limits.grace_period, tools, true);
    let workload =
        Wrapped::new(init.children, command, perf_dir, supervision.home, announce).trimming(perf_dir_is_ours);
    let requests = Requests::new(init.signals, control, supervision.notices, supervision.grace_reader);
    let supervisor = Supervisor { requests, state_dir, workload, reporter };
    Ok(supervisor.run(Lifecycle::wrapped(supervision.policy, in_scale_set)).await)
}

/// Open to all, like `/tmp`: a script that starts as root often runs the Listener as another user.
fn perf_dir_in(parent: &Path) -> PathBuf {
    let dir = parent.join("perf");
    if fs::create_dir(&dir).is_ok() {
        let _ = fs::set_permissions(&dir, Permissions::from_mode(0o1777));
    }
    std::path::absolute(&dir).unwrap_or(dir)
}
