//! The `prestop` command: asks the running supervisor to stop, and waits until it has.

use std::io::ErrorKind;

use tracing::{error, info};

use crate::lifecycle::{EXIT_DONE, EXIT_FAILED};
use crate::state_dir::{HoldState, Location, StopRequest, request_stop};

/// Sends the stop request, and returns the exit code. If no supervisor is running there is nothing to wait for, so the
/// hook succeeds.
pub fn run(location: &Location, request: StopRequest, wait: bool) -> u8 {
    let Some((dir, HoldState::Held)) = location.find_with_retry() else {
        info!("no supervisor is running");
        return EXIT_DONE;
    };
    match request_stop(&dir, request, wait) {
        Ok(true) => {}
        Err(cause) if cause.kind() == ErrorKind::PermissionDenied => {
            error!("cannot reach the supervisor in {}: {cause}; run this as its user or as root", dir.display());
            return EXIT_FAILED;
        }
        Ok(false) | Err(_) => info!("the supervisor in {} takes no more requests", dir.display()),
    }
    EXIT_DONE
}
