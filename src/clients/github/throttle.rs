//! Keeps many calls within GitHub's secondary rate limits, and all of them back while one has been told to wait.

use std::cell::Cell;
use std::time::Duration;

use reqwest::Method;
use tokio::sync::Mutex;
use tokio::time::{Instant, sleep_until};

/// `rerun`'s reads are at least this far apart, for those 900 points.
const READ_PACE: Duration = Duration::from_millis(70);
/// `rerun` pauses this long after it has started a run, as GitHub asks of writes.
const WRITE_PACE: Duration = Duration::from_secs(1);

pub struct Throttle {
    /// GHES has no limits unless its administrator sets them.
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

    /// GitHub allows 90 s of its CPU time a minute, and says to estimate that by the time that its answers take.
    pub fn answered_in(&self, time: Duration) {
        if self.paced {
            self.next_call.set(self.next_call.get() + (time * 60 / 90).saturating_sub(READ_PACE));
        }
    }

    pub fn hold_back(&self, wait: Duration) {
        self.next_call.set(self.next_call.get().max(Instant::now() + wait));
    }
}
