//! Paces calls to stay within GitHub's secondary rate limits, and delays all calls once GitHub has told any of them to
//! wait.

use std::cell::Cell;
use std::time::Duration;

use reqwest::Method;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// The least time between `rerun`'s reads. GitHub allows 900 points a minute, and a read costs one point.
const READ_PACE: Duration = Duration::from_millis(70);
/// The pause after `rerun` has started a run. GitHub asks for this pause after each write.
const WRITE_PACE: Duration = Duration::from_secs(1);

pub struct Throttle {
    /// Whether calls are spaced out. GHES has no rate limits unless its administrator sets them.
    paced: bool,
    next_call: Cell<Instant>,
    /// tokio's mutex is fair, so calls take their turns in order.
    queue: Mutex<()>,
}

impl Throttle {
    pub fn new(paced: bool) -> Self {
        Self { paced, next_call: Cell::new(Instant::now()), queue: Mutex::new(()) }
    }

    pub async fn await_turn(&self, method: &Method) {
        let _place = self.queue.lock().await;
        while self.next_call.get() > Instant::now() {
            sleep_until(self.next_call.get()).await;
        }
        if self.paced {
            self.hold_back(if method == Method::GET { READ_PACE } else { WRITE_PACE });
        }
    }

    /// Delays the next call after a slow response. GitHub allows a client 90 s of CPU time a minute, and advises
    /// estimating the CPU time from the response time.
    pub fn answered_in(&self, time: Duration) {
        if self.paced {
            self.next_call.set(self.next_call.get() + (time * 60 / 90).saturating_sub(READ_PACE));
        }
    }

    pub fn hold_back(&self, wait: Duration) {
        self.next_call.set(self.next_call.get().max(Instant::now() + wait));
    }
}
