//! Shared state that threads can change and wait on, and the time limit on the rig's waits.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// Returns the deadline for a wait that starts now. `RIG_PATIENCE` sets the limit.
pub fn end_of_patience() -> Instant {
    let patience = crate::setting("RIG_PATIENCE").map_or(Duration::from_secs(120), |text| {
        humantime::parse_duration(&text).expect("RIG_PATIENCE is a duration such as 5m")
    });
    Instant::now() + patience
}

/// A value behind a mutex, with a condition variable to wait for its changes. Poisoning is ignored, because the value
/// is still needed for cleaning up after a test has panicked.
#[derive(Default)]
pub struct Watched<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Condvar::new() }
    }

    /// Locks the value. A change made through this guard wakes no waiting thread.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    /// Waits until `holds` is true or the deadline passes, and returns whether `holds` came true.
    pub fn wait_until(&self, deadline: Instant, mut holds: impl FnMut(&T) -> bool) -> bool {
        let left = deadline.saturating_duration_since(Instant::now());
        let mut held = false;
        drop(self.changed.wait_timeout_while(self.lock(), left, |value| {
            held = holds(value);
            !held
        }));
        held
    }

    pub fn wait(&self, mut holds: impl FnMut(&T) -> bool) {
        while !self.wait_until(end_of_patience(), &mut holds) {}
    }
}
