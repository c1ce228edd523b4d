//! Decides when a runner retires, which means that it stops without a stop request. A retirement never cuts a job
//! short.

use std::time::Duration;

use super::runners::{Runner, Runners};
use crate::lifecycle::event::Policy;
use crate::lifecycle::job::Listener;
use crate::lifecycle::report::Reason;
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::Turn;

/// The idle timeout and the maximum age vary by up to this fraction, so that pods that started together do not retire
/// together.
const JITTER: f64 = 0.1;

#[derive(Debug)]
pub struct Retirement {
    idle_timeout: Option<Duration>,
    max_age: Option<Duration>,
    pickup_timeout: Option<Duration>,
    docker_gone: Option<Time>,
}

impl Retirement {
    /// Applies the jitter, which only lengthens the idle timeout and only shortens the maximum age. So a runner never
    /// retires as idle before the timeout, and never takes a job when older than the maximum age.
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

    pub fn due<Own>(&self, runners: &Runners, turn: &mut Turn<Own>) -> Option<Reason> {
        let mut passed = |since: Option<Time>, limit: Option<Duration>| {
            since.zip(limit).is_some_and(|(since, limit)| turn.due(since + limit))
        };
        let for_one_job = || {
            let all = runners.iter().map(|(_, runner)| runner);
            all.filter(|runner| runner.evidence.ephemeral && runner.listener() != Listener::Gone)
        };
        let spent = for_one_job().filter_map(|runner| runner.spent_at()).min();
        let unspent = for_one_job().filter(|runner| runner.spent_at().is_none());
        let offered = unspent.filter_map(|runner| runner.jobs.last_message()).min();
        let live = || runners.iter().map(|(_, runner)| runner).filter(|runner| runner.listener() != Listener::Gone);
        if passed(runners.first_launch, self.max_age) {
            Some(Reason::MaxAge)
        } else if runners.any(|runner| runner.jobs.killed_a_hung_worker()) {
            Some(Reason::WorkerHung)
        } else if runners.busy() {
            // The remaining checks skip a busy runner: a job's silence is not a sign of trouble, and a job may stop and
            // start docker itself.
            None
        } else if live().next().is_some() && live().all(Runner::is_unknown_to_github) {
            Some(Reason::RegistrationGone)
        } else if passed(self.docker_gone, Some(timeouts::DOCKER_OUTAGE)) {
            Some(Reason::DockerLost)
        } else if passed(spent, self.pickup_timeout.map(|timeout| timeout.min(timeouts::SPENT_LISTENER))) {
            Some(Reason::Lingering)
        } else if passed(offered, self.pickup_timeout) {
            // GitHub may count an ephemeral runner's one job as delivered, and then never sends the runner another job.
            Some(Reason::JobNeverStarted)
        } else {
            let idle_since = runners.last_job_end().map(|(at, _)| at).or(runners.first_launch);
            passed(idle_since, self.idle_timeout).then_some(Reason::Idle)
        }
    }
}
