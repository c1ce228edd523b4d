//! One step of the lifecycle: the time, what was decided, and when to decide again.

use super::{Action, Report, Signal, Time};

pub(super) struct Turn {
    pub now: Time,
    pub actions: Vec<Action>,
    pub wake_at: Option<Time>,
    /// Something was decided, so more may now be due.
    pub changed: bool,
}

impl Turn {
    pub fn new(now: Time) -> Self {
        Self { now, actions: Vec::new(), wake_at: None, changed: false }
    }

    /// Whether `deadline` has come. If not, the lifecycle is woken when it does,
    /// so a deadline that is checked cannot be slept through.
    pub fn due(&mut self, deadline: Time) -> bool {
        if self.now < deadline {
            self.wake_at = Some(sooner(deadline, self.wake_at));
        }
        self.now >= deadline
    }

    pub fn act(&mut self, action: Action) {
        self.actions.push(action);
        self.changed = true;
    }

    pub fn signal(&mut self, signal: Signal) {
        self.act(Action::Signal(signal));
    }

    pub fn report(&mut self, report: Report) {
        self.act(Action::Report(report));
    }
}

pub(super) fn sooner(time: Time, other: Option<Time>) -> Time {
    other.map_or(time, |other| other.min(time))
}
