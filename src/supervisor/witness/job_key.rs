//! Tells the witnesses one job from the next.

use crate::lifecycle::RunnerId;
use crate::runner::RunnerSnapshot;

/// Tells a runner's jobs apart, from the arrival of a job's message until its Worker has gone.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct JobKey(RunnerId, u32);

impl JobKey {
    pub fn of(runner: &RunnerSnapshot) -> Option<Self> {
        let started = runner.evidence.workers_started;
        let number = runner.worker.map(|_| started).or(runner.evidence.message.map(|_| started + 1));
        number.map(|number| Self(runner.id, number))
    }
}
