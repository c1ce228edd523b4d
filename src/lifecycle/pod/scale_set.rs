//! The exit code in a pod of an ARC scale set, where the code tells the controller what to do next.
//!
//! After 0, ARC removes the runner and registers a new one, with no back-off, though at times only at its listener's
//! next poll. After any other code but 7, a runner that has had no job gets a new pod with the same JIT config, after a
//! pause that doubles from 5 s. A runner that has had a job is removed whatever the code.

use super::runners::Runners;
use super::stop_requests::Stop;
use crate::lifecycle::report::{EXIT_DONE, EXIT_STOPPED, Reason, RegistrationOutcome};

pub fn exit_code(reason: &Reason, outcome: &RegistrationOutcome, runners: &Runners, stop: &Stop) -> u8 {
    match (reason, runners.last_job_end()) {
        // The kubelet drops the reason for an eviction of its own if every container exits 0, and shows the pod as
        // Succeeded.
        (Reason::Requested(_), Some((_, end))) if end.aborted || !end.reported || stop.had_last_call() => EXIT_STOPPED,
        (Reason::Requested(_), None) if can_be_used_again(outcome, runners) => EXIT_STOPPED,
        (Reason::DockerLost | Reason::PreparationFailed(_), None) if has_open_session(runners) => EXIT_DONE,
        (Reason::ListenerExited(cause), _) if cause.is_crash() && runners.had_session => EXIT_DONE,
        _ => reason.exit_code(),
    }
}

/// Whether a new pod could come online with this JIT config.
fn can_be_used_again(outcome: &RegistrationOutcome, runners: &Runners) -> bool {
    let is_gone = matches!(outcome, RegistrationOutcome::Removed | RegistrationOutcome::AlreadyGone);
    !is_gone && !has_open_session(runners)
}

/// A Listener that crashes or is killed leaves its session open, and GitHub refuses a second session for that runner.
fn has_open_session(runners: &Runners) -> bool {
    runners.had_session && runners.killed_a_listener()
}
