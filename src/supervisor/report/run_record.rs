//! `RunRecord`: what has happened to the runner and its jobs so far. The log, the events, the status and the metrics
//! (the *views*) are all made from this record, so they agree.

use std::collections::BTreeMap;
use std::fmt;
use std::time::{Duration, SystemTime};

use tracing::warn;

use super::deadline::GraceView;
use super::memory::Memory;
use crate::lifecycle::{
    Cause, ExitCause, GracePeriod, JobEnd, Loss, Outcome, Reason, Report, RunnerId, Schedule, Time,
};
use crate::os::blind_spot::BlindSpot;
use crate::os::{Pending, off_loop};
use crate::runner::home::Identity;
use crate::runner::{JobIdentity, RunnerSnapshot};

/// How many times the end of a crashed process's log is copied to the supervisor's. A crash loop must not flood the
/// log.
const MAX_CRASH_LOGS: u32 = 3;

pub struct RunRecord {
    /// The wall-clock time of `Time::ZERO`.
    pub started: SystemTime,
    /// The identity of the runner that the views describe, or of the last runner if none is left.
    pub runner: Option<Identity>,
    /// Why the runner is stopping, and since when.
    pub stop: Option<(Reason, Time)>,
    /// The stop's deadlines and their source. None until a stop is requested.
    pub schedule: Option<Schedule>,
    /// When the first stop request came. A retirement may have begun earlier.
    requested_at: Option<Time>,
    pub grace: GraceView,
    /// The job that ended last.
    pub last_job: Option<Job>,
    pub memory: Option<Memory>,
    /// The current blind spots, one for each source that is lost.
    pub blind_spots: Vec<BlindSpot>,
    pub runner_version: Option<String>,
    snapshots: BTreeMap<RunnerId, RunnerSnapshot>,
    running: BTreeMap<RunnerId, Job>,
    /// The runner that the views describe. In wrap mode there can be several to choose from.
    selected: Option<RunnerId>,
    crashes: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub identity: JobIdentity,
    pub end: Option<JobEnd>,
    /// The job was still running when the stop began.
    pub drained: bool,
    /// The stop request that the job ended under, if any. Unlike a retirement, a request may have been stopping the rest
    /// of the pod too.
    pub request: Option<RequestedStop>,
    /// How many processes the kernel killed for lack of memory while the job ran.
    pub memory_kills: u64,
    pub worker_exit: Option<u32>,
    /// The Worker was killed while it reported a success, and the Listener then reported a failure. The supervisor
    /// cannot tell which of the two GitHub has kept.
    pub two_results_sent: bool,
    /// The loss that was found while the job ran, and its cause at that time.
    pub found: Option<(Loss, Cause)>,
    pub failed_by_itself: bool,
    /// The Worker has logged a result other than success, whether or not it then reported that itself.
    ends_badly: bool,
    worker: u32,
    logged_result: Option<String>,
    memory_kills_before: u64,
}

#[derive(Clone, Copy, Debug)]
pub struct RequestedStop {
    pub cause: Cause,
    /// How long the job ran after the request.
    pub drain: Duration,
}

impl Job {
    pub const RESULTS: [&str; 7] = ["succeeded", "failed", "canceled", "aborted", "abandoned", "unreported", "unknown"];

    /// The job's result, which is one of `RESULTS`. None until the job has ended.
    pub fn result(&self) -> Option<&'static str> {
        Some(match (self.end?, self.logged_result.as_deref()) {
            (JobEnd { reported: false, dismissed: true, .. }, _) => "abandoned",
            (JobEnd { reported: false, .. }, _) => "unreported",
            // A logged success counts even if an abort had begun, since all the job's steps had passed before the
            // abort.
            (_, Some("succeeded" | "succeededwithissues")) => "succeeded",
            _ if self.two_results_sent => "unknown",
            (JobEnd { aborted: true, .. }, _) => "aborted",
            (_, Some("failed")) => "failed",
            (_, Some("canceled")) => "canceled",
            (_, None) if self.ends_badly => "failed",
            _ => "unknown",
        })
    }

    /// The loss that ended the job. A job can still pass after its Listener has quit, and a Worker that seemed to have
    /// crashed can turn out to have reported.
    pub fn loss(&self) -> Option<Loss> {
        let (loss, _) = self.found?;
        let has_reported = loss == Loss::WorkerCrashed && self.logged_result.is_some();
        (!has_reported && !self.two_results_sent && self.result() != Some("succeeded")).then_some(loss)
    }

    pub fn loss_cause(&self) -> Option<Cause> {
        self.loss().and(self.found).map(|(_, cause)| cause)
    }

    /// Whether the job failed for no known cause, during a requested stop. The stop may still be the cause, by
    /// taking away the job's docker daemon or its pod.
    pub fn failed_in_drain(&self) -> bool {
        self.request.is_some()
            && self.loss().is_none()
            && !self.two_results_sent
            && matches!(self.result(), Some("failed" | "unknown"))
    }

    /// What became of the job, and why. A job that is unreported with no stop lost both its Worker and its Listener.
    pub fn outcome(&self) -> (Outcome, Option<Cause>) {
        let cause = self.loss_cause().or(self.request.map(|request| request.cause));
        let death = if self.memory_kills > 0 { Cause::OutOfMemory } else { Cause::RunnerFailed };
        match self.result() {
            Some("failed" | "canceled" | "abandoned" | "unknown") if self.loss().is_some() => (Outcome::Lost, cause),
            Some("succeeded") if cause.is_some() => (Outcome::Saved, cause),
            Some("failed") => (Outcome::Finished, cause),
            Some("succeeded" | "canceled" | "abandoned") => (Outcome::Finished, None),
            Some("aborted") => (Outcome::Lost, cause),
            Some("unreported") | None => (Outcome::Unreported, cause.or(Some(death))),
            Some(_) => (Outcome::Unknown, cause),
        }
    }
}

impl RunRecord {
    pub fn new(grace_period: GracePeriod) -> Self {
        Self {
            started: SystemTime::now(),
            runner: None,
            stop: None,
            schedule: None,
            requested_at: None,
            grace: GraceView::of(grace_period),
            last_job: None,
            memory: None,
            blind_spots: Vec::new(),
            runner_version: None,
            snapshots: BTreeMap::new(),
            running: BTreeMap::new(),
            selected: None,
            crashes: 0,
        }
    }

    /// Stores the latest snapshots, and updates the running jobs from them. Returns the runners whose running job has
    /// just been identified.
    pub fn observe(&mut self, registered: Option<Identity>, snapshots: &[RunnerSnapshot]) -> Vec<RunnerId> {
        if self.runner.is_none() && (registered.is_some() || !snapshots.is_empty()) {
            self.memory = Memory::find();
        }
        self.runner = registered.or(self.runner.take());
        self.snapshots = snapshots.iter().map(|snapshot| (snapshot.id, snapshot.clone())).collect();
        let identified = snapshots.iter().filter(|RunnerSnapshot { id, evidence, details, .. }| {
            let Some(job) = self.running.get_mut(id).filter(|job| job.worker == evidence.workers_started) else {
                return false;
            };
            (job.logged_result, job.worker_exit) = (details.result.clone(), details.worker_exit);
            (job.two_results_sent, job.ends_badly) = (details.two_results_sent, evidence.job.ends_badly);
            std::mem::replace(&mut job.identity, details.job.clone()).repository.is_none()
                && job.identity.repository.is_some()
        });
        identified.map(|snapshot| snapshot.id).collect()
    }

    /// Selects the runner that the views describe. With None, it selects the first runner that has a job, or else the
    /// newest.
    pub fn select_runner(&mut self, id: Option<RunnerId>) {
        self.selected = id.or(self.running.keys().next().or(self.snapshots.keys().next_back()).copied());
        // A Listener's identity is empty until its registration files have been read.
        let seen = self.snapshot().map(|snapshot| snapshot.identity.clone());
        self.runner = seen.filter(|seen| seen.id.is_some() || self.runner.is_none()).or(self.runner.take());
        self.runner_version =
            self.snapshot().and_then(|snapshot| snapshot.details.version.clone()).or(self.runner_version.take());
    }

    /// Records `report`. Call this before the views show the report.
    pub fn begin(&mut self, about: Option<RunnerId>, report: &Report, now: Time) {
        self.select_runner(about);
        let memory_kills = || self.memory.as_ref().map_or(0, Memory::kills);
        match report {
            Report::JobStarted => {
                let Some(RunnerSnapshot { id, evidence, details, .. }) = self.snapshot().cloned() else { return };
                let job = Job {
                    identity: details.job,
                    worker: evidence.workers_started,
                    logged_result: details.result,
                    worker_exit: details.worker_exit,
                    memory_kills_before: memory_kills(),
                    ..Job::default()
                };
                self.running.insert(id, job);
            }
            Report::LossFound(loss) => {
                let cause = self.cause().filter(|_| loss.may_be_a_stops_doing()).unwrap_or(loss.cause());
                let job = self.selected.and_then(|id| self.running.get_mut(&id));
                job.into_iter().for_each(|job| job.found = Some((*loss, cause)));
            }
            Report::FailedByItself => {
                let job = self.selected.and_then(|id| self.running.get_mut(&id));
                job.into_iter().for_each(|job| job.failed_by_itself = true);
            }
            Report::JobEnded(end) => {
                self.last_job = self.running_job().map(|job| Job {
                    end: Some(*end),
                    drained: self.stop.is_some(),
                    request: self
                        .schedule
                        .zip(self.requested_at)
                        .map(|(schedule, at)| RequestedStop { cause: schedule.cause, drain: now.saturating_sub(at) }),
                    memory_kills: memory_kills().saturating_sub(job.memory_kills_before),
                    ..job.clone()
                });
            }
            Report::StopRequested { request, schedule, .. } => {
                self.schedule = Some(*schedule);
                self.requested_at.get_or_insert(now);
                self.stop.take_if(|(reason, _)| reason.yields_to_request());
                self.stop.get_or_insert((Reason::Requested(*request), now));
            }
            Report::NoticeWithdrawn { schedule, .. } => {
                self.schedule = *schedule;
                self.requested_at.take_if(|_| schedule.is_none());
                if let (None, Some((reason @ Reason::Requested(_), _))) = (schedule, &mut self.stop) {
                    *reason = Reason::NoticeWithdrawn;
                }
            }
            Report::Rescheduled { schedule, .. } => self.schedule = Some(*schedule),
            Report::PodRead(answer) => self.grace.update(answer),
            Report::Retiring(reason) => _ = self.stop.get_or_insert((reason.clone(), now)),
            _ => {}
        }
    }

    /// Forgets a job that `report` has ended, and selects the default runner again. Call this after the views have
    /// shown the report.
    pub fn conclude(&mut self, report: &Report) {
        if let (Report::JobEnded(_), Some(id)) = (report, self.selected) {
            self.running.remove(&id);
        }
        self.select_runner(None);
    }

    /// Why the pod is being stopped. None unless a stop was requested.
    pub fn cause(&self) -> Option<Cause> {
        self.schedule.map(|schedule| schedule.cause)
    }

    pub fn job_of(&self, id: RunnerId) -> Option<&Job> {
        self.running.get(&id)
    }

    /// The job that is running or about to start.
    pub fn current_job(&self) -> Option<JobIdentity> {
        let announced =
            || Some(JobIdentity { name: Some(self.snapshot()?.details.announced.clone()?), ..Default::default() });
        self.running_job().map(|job| job.identity.clone()).or_else(announced)
    }

    /// If `report` shows that a Listener or a Worker crashed, starts to copy the end of its log to the supervisor's
    /// log. The original, in `_diag`, is lost with the pod.
    pub fn explain_crash(&mut self, report: &Report) -> Option<Pending<()>> {
        let details = &self.snapshot()?.details;
        let log = match report {
            Report::ListenerExited {
                cause:
                    ExitCause::Fatal
                    | ExitCause::Retryable
                    | ExitCause::UnknownCode(_)
                    | ExitCause::Signal(_)
                    | ExitCause::Exception
                    | ExitCause::Vanished,
                ..
            } => details.listener_log.clone()?,
            Report::JobEnded(JobEnd { aborted: false, .. })
                if self.last_job.as_ref().is_some_and(|job| job.logged_result.is_none() && !job.ends_badly) =>
            {
                details.worker_log.clone()?
            }
            _ => return None,
        };
        self.crashes += 1;
        (self.crashes <= MAX_CRASH_LOGS).then(|| {
            off_loop(move || log.clone().tail().iter().for_each(|line| warn!("_diag/{}: {line}", log.name.display())))
        })
    }

    fn snapshot(&self) -> Option<&RunnerSnapshot> {
        self.snapshots.get(&self.selected?)
    }

    fn running_job(&self) -> Option<&Job> {
        self.running.get(&self.selected?)
    }
}

/// Displays a job's name for use in a sentence, and with `in_full` its repository, workflow and run too. These texts
/// come from the workflow's author, so they are quoted and escaped.
pub struct JobLabel<'a> {
    pub job: &'a JobIdentity,
    pub in_full: bool,
}

impl fmt::Display for JobLabel<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let short = |text: &Option<String>| text.as_deref().unwrap_or("?").chars().take(200).collect::<String>();
        let JobIdentity { name, repository, workflow, run_id, run_attempt, .. } = self.job;
        match name {
            Some(_) => write!(out, "job {:?}", short(name))?,
            None => write!(out, "the job")?,
        }
        if self.in_full && repository.is_some() {
            let [repository, run, attempt] =
                [repository, run_id, run_attempt].map(|text| short(text).escape_debug().to_string());
            write!(out, " ({repository}, workflow {:?}, run {run}, attempt {attempt})", short(workflow))?;
        }
        Ok(())
    }
}
