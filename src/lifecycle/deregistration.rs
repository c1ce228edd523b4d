//! Removing a registration with retries, in either mode.

use super::event::Failure;
use super::pod::PodState;
use super::report::{Ending, Reason, RegistrationOutcome, Report};
use super::retry::{Attempts, Verdict};
use super::timeouts::{self, Time};
use super::turn::{Turn, sooner};

pub struct Deregistration {
    reason: Reason,
    attempts: Attempts,
    last_failure: Option<String>,
}

impl Deregistration {
    pub fn new(reason: Reason, now: Time) -> Self {
        Self { reason, attempts: Attempts::to_deregister(now), last_failure: None }
    }

    /// Starts the next attempt when due, and cancels an attempt that takes too long. `actions` are the mode's actions
    /// for starting and for cancelling an attempt. Returns the ending once deregistering is given up.
    pub fn advance<Own>(&mut self, actions: [Own; 2], pod: &mut PodState, turn: &mut Turn<Own>) -> Option<Ending> {
        let failure = self.attempts.advance(actions, self.limit(pod), turn)?;
        self.attempt_ended(Err(failure), pod, turn)
    }

    /// Records an attempt's result. Returns the ending, or None if there will be another attempt.
    pub fn attempt_ended<Own>(
        &mut self,
        result: Result<RegistrationOutcome, Failure>,
        pod: &mut PodState,
        turn: &mut Turn<Own>,
    ) -> Option<Ending> {
        let limit = self.limit(pod);
        let outcome = match result.map_err(|failure| self.attempts.failed(failure, limit, &mut pod.random, turn.now)) {
            Ok(outcome) => outcome,
            Err(Verdict::GiveUp { cause }) => RegistrationOutcome::LeftBehind { cause },
            Err(Verdict::Retry { cause, delay }) => {
                self.last_failure = Some(cause.clone());
                turn.report(Report::DeregistrationRetry { cause, delay });
                return None;
            }
        };
        Some(pod.ending(self.reason.clone(), outcome))
    }

    fn limit(&self, pod: &PodState) -> Time {
        sooner(self.attempts.since + timeouts::DEREGISTRATION, pod.stop.deadlines().map(|deadlines| deadlines.end))
    }
}

/// The outcome when the stop's final deadline comes before the runner is deregistered.
pub fn out_of_time(begun: Option<&Deregistration>) -> RegistrationOutcome {
    let cause = match begun.and_then(|begun| begun.last_failure.as_ref()) {
        Some(failure) => format!("the grace period ran out, and the last attempt had ended with: {failure}"),
        None => "the grace period ran out".into(),
    };
    RegistrationOutcome::LeftBehind { cause }
}
