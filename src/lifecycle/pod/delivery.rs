//! Waiting out a job that may have been delivered, and shows nowhere yet.
//!
//! On GHES the message is the job, and the Listener spends up to 55 ms on decrypting it before it writes any line. All
//! that shows meanwhile is that it uses the CPU, or waits for it.

use std::time::Duration;

use crate::lifecycle::evidence::Evidence;
use crate::lifecycle::stop::Deadlines;
use crate::lifecycle::turn::{RunnerTurn, sooner};
use crate::lifecycle::{Time, timeouts};

/// An idle Listener uses less than one part in this many of a core.
const IDLE_SHARE: u32 = 10;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Stillness {
    #[default]
    NotAwaited,
    Awaited {
        since: Time,
        /// When the Listener had used how much CPU time.
        sample: (Time, Duration),
    },
    Reached,
}

impl Stillness {
    pub fn advance(&mut self, seen_at: Time, evidence: &Evidence, deadlines: Option<Deadlines>, turn: &mut RunnerTurn) {
        let sample = (seen_at, evidence.cpu_time);
        let (since, (earlier, used_earlier)) = match *self {
            Self::NotAwaited => (turn.now, sample),
            Self::Awaited { since, sample } => (since, sample),
            Self::Reached => return,
        };
        let (passed, used) = (sample.0 - earlier, sample.1.saturating_sub(used_earlier));
        let telling = passed >= timeouts::LOOK_OFTEN;
        let limit = sooner(since + timeouts::RESTLESS_LISTENER, deadlines.map(|deadlines| deadlines.worker));
        if (telling && used * IDLE_SHARE < passed && !evidence.wants_cpu) || turn.due(limit) {
            (*self, turn.changed) = (Self::Reached, true);
        } else {
            *self = Self::Awaited { since, sample: if telling { sample } else { (earlier, used_earlier) } };
        }
    }
}
