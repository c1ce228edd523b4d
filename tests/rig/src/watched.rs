//! State that threads change and wait on.

use std::sync::{Condvar, Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

/// When a wait that starts now has gone on for too long.
pub fn end_of_patience() -> Instant {
    let patience = crate::setting("RIG_PATIENCE").map_or(Duration::from_secs(120), |text| {
        humantime::parse_duration(&text).expect("RIG_PATIENCE is a duration such as 5m")
    });
    Instant::now() + patience
}

/// Ignores poisoning: after a test's panic the state is still needed, to clean up.
#[derive(Default)]
pub struct Watched<T> {
    value: Mutex<T>,
    changed: Condvar,
}

impl<T> Watched<T> {
    pub fn new(value: T) -> Self {
        Self { value: Mutex::new(value), changed: Condvar::new() }
    }

    /// Changes made through this guard wake nobody.
    pub fn lock(&self) -> MutexGuard<'_, T> {
        self.value.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn update<R>(&self, change: impl FnOnce(&mut T) -> R) -> R {
        let result = change(&mut self.lock());
        self.changed.notify_all();
        result
    }

    /// Whether `holds` came true by the deadline.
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
