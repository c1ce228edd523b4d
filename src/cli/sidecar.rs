//! The `sidecar` command: starts a sidecar's own command, and stops it only after the runner.

use std::ffi::OsString;
use std::io;

use tracing::{error, info};

use super::common::Init;
use super::settings::Environment;
use crate::lifecycle::EXIT_DONE;
use crate::os::{Command, exit_code, secret};
use crate::state_dir::Location;
use crate::supervisor::Sidecar;

pub(super) async fn run(
    init: Init,
    location: Location,
    stay: bool,
    command: &[OsString],
    environment: &Environment,
) -> io::Result<u8> {
    let sidecar = Sidecar { location, stay, signals: init.signals };
    if sidecar.too_late() {
        info!(
            "the runner has already finished, so the sidecar is not needed; if the runner restarts in this pod, use --stay"
        );
        return Ok(EXIT_DONE);
    }
    let (program, args) = command.split_first().ok_or(io::ErrorKind::InvalidInput)?;
    Ok(match init.children.spawn_first(Command::new(program, environment.whole()).args(args).foreground()) {
        Ok(child) => sidecar.run(child).await,
        Err(cause) => {
            error!("cannot run {}: {cause}", secret::redact(&program.to_string_lossy()));
            exit_code(&Err(cause))
        }
    })
}
