//! Decides when a runner retires, which means that it stops without a stop request. A retirement never cuts a job
//! short.

use std::time::Duration;

use super::runners::{Runner, Runners};
use crate::lifecycle::event::{DockerState, Policy};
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
    /// While docker does not answer: when an idle runner gives up on it, and with what reason.
    without_docker: Option<(Time, Reason)>,
}

impl Retirement {
    /// Applies the jitter, which only lengthens the idle timeout and only shortens the maximum age. So a runner never
    /// retires as idle before the timeout, and never takes a job when older than the maximum age.
    pub fn new(policy: &Policy, random: &mut fastrand::Rng) -> Self {
        Self {
            idle_timeout: policy.idle_timeout.map(|timeout| timeout.mul_f64(1.0 + JITTER * random.f64())),
            max_age: policy.max_age.map(|age| age.mul_f64(1.0 - JITTER * random.f64())),
            pickup_timeout: policy.pickup_timeout,
            without_docker: None,
        }
    }

    pub fn docker(&mut self, state: DockerState, now: Time) {
        self.without_docker = match state {
            DockerState::Answers => None,
            DockerState::Awaited { left, failure } => Some((
                now + left.clamp(timeouts::DOCKER_OUTAGE, timeouts::DOCKER_START),
                Reason::PreparationFailed(failure),
            )),
            DockerState::Gone => Some((now + timeouts::DOCKER_OUTAGE, Reason::DockerLost)),
        };
    }

    /// Whether to close the gate, so that no job is taken while docker does not answer.
    ///
    /// A closed gate also delays GitHub's message to cancel a job, and the handover of a job to its Worker. So during a
    /// job it is closed only while no step runs, which includes the time in which the Worker reports the job.
    pub fn keeps_jobs_out<Own>(&self, runners: &Runners, stopping: bool, turn: &mut Turn<Own>) -> bool {
        let is_at_work = |runner: &Runner| {
            runner.jobs.awaits_pickup() || (runner.jobs.worker_alive() && !runner.evidence.steps.between_steps)
        };
        let has_had_its_job =
            |runner: &Runner| runner.evidence.ephemeral && (runner.jobs.has_job() || runner.spent_at().is_some());
        self.without_docker.is_some()
            && !runners.any(is_at_work)
            // A Listener writes its first line before it catches SIGINT, so it has to get past that to be stopped.
            && !(stopping && runners.any(|runner| runner.evidence.starting))
            && runners.any(|runner| !has_had_its_job(runner) && runner.may_take_a_job(turn))
    }

    pub fn due<Own>(&self, runners: &Runners, turn: &mut Turn<Own>) -> Option<Reason> {
        let no_docker = self.without_docker.as_ref().filter(|(at, _)| !runners.busy() && turn.due(*at));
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
        } else if let Some((_, reason)) = no_docker.filter(|_| spent.is_none() && live().next().is_some()) {
            // An ephemeral runner that has had its job leaves anyway, and a script between two Listeners may be
            // restarting docker.
            Some(reason.clone())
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
