//! What has happened so far. Every view tells it from here, so they agree.

use std::fmt;
use std::time::SystemTime;

use tracing::warn;

use super::deadline::GraceView;
use super::memory::Memory;
use crate::lifecycle::{ExitCause, GracePeriod, JobEnd, Reason, Report, Schedule, Time};
use crate::runner::{Identity, JobIdentity, Sighting, tail};

/// A crash loop must not flood the log.
const MOST_TAILS: u32 = 3;

pub struct Story {
    /// The wall-clock time of `Time::ZERO`.
    pub started: SystemTime,
    pub runner: Option<Identity>,
    /// Why the runner is stopping, and since when.
    pub stop: Option<(Reason, Time)>,
    /// None until a stop is requested.
    pub schedule: Option<Schedule>,
    pub grace: GraceView,
    /// The running job, or the last.
    pub job: Option<Job>,
    pub memory: Option<Memory>,
    latest: Sighting,
    tails: u32,
}

#[derive(Clone, Debug, Default)]
pub struct Job {
    pub identity: JobIdentity,
    pub end: Option<JobEnd>,
    /// It was still running when the stop began.
    pub drained: bool,
    /// That stop was requested, and was no retirement. The rest of the pod may have been stopping too.
    under_request: bool,
    /// Processes that the kernel killed for lack of memory while it ran.
    pub memory_kills: u64,
    worker: u32,
    logged_result: Option<String>,
    over: bool,
    memory_kills_before: u64,
}

impl Job {
    pub const RESULTS: [&str; 6] = ["succeeded", "failed", "canceled", "aborted", "unreported", "unknown"];

    /// One of `RESULTS`, once it has ended.
    pub fn result(&self) -> Option<&'static str> {
        Some(match (self.end?, self.logged_result.as_deref()) {
            (JobEnd { reported: false, .. }, _) => "unreported",
            // Even if an abort had begun: all its steps had passed before that.
            (_, Some("succeeded" | "succeededwithissues")) => "succeeded",
            (JobEnd { aborted: true, .. }, _) => "aborted",
            (_, Some("failed")) => "failed",
            (_, Some("canceled")) => "canceled",
            _ => "unknown",
        })
    }

    /// It failed by itself during a stop, which may have taken its docker or its pod.
    pub fn failed_in_drain(&self) -> bool {
        self.under_request && matches!(self.result(), Some("failed" | "unknown"))
    }
}

impl Story {
    pub fn new(grace_period: GracePeriod) -> Self {
        Self {
            started: SystemTime::now(),
            runner: None,
            stop: None,
            schedule: None,
            grace: GraceView::of(grace_period),
            job: None,
            memory: None,
            latest: Sighting::default(),
            tails: 0,
        }
    }

    /// Returns true when the running job's identity has just become known.
    pub fn see(&mut self, runner: Option<Identity>, sighting: Option<Sighting>) -> bool {
        if self.runner.is_none() && runner.is_some() {
            self.memory = Memory::find();
        }
        (self.runner, self.latest) = (runner, sighting.unwrap_or_default());
        let Some(job) = self.job.as_mut().filter(|job| job.worker == self.latest.worker && !job.over) else {
            return false;
        };
        job.logged_result.clone_from(&self.latest.result);
        std::mem::replace(&mut job.identity, self.latest.job.clone()).repository.is_none()
            && job.identity.repository.is_some()
    }

    /// Before the views tell of `report`.
    pub fn begin(&mut self, report: &Report, now: Time) {
        let memory_kills = || self.memory.as_ref().map_or(0, Memory::kills);
        match (report, &mut self.job) {
            (Report::JobStarted, job) => {
                let Sighting { worker, job: identity, result, .. } = self.latest.clone();
                *job = Some(Job {
                    identity,
                    worker,
                    logged_result: result,
                    memory_kills_before: memory_kills(),
                    ..Job::default()
                });
            }
            (Report::JobEnded(end), Some(job)) => {
                (job.end, job.drained, job.under_request) = (Some(*end), self.stop.is_some(), self.schedule.is_some());
                job.memory_kills = memory_kills().saturating_sub(job.memory_kills_before);
            }
            (Report::StopRequested { request, schedule, .. }, _) => {
                self.schedule = Some(*schedule);
                self.stop.take_if(|(reason, _)| reason.gives_way());
                self.stop.get_or_insert((Reason::Requested(*request), now));
            }
            (Report::Rescheduled { schedule, .. }, _) => self.schedule = Some(*schedule),
            (Report::PodRead(answer), _) => self.grace.update(answer),
            (Report::Retiring(reason), _) => _ = self.stop.get_or_insert((reason.clone(), now)),
            _ => {}
        }
    }

    /// After they have.
    pub fn conclude(&mut self, report: &Report) {
        if let (Report::JobEnded(_), Some(job)) = (report, &mut self.job) {
            job.over = true;
        }
    }

    /// The job that is running or about to.
    pub fn current_job(&self) -> Option<JobIdentity> {
        let running = self.job.as_ref().filter(|job| !job.over).map(|job| job.identity.clone());
        running.or_else(|| Some(JobIdentity { name: Some(self.latest.announced.clone()?), ..JobIdentity::default() }))
    }

    /// `_diag` goes with the pod, so after a crash its end is copied to the log.
    pub fn explain_crash(&mut self, report: &Report) {
        let prefix = match report {
            Report::ListenerExited {
                cause: ExitCause::Fatal | ExitCause::Retryable | ExitCause::UnknownCode(_) | ExitCause::Signal(_),
                ..
            } => "Runner_",
            Report::JobEnded(JobEnd { aborted: false, .. })
                if self.job.as_ref().is_some_and(|job| job.logged_result.is_none()) =>
            {
                "Worker_"
            }
            _ => return,
        };
        self.tails += 1;
        if self.tails <= MOST_TAILS {
            let (file, lines) = tail(self.latest.diag.clone(), prefix);
            lines.iter().for_each(|line| warn!("_diag/{}: {line}", file.display()));
        }
    }
}

/// A job in a sentence. Its texts are the workflow author's, so they are quoted and escaped.
pub struct Named<'a> {
    pub job: &'a JobIdentity,
    pub in_full: bool,
}

impl fmt::Display for Named<'_> {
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
