//! Makes a command with many calls a guest on its credential. It paces the calls to stay within GitHub's secondary rate
//! limits, leaves half of the primary limit to others, and delays all calls once GitHub has told any of them to wait.

use std::cell::Cell;
use std::time::Duration;

use reqwest::Method;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};
use tracing::warn;

use super::response::{Quota, RATE_LIMIT_ROUNDING};
use crate::os::duration::human;

/// The time that one point of the secondary limit stands for. GitHub allows 900 points a minute.
const POINT: Duration = Duration::from_millis(70);
const POINTS_OF_A_WRITE: u32 = 5;
/// The pause that GitHub asks for between two writes.
const WRITE_PACE: Duration = Duration::from_secs(1);

pub struct Throttle {
    /// Whether calls are spaced out. GHES has no rate limits unless its administrator sets them.
    paced: bool,
    next_call: Cell<Instant>,
    next_write: Cell<Instant>,
    /// The end of the last wait for a rate limit.
    held_until: Cell<Instant>,
    quota: Cell<Option<Quota>>,
    /// The calls that have had their turn, and that no answer has counted yet.
    in_flight: Cell<u64>,
    /// tokio's mutex is fair, so calls take their turns in order.
    queue: Mutex<()>,
    /// Polls wait here first, so that only one of them is ever ahead of another call.
    polls: Mutex<()>,
}

/// A call counts as in flight until its turn is dropped.
pub struct Turn<'a>(&'a Throttle);

impl Drop for Turn<'_> {
    fn drop(&mut self) {
        self.0.in_flight.update(|calls| calls - 1);
    }
}

impl Throttle {
    pub fn new(paced: bool) -> Self {
        let now = || Cell::new(Instant::now());
        let (quota, in_flight, queue, polls) = Default::default();
        Self { paced, next_call: now(), next_write: now(), held_until: now(), quota, in_flight, queue, polls }
    }

    pub async fn await_turn(&self, method: &Method, is_a_poll: bool) -> Turn<'_> {
        let _among_polls = if is_a_poll { Some(self.polls.lock().await) } else { None };
        let _place = self.queue.lock().await;
        loop {
            self.keep_the_reserve();
            match self.next_call.get().max(self.held_until.get()) {
                due if due > Instant::now() => sleep_until(due).await,
                _ => break,
            }
        }
        if self.paced && method == Method::GET {
            self.next_call.set(Instant::now() + POINT);
        } else if self.paced {
            self.next_call.set(Instant::now() + POINT * POINTS_OF_A_WRITE);
            self.next_write.set(Instant::now() + WRITE_PACE);
        }
        self.in_flight.update(|calls| calls + 1);
        Turn(self)
    }

    /// Returns once a write would have to wait neither for the last write nor for a rate limit.
    pub async fn await_room_for_a_write(&self) {
        sleep_until(self.next_write.get().max(self.held_until.get())).await;
    }

    /// Holds all calls until the primary limit is reset, if another call could leave less than half of it. Runners may
    /// need the same credential to register, and a call with an ETag counts too if its list has changed.
    fn keep_the_reserve(&self) {
        let Some(Quota { limit, remaining, until, .. }) = self.quota.get() else { return };
        let wait = until.saturating_duration_since(Instant::now());
        if wait.is_zero() || remaining.saturating_sub(self.in_flight.get()) > limit.div_ceil(2) {
            return;
        }
        if !self.has_held_calls_since(Instant::now()) {
            warn!(
                "no more than half of the rate limit of {limit} calls is left, and that is kept for others, so all \
                 calls wait for {}; if this recurs, use an App that nothing else uses, or choose fewer repositories \
                 with --repo",
                human(Duration::from_secs(wait.as_secs()))
            );
        }
        self.hold_back(wait + RATE_LIMIT_ROUNDING);
    }

    /// Notes what an answer says of the primary limit. Answers can overtake each other, so within one period of the
    /// limit the lowest count is the true one.
    pub fn note_quota(&self, quota: Quota) {
        let is_outdated = |known: Quota| known.reset == quota.reset && known.remaining <= quota.remaining;
        if !self.quota.get().is_some_and(is_outdated) {
            self.quota.set(Some(quota));
        }
    }

    /// Delays the next call after a slow response. GitHub allows a client 90 s of CPU time a minute, and advises
    /// estimating the CPU time from the response time.
    pub fn answered_in(&self, time: Duration) {
        if self.paced {
            self.next_call.update(|next| next + (time * 60 / 90).saturating_sub(POINT));
        }
    }

    pub fn hold_back(&self, wait: Duration) {
        self.held_until.update(|held| held.max(Instant::now() + wait));
    }

    pub fn has_held_calls_since(&self, since: Instant) -> bool {
        self.held_until.get() > since
    }
}
