//! The retry policy for registering, deregistering and relaunching: doubling delays with jitter, or the delay that a
//! server asks for, within a time limit.

use std::time::Duration;

use super::event::Failure;
use super::timeouts::{self, Time};
use super::turn::Turn;

#[derive(Clone, Copy, Debug)]
pub struct Backoff {
    pub max_attempts: u32,
    /// The first delay, and the longest.
    pub delays: [Duration; 2],
}

/// These attempts span about five minutes.
pub const REGISTRATION: Backoff = Backoff { max_attempts: 15, delays: timeouts::REGISTRATION_RETRY };
pub const DEREGISTRATION: Backoff = Backoff { max_attempts: u32::MAX, delays: timeouts::DEREGISTRATION_RETRY };
pub const LAUNCH: Backoff = Backoff { max_attempts: 6, delays: timeouts::RELAUNCH_RETRY };

impl Backoff {
    /// The delay after `failed` consecutive failures, or None if there should be no further attempt. `named` is the
    /// delay that the server asked for, and `room` is the time within which the next attempt must start.
    pub fn delay(
        self,
        failed: u32,
        named: Option<Duration>,
        room: Option<Duration>,
        random: &mut fastrand::Rng,
    ) -> Option<Duration> {
        let ([first, longest], room) = (self.delays, room.unwrap_or(Duration::MAX));
        let (least, spread) = match named {
            Some(wait) => (wait, (wait / 4).max(timeouts::LEAST_SPREAD)),
            None => {
                let doubled = first.saturating_mul(1 << failed.saturating_sub(1).min(16));
                // The last attempts move closer together, to use the time that is left.
                let usual = doubled.min(longest).min(room / 2).max(first);
                (usual * 3 / 4, usual / 2)
            }
        };
        (failed < self.max_attempts && least < room)
            .then(|| least + spread.min((room - least) / 2).mul_f64(random.f64()))
    }
}

/// Tracks a series of attempts to register or to deregister.
#[derive(Debug)]
pub(super) struct Attempts {
    backoff: Backoff,
    /// How long one attempt may take.
    timeout: Duration,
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
    pub fn to_register(now: Time) -> Self {
        Self::new(REGISTRATION, timeouts::REGISTRATION_ATTEMPT, now)
    }

    pub fn to_deregister(now: Time) -> Self {
        Self::new(DEREGISTRATION, timeouts::DEREGISTRATION_ATTEMPT, now)
    }

    fn new(backoff: Backoff, timeout: Duration, now: Time) -> Self {
        Self { backoff, timeout, since: now, made: 0, state: State::Waiting { until: now } }
    }

    pub fn any_made(&self) -> bool {
        self.made > 0
    }

    pub fn in_flight(&self) -> bool {
        matches!(self.state, State::InFlight { .. })
    }

    /// Emits `start` when the next attempt is due. If an attempt has run too long, emits `cancel` and returns a
    /// failure.
    pub fn advance<Own>(&mut self, [start, cancel]: [Own; 2], limit: Time, turn: &mut Turn<Own>) -> Option<Failure> {
        match self.state {
            State::Waiting { until } => {
                if turn.due(until) {
                    self.made += 1;
                    self.state = State::InFlight { since: turn.now };
                    turn.own(start);
                }
                None
            }
            State::InFlight { since } => turn.due(limit.min(since + self.timeout)).then(|| {
                turn.own(cancel);
                Failure::transient(format!("no answer from GitHub in {} s", (turn.now - since).as_secs()))
            }),
        }
    }

    /// Records a failed attempt, and decides whether to retry. No attempt starts at or after `limit`.
    pub fn failed(&mut self, failure: Failure, limit: Time, random: &mut fastrand::Rng, now: Time) -> Verdict {
        let (cause, named) = match failure {
            Failure::Permanent { cause } => return Verdict::GiveUp { cause },
            Failure::Transient { cause, wait } => (cause, wait),
        };
        let Some(delay) = self.backoff.delay(self.made, named, Some(limit.saturating_sub(now)), random) else {
            return Verdict::GiveUp { cause };
        };
        self.state = State::Waiting { until: now + delay };
        Verdict::Retry { cause, delay }
    }
}
