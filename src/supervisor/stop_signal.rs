//! Detects an ancestor process, such as a wrapper script, that keeps the container's stop signal from the supervisor.
//!
//! The runtime signals only the container's main process. A program that has a handler for SIGTERM is assumed to pass
//! the signal on, since `/proc` cannot show what a handler does. Every function here may block.

use nix::sys::signal::Signal::SIGTERM;

use crate::lifecycle::entrypoint::Role;
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::{Process, container};
use crate::runner::role_of;

/// Programs that pass SIGTERM on, but kill their command 2 s later.
const SU: [&str; 2] = ["su", "runuser"];

/// Returns a blind spot for the outermost ancestor that drops the stop signal or follows it with SIGKILL, if any does.
pub(super) fn obstacle() -> Option<BlindSpot> {
    let own = Process::own().filter(|_| container::in_container())?;
    // If an ancestor is itself a supervisor, it finds the runner and drains it, whatever processes lie between.
    if own.ancestors().any(Process::is_this_program) {
        return None;
    }
    own.ancestors().filter_map(fault_of).last().map(|fault| Source::StopSignal.lost(fault))
}

/// The warning that `check` gives, if any, when no supervisor is running in the container. `check` may have been
/// started in a supervisor's place, and then its own ancestors are examined. Or it may have been started from outside,
/// as by `kubectl exec`.
pub fn warning_without_a_supervisor() -> Option<String> {
    let (own, main) = (Process::own()?, container::main_process()?);
    if own == main || own.ancestors().any(|ancestor| ancestor == main) {
        return obstacle().map(|spot| format!("if it is started as this check was, {spot}"));
    }
    Some(format!(
        "no supervisor is running in this container, whose main process is {}, so a stop would not wait for a job; \
         make the supervisor the container's command",
        named(main)
    ))
}

fn fault_of(process: Process) -> Option<String> {
    if SU.iter().any(|name| process.is_named(name)) {
        return Some(format!(
            "a stop signal kills the supervisor: {} is in front of it, and follows SIGTERM with SIGKILL after 2s",
            named(process)
        ));
    }
    // A program that reads its signals from a signalfd has no handler, and blocks them instead.
    let drops_sigterm = role_of(process) == Some(Role::Untrapped) && !process.has_in_mask("SigBlk", SIGTERM);
    drops_sigterm.then(|| {
        format!(
            "no stop signal can reach the supervisor: {} is in front of it, and does not pass SIGTERM on",
            named(process)
        )
    })
}

fn named(process: Process) -> String {
    format!("{:?} (pid {})", process.name().unwrap_or_default(), process.pid())
}
