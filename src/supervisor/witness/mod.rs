//! The witnesses, which are asked whether the infrastructure is to blame when a job first fails. Each names a loss only
//! on evidence from the time of the step that failed.

mod disk;
mod memory;

use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, Instant};

use tokio::time::timeout;

use crate::lifecycle::Loss;
use crate::runner::RunnerSnapshot;

/// A witness that has not answered in this long has seen nothing. The failed step and the job's report wait meanwhile.
const PATIENCE: Duration = Duration::from_secs(2);

pub struct Witnesses {
    memory: memory::OomKills,
    disks: disk::Disks,
}

impl Witnesses {
    pub fn new(termination_log: PathBuf) -> Self {
        Self { memory: memory::OomKills::default(), disks: disk::Disks { termination_log } }
    }

    /// Call this before each step of the lifecycle.
    pub fn observe(&self, runners: &[RunnerSnapshot]) {
        self.memory.observe(runners.iter().any(|runner| runner.worker.is_some()));
    }

    /// Returns what the witnesses have seen since the failed step began. A loss that can bring about another comes
    /// before it.
    pub async fn ask(self: Rc<Self>, runner: RunnerSnapshot, since: Instant) -> Vec<Loss> {
        let (memory, disk) =
            tokio::join!(in_time(async { self.memory.loss(since) }), in_time(self.disks.loss(&runner)));
        [memory, disk].into_iter().flatten().collect()
    }
}

async fn in_time(answer: impl Future<Output = Option<Loss>>) -> Option<Loss> {
    timeout(PATIENCE, answer).await.ok()?
}
