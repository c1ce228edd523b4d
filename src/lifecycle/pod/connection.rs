//! Whether a Listener can reach GitHub.
//!
//! It logs each poll that fails and when it will try again, but on github.com nothing when one works. So it counts as
//! connected again once that try has had the time to fail, and has not.

use crate::lifecycle::evidence::PollFailure;
use crate::lifecycle::report::Report;
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::RunnerTurn;

#[derive(Debug, Default)]
pub struct Connection {
    /// The last failure's number, and when the Listener was to try again.
    last_failure: Option<(u32, Time)>,
    lost_until: Option<Time>,
}

impl Connection {
    pub fn is_lost(&self) -> bool {
        self.lost_until.is_some()
    }

    pub fn observe(&mut self, failure: Option<PollFailure>, turn: &mut RunnerTurn) {
        let Some(PollFailure { number, retry_in, .. }) = failure else { return self.regain(turn) };
        if self.last_failure.is_some_and(|(last, _)| last == number) {
            return;
        }
        let retry_at = turn.now + retry_in;
        // A refusal comes at once, and a timeout after minutes. The next try is likely to fail as the last one did.
        let took = self.last_failure.replace((number, retry_at)).map(|(_, tried_at)| turn.now.saturating_sub(tried_at));
        let took = took.filter(|&took| took <= timeouts::SLOWEST_POLL_FAILURE).unwrap_or_default();
        if self.lost_until.replace(retry_at + took + timeouts::POLL_WITHOUT_FAILURE).is_none() {
            turn.report(Report::Disconnected);
        }
    }

    pub fn advance(&mut self, turn: &mut RunnerTurn) {
        if self.lost_until.is_some_and(|until| turn.due(until)) {
            self.regain(turn);
        }
    }

    fn regain(&mut self, turn: &mut RunnerTurn) {
        if self.lost_until.take().is_some() {
            turn.report(Report::Reconnected);
        }
    }
}
