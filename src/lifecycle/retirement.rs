//! Reasons for a runner to stop that come from itself. None of them cuts a job short.

use std::time::Duration;

use super::turn::Turn;
use super::work::Work;
use super::{Policy, Reason, Time};

/// For a daemon that is only restarting.
const DOCKER_PATIENCE: Duration = Duration::from_secs(5);
/// For an ephemeral Listener to close its session and exit after its job.
const SPENT_PATIENCE: Duration = Duration::from_secs(35);
/// Of a limit, so that pods that started together do not retire together.
const JITTER: f64 = 0.1;

#[derive(Debug)]
pub(super) struct Retirement {
    idle_timeout: Option<Duration>,
    max_age: Option<Duration>,
    pickup_timeout: Option<Duration>,
    docker_gone: Option<Time>,
}

/// When a live, ephemeral Listener was offered its job, and when that ended.
#[derive(Clone, Copy, Default)]
pub(super) struct OneJob {
    pub offered: Option<Time>,
    pub ended: Option<Time>,
}

impl Retirement {
    /// A runner is never idle for less than the timeout, nor takes a job when older than the age.
    pub fn new(policy: &Policy, random: &mut fastrand::Rng) -> Self {
        Self {
            idle_timeout: policy.idle_timeout.map(|timeout| timeout.mul_f64(1.0 + JITTER * random.f64())),
            max_age: policy.max_age.map(|age| age.mul_f64(1.0 - JITTER * random.f64())),
            pickup_timeout: policy.pickup_timeout,
            docker_gone: None,
        }
    }

    pub fn docker(&mut self, answers: bool, now: Time) {
        self.docker_gone = (!answers).then(|| self.docker_gone.unwrap_or(now));
    }

    /// `first_launch` is None until there has been a Listener.
    pub fn due(&self, work: &Work, one_job: OneJob, first_launch: Option<Time>, turn: &mut Turn) -> Option<Reason> {
        let mut passed = |since: Option<Time>, limit: Option<Duration>| {
            since.zip(limit).is_some_and(|(since, limit)| turn.due(since + limit))
        };
        let job_end = work.last_end().map(|(at, _)| at);
        if passed(first_launch, self.max_age) {
            Some(Reason::MaxAge)
        } else if work.busy() {
            // A silent job is no sign of anything, and a job may stop and start docker itself.
            None
        } else if passed(self.docker_gone, Some(DOCKER_PATIENCE)) {
            Some(Reason::DockerLost)
        } else if passed(one_job.ended, self.pickup_timeout.map(|timeout| timeout.min(SPENT_PATIENCE))) {
            Some(Reason::Lingering)
        } else if one_job.ended.is_none() && passed(one_job.offered, self.pickup_timeout) {
            // GitHub may count its one job as given, and then never sends another.
            Some(Reason::JobNeverStarted)
        } else {
            passed(job_end.or(first_launch), self.idle_timeout).then_some(Reason::Idle)
        }
    }
}
