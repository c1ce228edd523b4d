//! One file for each command: wiring only.

mod install;
mod prestop;
mod run;
mod sidecar;

use std::io;
use std::time::Duration;

use tokio::runtime::Builder;
use tokio::task::LocalSet;
use tracing::error;

use crate::cli::{Cli, Command};
use crate::handshake::{StopRequest, wait_while_held};
use crate::lifecycle::{EXIT_DONE, EXIT_FAILED};
use crate::process::{self, Children, Signals};
use crate::report::log;
use crate::settings::{self, Environment};

/// For a stalled reader of stderr to take the last lines.
const LOG_PATIENCE: Duration = Duration::from_millis(100);

pub fn dispatch(cli: Cli, environment: &Environment) -> u8 {
    log::start(settings::log_level(environment));
    let places = settings::state_places(environment);
    let code = match cli.command.unwrap_or(Command::Run) {
        Command::Run => as_init(|init| run::run(init, &places, environment)),
        Command::Sidecar { stay, command } => as_init(|init| sidecar::run(init, places, stay, &command, environment)),
        Command::Prestop { within, no_wait } => as_client(|| prestop::run(&places, StopRequest { within }, !no_wait)),
        Command::Install { dir } => as_client(|| install::run(&dir)),
        Command::SidecarPrestop => as_client(|| {
            wait_while_held(&places);
            EXIT_DONE
        }),
    };
    log::flush(LOG_PATIENCE);
    code
}

/// What a command that may be PID 1 is given.
struct Init {
    signals: Signals,
    children: Children,
}

fn as_init<F: Future<Output = io::Result<u8>>>(command: impl FnOnce(Init) -> F) -> u8 {
    let result = Builder::new_current_thread().enable_all().build().and_then(|runtime| {
        let result = LocalSet::new().block_on(&runtime, async {
            command(Init { children: Children::adopt()?, signals: Signals::listen()? }).await
        });
        // Dropping it would wait for a name lookup or a lock.
        runtime.shutdown_background();
        result
    });
    result.unwrap_or_else(|cause| {
        error!("cannot start: {cause}");
        EXIT_FAILED
    })
}

fn as_client(command: impl FnOnce() -> u8) -> u8 {
    process::release_signals();
    command()
}
