//! Infers whether a Listener can reach GitHub.
//!
//! The Listener logs each failed poll and when it will try again, but on github.com it logs nothing when a poll works.
//! So the Listener counts as connected again once its next try has had enough time to fail, and has not failed.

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
        // A refused poll fails at once, and a poll that times out fails after minutes. The next try is likely to take
        // as long to fail as the last try did.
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
