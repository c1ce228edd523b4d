//! The stop requests so far, folded into one set of deadlines.

use std::time::Duration;

use super::turn::Turn;
use super::{Deadlines, Report, Request, Time, Timing};

const SHORTEST_REMINDER: Duration = Duration::from_secs(10);
const LONGEST_REMINDER: Duration = Duration::from_secs(300);

#[derive(Debug, Default)]
pub(super) struct Stop {
    /// When the first request came.
    pub since: Option<Time>,
    pub deadlines: Option<Deadlines>,
    interrupted: bool,
    last_reminder: Time,
}

impl Stop {
    pub fn request(&mut self, mut request: Request, timing: Timing, busy: bool, turn: &mut Turn) {
        if request == Request::Interrupt && std::mem::replace(&mut self.interrupted, true) {
            request = Request::Abort;
        }
        self.since.get_or_insert(turn.now);
        let own = Deadlines::of(request, timing, turn.now);
        let deadlines = self.deadlines.map_or(own, |earlier| earlier.earliest(own));
        let brought_forward = self.deadlines.replace(deadlines) != Some(deadlines);
        if brought_forward {
            self.last_reminder = turn.now;
        }
        turn.report(Report::StopRequested { request, deadlines, busy, brought_forward });
    }

    /// Says how long the job still has, more often as that gets less.
    pub fn remind(&mut self, turn: &mut Turn) {
        let Some(deadlines) = self.deadlines.filter(|deadlines| turn.now < deadlines.job) else { return };
        let interval = ((deadlines.job - self.last_reminder) / 4).clamp(SHORTEST_REMINDER, LONGEST_REMINDER);
        if turn.due(self.last_reminder + interval) {
            self.last_reminder = turn.now;
            turn.report(Report::StillDraining { left: deadlines.job - turn.now });
        }
    }
}
