//! The `status` command: prints the status from the state dir.

use tracing::error;

use super::common::print;
use crate::lifecycle::{EXIT_DONE, EXIT_FAILED, Phase};
use crate::state_dir::{HoldState, Location, read_status};
use crate::supervisor::report::status::Status;

/// Prints the status, and returns the exit code. It fails if no supervisor is running or, with `ready`, if the runner
/// is not in service.
pub fn run(location: &Location, json: bool, ready: bool) -> u8 {
    let Some((dir, hold)) = location.find_with_retry() else {
        error!("no supervisor has run here; if one is running, set RUNNER_STATE_DIR as in its container");
        return EXIT_FAILED;
    };
    let (mut status, fields) = match read_status(&dir).map(|json| Status::parse(&json)) {
        Ok(Some(parsed)) => parsed,
        Ok(None) => {
            error!("the status in {} is not JSON", dir.display());
            return EXIT_FAILED;
        }
        Err(cause) => {
            error!("cannot get the status from {}: {cause}", dir.display());
            return EXIT_FAILED;
        }
    };
    if hold == HoldState::Released {
        // A supervisor that was killed has left its last phase in the file.
        status.phase = Phase::Stopped.name().into();
    }
    print(&if json { status.up_to_date(fields).to_string() } else { status.text() });
    if hold == HoldState::Held && (!ready || status.ready()) { EXIT_DONE } else { EXIT_FAILED }
}
