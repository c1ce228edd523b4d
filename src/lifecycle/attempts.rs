//! Retries of a task that talks to GitHub.

use std::time::Duration;

use super::turn::Turn;
use super::{Action, Setback, Task, Time};

#[derive(Debug)]
pub(super) struct Plan {
    task: Task,
    most: u32,
    /// For one attempt.
    patience: Duration,
    first_delay: Duration,
    longest_delay: Duration,
}

/// Ten attempts, about a second apart, as in ARC's `startup.sh`.
pub(super) const REGISTER: Plan = Plan {
    task: Task::Register,
    most: 10,
    patience: Duration::from_secs(180),
    first_delay: Duration::from_secs(1),
    longest_delay: Duration::from_secs(1),
};

pub(super) const DEREGISTER: Plan = Plan {
    task: Task::Deregister,
    most: u32::MAX,
    patience: Duration::from_secs(30),
    first_delay: Duration::from_millis(500),
    longest_delay: Duration::from_secs(8),
};

/// Pods that are told the same time to come back spread over at least this much.
const LEAST_SPREAD: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub(super) struct Attempts {
    plan: &'static Plan,
    pub since: Time,
    made: u32,
    state: State,
}

#[derive(Debug)]
enum State {
    Waiting { until: Time },
    InFlight { since: Time },
}

pub(super) enum Verdict {
    Retry { cause: String, delay: Duration },
    GiveUp { cause: String },
}

impl Attempts {
    pub fn new(plan: &'static Plan, now: Time) -> Self {
        Self { plan, since: now, made: 0, state: State::Waiting { until: now } }
    }

    pub fn any_made(&self) -> bool {
        self.made > 0
    }

    pub fn in_flight(&self) -> bool {
        matches!(self.state, State::InFlight { .. })
    }

    /// Starts the next attempt when it is due. Returns a setback for one that has run too long.
    pub fn advance(&mut self, limit: Time, turn: &mut Turn) -> Option<Setback> {
        match self.state {
            State::Waiting { until } => {
                if turn.due(until) {
                    self.made += 1;
                    self.state = State::InFlight { since: turn.now };
                    turn.act(Action::Start(self.plan.task));
                }
                None
            }
            State::InFlight { since } => turn.due(limit.min(since + self.plan.patience)).then(|| {
                turn.act(Action::CancelTask);
                Setback::passing(format!("no answer from GitHub in {} s", (turn.now - since).as_secs()))
            }),
        }
    }

    /// No attempt starts at or after `limit`.
    pub fn failed(&mut self, setback: Setback, limit: Time, random: &mut fastrand::Rng, now: Time) -> Verdict {
        let (cause, wait) = match setback {
            Setback::Final { cause } => return Verdict::GiveUp { cause },
            Setback::Passing { cause, wait } => (cause, wait),
        };
        let room = limit.saturating_sub(now);
        let (least, spread) = match wait {
            Some(wait) => (wait, (wait / 4).max(LEAST_SPREAD)),
            None => {
                let doubled = self.plan.first_delay.saturating_mul(1 << self.made.saturating_sub(1).min(16));
                // The last attempts move closer together, to use the time that is left.
                let usual = doubled.min(self.plan.longest_delay).min(room / 2).max(self.plan.first_delay);
                (usual * 3 / 4, usual / 2)
            }
        };
        if self.made >= self.plan.most || least >= room {
            return Verdict::GiveUp { cause };
        }
        let delay = least + spread.min((room - least) / 2).mul_f64(random.f64());
        self.state = State::Waiting { until: now + delay };
        Verdict::Retry { cause, delay }
    }
}
