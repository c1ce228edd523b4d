//! A turn collects the result of one step of the lifecycle: the actions that were decided, and when to decide again.

use super::action::{Action, RunnerAction, Signal};
use super::evidence::RunnerId;
use super::report::Report;
use super::timeouts::Time;

/// The turn that the pod's state machines work on. `Own` is the type of the actions that are specific to the mode.
pub type Turn<Own> = Decisions<Action<Own>>;
/// The turn that one runner's state machines work on.
pub type RunnerTurn = Decisions<RunnerAction>;

pub struct Decisions<A> {
    pub now: Time,
    pub actions: Vec<A>,
    pub wake_at: Option<Time>,
    /// Something was decided, so more may now be due.
    pub changed: bool,
}

impl<A> Decisions<A> {
    pub fn new(now: Time) -> Self {
        Self { now, actions: Vec::new(), wake_at: None, changed: false }
    }

    /// Whether `deadline` has been reached. If not, this also schedules a wake-up for `deadline`, so the lifecycle
    /// never sleeps through a deadline that it has checked.
    pub fn due(&mut self, deadline: Time) -> bool {
        if self.now < deadline {
            self.wake_at = Some(sooner(deadline, self.wake_at));
        }
        self.now >= deadline
    }

    pub fn act(&mut self, action: A) {
        self.actions.push(action);
        self.changed = true;
    }
}

impl<Own> Turn<Own> {
    pub fn own(&mut self, action: Own) {
        self.act(Action::Own(action));
    }

    pub fn report(&mut self, report: Report) {
        self.act(Action::Report(report));
    }

    /// Runs `decide` with a turn for the runner `id`, and adds the resulting actions to this turn, addressed to that
    /// runner.
    pub fn for_runner<T>(&mut self, id: RunnerId, decide: impl FnOnce(&mut RunnerTurn) -> T) -> T {
        let mut turn = RunnerTurn { wake_at: self.wake_at, changed: self.changed, ..Decisions::new(self.now) };
        let result = decide(&mut turn);
        (self.wake_at, self.changed) = (turn.wake_at, turn.changed);
        self.actions.extend(turn.actions.into_iter().map(|action| Action::Runner(id, action)));
        result
    }
}

impl RunnerTurn {
    pub fn signal(&mut self, signal: Signal) {
        self.act(RunnerAction::Signal(signal));
    }

    pub fn report(&mut self, report: Report) {
        self.act(RunnerAction::Report(report));
    }
}

pub fn sooner(time: Time, other: Option<Time>) -> Time {
    other.map_or(time, |other| other.min(time))
}
