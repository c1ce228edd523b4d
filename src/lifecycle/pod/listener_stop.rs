//! Stops an idle Listener: the wait for a quiet period on GHES, then SIGINT, and SIGKILL if the Listener does not exit.

use std::time::Duration;

use crate::lifecycle::action::Signal;
use crate::lifecycle::evidence::RunnerEvidence;
use crate::lifecycle::job::JobTracker;
use crate::lifecycle::stop::Deadlines;
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::{RunnerTurn, sooner};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ListenerStop {
    #[default]
    NotBegun,
    Interrupted {
        idle_since: Time,
        repeat_at: Time,
    },
    Killed {
        at: Time,
    },
    /// The Listener has outlived SIGKILL, and is no longer waited for.
    GivenUp,
}

impl ListenerStop {
    pub fn begin(turn: &mut RunnerTurn) -> Self {
        turn.signal(Signal::InterruptListener);
        Self::Interrupted { idle_since: turn.now, repeat_at: turn.now + timeouts::INTERRUPT_REPEAT }
    }

    /// Repeats the SIGINT, and kills an idle Listener that does not exit in time. At `kill_by` an idle Listener is
    /// killed at the latest, and its exit is not awaited.
    pub fn advance(
        &mut self,
        jobs: &JobTracker,
        deadlines: Option<Deadlines>,
        kill_by: Option<Time>,
        turn: &mut RunnerTurn,
    ) {
        match self {
            Self::NotBegun | Self::GivenUp => {}
            Self::Interrupted { .. } if jobs.may_have_job() => {}
            Self::Interrupted { idle_since, repeat_at } => {
                let since = jobs.last_end().map_or(*idle_since, |(at, _)| at.max(*idle_since));
                if turn.due(sooner(since + timeouts::LISTENER_EXIT, wait_limit(since, deadlines, kill_by))) {
                    *self = Self::Killed { at: turn.now };
                    turn.signal(Signal::KillListener);
                } else if turn.due(*repeat_at) {
                    *repeat_at = turn.now + timeouts::INTERRUPT_REPEAT;
                    turn.signal(Signal::InterruptListener);
                }
            }
            Self::Killed { at } => {
                if turn.due(sooner(*at + timeouts::KILLED_EXIT, kill_by)) {
                    (*self, turn.changed) = (Self::GivenUp, true);
                }
            }
        }
    }
}

/// The limit of a wait for the Listener that began at `since`: halfway to the stop's final deadline, so that as much
/// time is left for the work after the wait, or `kill_by` if that is sooner.
pub fn wait_limit(since: Time, deadlines: Option<Deadlines>, kill_by: Option<Time>) -> Option<Time> {
    deadlines.map(|deadlines| sooner(deadlines.halfway_from(since), kill_by))
}

/// An idle Listener uses less than 1/`IDLE_SHARE` of a core.
const IDLE_SHARE: u32 = 10;

/// The wait, before its SIGINT, until a Listener that takes whole jobs has stopped using the CPU. On GHES a Listener
/// decrypts a job before it logs anything, so CPU use is the only early sign of a delivered job.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum QuietPeriod {
    #[default]
    NotAwaited,
    Awaited {
        since: Time,
        /// The time of the last sample, and the CPU time that the Listener had used by then.
        sample: (Time, Duration),
    },
    Reached,
}

impl QuietPeriod {
    pub fn advance(
        &mut self,
        seen_at: Time,
        evidence: &RunnerEvidence,
        deadlines: Option<Deadlines>,
        turn: &mut RunnerTurn,
    ) {
        let sample = (seen_at, evidence.cpu_time);
        let (since, (earlier, used_earlier)) = match *self {
            Self::NotAwaited => (turn.now, sample),
            Self::Awaited { since, sample } => (since, sample),
            Self::Reached => return,
        };
        let (passed, used) = (sample.0 - earlier, sample.1.saturating_sub(used_earlier));
        let long_enough = passed >= timeouts::FAST_SNAPSHOT_INTERVAL;
        let limit = sooner(since + timeouts::QUIET_PERIOD_WAIT, deadlines.map(|deadlines| deadlines.worker));
        if (long_enough && used * IDLE_SHARE < passed && !evidence.wants_cpu) || turn.due(limit) {
            (*self, turn.changed) = (Self::Reached, true);
        } else {
            *self = Self::Awaited { since, sample: if long_enough { sample } else { (earlier, used_earlier) } };
        }
    }
}
