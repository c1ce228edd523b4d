//! All policy, as a state machine with no I/O and no clock.
//!
//! The driver calls [`Lifecycle::step`] with each event and the time, carries out the actions in
//! order, and sends [`Event::Tick`] at [`Lifecycle::wake_at`]. A step has two halves: `record` notes
//! what the event says, and `advance` does whatever the facts and the time now call for.

mod action;
mod attempts;
mod deadlines;
mod event;
mod facts;
mod halt;
mod ladder;
mod managed;
mod pod_grace;
mod retirement;
mod schedule;
mod stop;
#[cfg(test)]
mod tests;
mod turn;
mod work;
mod wrapped;

use std::time::Duration;

pub use action::*;
pub use deadlines::{CLOSING_TIME, Deadlines, GracePeriod, StopLimits, Timing};
pub use event::*;
use facts::Facts;
use managed::Managed;
pub use schedule::{DeadlineSource, Schedule};
use turn::Turn;
use wrapped::Wrapped;

/// Time since the supervisor started.
pub type Time = Duration;

/// The bound on any duration from outside: far beyond any job, and far below where adding times overflows.
pub const LONGEST: Duration = Duration::from_secs(365 * 24 * 3600);

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub limits: StopLimits,
    pub pickup_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub max_age: Option<Duration>,
    /// For jitter.
    pub seed: u64,
}

#[derive(Debug)]
enum Mode {
    Managed(Managed),
    Wrapped(Wrapped),
}

#[derive(Debug)]
pub struct Lifecycle {
    facts: Facts,
    mode: Mode,
    wake_at: Option<Time>,
}

impl Lifecycle {
    pub fn managed(policy: Policy) -> Self {
        Self { facts: Facts::new(policy), mode: Mode::Managed(Managed::default()), wake_at: None }
    }

    pub fn wrapped(policy: Policy, in_scale_set: bool) -> Self {
        Self { facts: Facts::new(policy), mode: Mode::Wrapped(Wrapped::new(in_scale_set)), wake_at: None }
    }

    pub fn step(&mut self, event: Event, now: Time) -> Vec<Action> {
        let mut turn = Turn::new(now);
        // After the release a request can still shorten the time that the driver has to finish in.
        self.facts.record_stop(&event, &mut turn);
        if self.facts.released {
            turn.actions.clear();
        } else {
            self.facts.record(&event, &mut turn);
            match &mut self.mode {
                Mode::Managed(managed) => managed.record(event, &mut self.facts, &mut turn),
                Mode::Wrapped(wrapped) => wrapped.record(event, &mut self.facts, &mut turn),
            }
        }
        // One decision can make the next due. The pass that decides nothing has seen every pending deadline.
        while !self.facts.released {
            (turn.wake_at, turn.changed) = (None, false);
            match &mut self.mode {
                Mode::Managed(managed) => managed.advance(&mut self.facts, &mut turn),
                Mode::Wrapped(wrapped) => wrapped.advance(&mut self.facts, &mut turn),
            }
            if !turn.changed {
                break;
            }
        }
        self.wake_at = turn.wake_at.filter(|_| !self.facts.released);
        turn.actions
    }

    pub fn wake_at(&self) -> Option<Time> {
        self.wake_at
    }

    pub fn deadlines(&self) -> Option<Deadlines> {
        self.facts.stop.deadlines()
    }

    /// Whether the kubelet is about to signal this container, which should then still be there.
    pub fn expects_sigterm(&self) -> bool {
        self.facts.stop.expects_sigterm
    }

    pub fn phase(&self) -> Phase {
        let facts = &self.facts;
        match (facts.stopping(), facts.work.busy()) {
            _ if facts.released => Phase::Stopped,
            _ if matches!(&self.mode, Mode::Managed(managed) if managed.deregistering()) => Phase::Deregistering,
            _ if facts.work.ladder().cleaning_up() => Phase::Cleanup,
            _ if facts.work.ladder().interfered() => Phase::Aborting,
            (true, true) => Phase::Draining,
            (true, false) => Phase::Stopping,
            (false, true) => Phase::Busy,
            (false, false) if facts.listening => Phase::Idle,
            (false, false) => Phase::Starting,
        }
    }
}
