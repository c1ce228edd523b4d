//! Tells whether the kernel has killed for lack of memory while a step ran.
//!
//! The kernel only counts such kills, and on cgroup v1 announces none. So the count is read whenever the supervisor is
//! awake anyway, which includes the end of each step.

use std::cell::{Cell, OnceCell};
use std::time::Instant;

use crate::lifecycle::Loss;
use crate::os::cgroup::MemoryCgroup;

#[derive(Default)]
pub struct OomKills {
    cgroup: OnceCell<Option<MemoryCgroup>>,
    count: Cell<Option<u64>>,
    /// When the count was last seen to have risen.
    last_kill: Cell<Option<Instant>>,
}

impl OomKills {
    /// A kill that falls between two jobs is counted for neither.
    pub fn observe(&self, has_worker: bool) {
        if has_worker || self.count.get().is_some() {
            self.sample();
        }
        self.count.set(self.count.get().filter(|_| has_worker));
    }

    fn sample(&self) {
        let kills = self.cgroup.get_or_init(MemoryCgroup::find).as_ref().map_or(0, MemoryCgroup::kills);
        if self.count.replace(Some(kills)).is_some_and(|before| kills > before) {
            self.last_kill.set(Some(Instant::now()));
        }
    }

    pub fn loss(&self, since: Instant) -> Option<Loss> {
        self.sample();
        let cgroup = self.cgroup.get()?.as_ref().filter(|_| self.last_kill.get() > Some(since))?;
        Some(Loss::Memory { limit: cgroup.limit(), peak: cgroup.peak() })
    }
}
