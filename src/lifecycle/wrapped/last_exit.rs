//! Finds the reason for a wrapped runner's end. `run.sh` exits with 0 after nearly every failure of its Listener, so the
//! command's status alone does not show that reason.

use super::messages::CommandEvidence;
use crate::lifecycle::event::ExitCause;
use crate::lifecycle::evidence::RunnerId;
use crate::lifecycle::job::Listener;
use crate::lifecycle::pod::{PodState, Runner};
use crate::lifecycle::report::{EXIT_DONE, EXIT_OUTDATED, Reason};

#[derive(Default)]
pub struct LastExit {
    /// Why the last Listener ended, if it ended by itself and no other has been started since.
    reason: Option<Reason>,
    /// The last Listener has logged that GitHub dropped its registration. This holds whoever then ended that Listener.
    pub registration_gone: bool,
}

impl LastExit {
    pub fn update(&mut self, evidence: &CommandEvidence, pod: &PodState) {
        if let Some((_, runner)) = pod.runners.iter().last() {
            self.registration_gone = runner.is_said_to_be_gone();
        }
        if pod.runners.any(|runner| runner.listener() != Listener::Gone) {
            self.reason = None;
        } else if let Some((_, runner, cause)) = own_exits(evidence, pod).last() {
            self.reason = Some(runner.reason_for_exit(cause, runner.is_said_to_be_gone()));
        }
    }

    /// Returns the true reason, if `reason` is an exit of the command that hides one. `never_online` says that a JIT
    /// runner was launched, and ended with no session and no stop request.
    pub fn reason_behind(&self, reason: &Reason, never_online: bool) -> Option<Reason> {
        use ExitCause::*;
        match (reason, &self.reason) {
            // The Listener logs this refusal as it does any other exception.
            (Reason::CommandExited(EXIT_OUTDATED), Some(Reason::ListenerExited(Exception | Outdated))) => {
                Some(Reason::ListenerExited(Outdated))
            }
            // These are no failures, or it was the command's choice not to launch the Listener again.
            (_, Some(Reason::ListenerExited(Finished | Retryable | Updating))) => None,
            // A command that has not asked for the Listener's 7 must not get its scale set taken down.
            (_, Some(Reason::ListenerExited(Outdated))) => None,
            (Reason::CommandExited(EXIT_DONE), Some(last_exit)) => Some(last_exit.clone()),
            (Reason::CommandExited(EXIT_DONE), None) if never_online => Some(Reason::NeverOnline),
            _ => None,
        }
    }
}

/// The Listeners in `evidence` that have exited although the supervisor had not interrupted them.
pub fn own_exits<'a>(
    evidence: &'a CommandEvidence,
    pod: &'a PodState,
) -> impl Iterator<Item = (RunnerId, &'a Runner, ExitCause)> {
    let exits = evidence.listener_exits.iter().filter_map(|&(id, cause)| Some((id, pod.runners.get(id)?, cause)));
    exits.filter(|(_, runner, _)| !runner.was_interrupted())
}
