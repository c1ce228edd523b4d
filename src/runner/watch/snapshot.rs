//! The state of one runner as of the last poll, and how to update that state from the runner's processes alone.

use std::path::PathBuf;
use std::sync::Arc;

use crate::lifecycle::{Cancellation, ExitCause, JobEvidence, RunnerEvidence, RunnerId, StepEvidence, WorkerState};
use crate::os::{Process, User};
use crate::runner::home::{Home, Identity};
use crate::runner::logs::texts::name;
use crate::runner::logs::{JobIdentity, LogFile};

/// The most children of one process that are examined. The runner itself never has more: a Worker has one child for
/// each running step.
pub(super) const MAX_CHILDREN: usize = 64;

/// One Listener and its Worker: their processes, the evidence that the lifecycle decides by, and details for reports.
#[derive(Clone, Debug)]
pub struct RunnerSnapshot {
    pub id: RunnerId,
    pub home: Home,
    pub identity: Identity,
    pub evidence: RunnerEvidence,
    /// The process that was launched or discovered as the Listener. In a home that has only scripts, this is `run.sh`.
    pub listener: Option<Process>,
    /// The actual Listener process, which starts the Workers. It is `listener` or a descendant of `listener`.
    pub dispatcher: Option<Process>,
    pub worker: Option<Process>,
    /// A child of the Listener that is not known to be a Worker.
    pub unnamed_child: Option<Process>,
    /// The top process of each running step.
    pub steps: Vec<Process>,
    /// The Worker's job message has the flag without which annotations from inside a composite action are dropped.
    pub keeps_composite_annotations: bool,
    /// How the Listener has ended, by its log. None while it lives, or if its log could not be read.
    pub logged_exit: Option<ExitCause>,
    pub details: Details,
}

/// Information about the runner and its last Worker's job, for reporting only. No decision depends on it.
#[derive(Clone, Debug, Default)]
pub struct Details {
    pub version: Option<String>,
    pub job: JobIdentity,
    /// The job's result, as the Worker has reported it.
    pub result: Option<String>,
    /// The Worker died while it was reporting a success, and the Listener then reported a failure. GHES keeps whichever
    /// result arrives first, and accepts the Listener's calls either way.
    pub two_results_sent: bool,
    pub worker_exit: Option<u32>,
    /// The name of a job that has no Worker yet.
    pub announced: Option<String>,
    pub listener_log: Option<Arc<LogFile>>,
    pub worker_log: Option<Arc<LogFile>>,
}

/// What is needed to act on a running job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunningJob {
    pub worker: Process,
    pub user: User,
    /// The job's `$RUNNER_TEMP`.
    pub temp: PathBuf,
    pub diag: PathBuf,
}

impl RunningJob {
    /// Returns the top process of each running step, oldest first.
    pub fn steps(&self) -> Vec<Process> {
        self.worker.children(MAX_CHILDREN)
    }

    /// Whether the Worker may make an annotation of a line in this child's output. The output of its own helpers, such
    /// as `docker inspect`, is data. They have the Worker's environment, without the variables of a step. May block.
    pub fn takes_annotations_from(&self, child: Process, keeps_composite_annotations: bool) -> bool {
        let names = ["RUNNER_TRACKING_ID", "RUNNER_TEMP", "GITHUB_ACTION_PATH"];
        let [of_worker, of_step, in_composite] =
            self.user.with_fs_identity(|| child.variables(names)).map(|value| value.is_some());
        (of_step || !of_worker) && (keeps_composite_annotations || !in_composite)
    }
}

impl RunnerSnapshot {
    /// Creates the snapshot of a Listener that has only just been found or started.
    pub(super) fn new(id: RunnerId, home: Home, identity: Identity, listener: Option<Process>) -> Self {
        let evidence = RunnerEvidence { listener: listener.is_some(), registered: true, ..RunnerEvidence::default() };
        let (dispatcher, worker, unnamed_child, steps, logged_exit, details) = Default::default();
        Self {
            id,
            home,
            identity,
            evidence,
            listener,
            dispatcher,
            worker,
            unnamed_child,
            steps,
            keeps_composite_annotations: false,
            logged_exit,
            details,
        }
    }

    pub fn step(&self, pid: u32) -> Option<Process> {
        self.steps.iter().copied().find(|step| step.pid().cast_unsigned() == pid)
    }

    pub fn running_job(&self) -> Option<RunningJob> {
        let worker = self.worker?;
        Some(RunningJob {
            worker,
            user: User::of(worker)?,
            temp: self.home.job_temp(&self.identity),
            diag: self.home.diag(),
        })
    }

    /// Updates the snapshot from the runner's processes alone, without reading any of the runner's files. Whatever only
    /// the files could show gets its cautious value.
    pub fn update_by_processes(&mut self) {
        self.listener = self.listener.filter(|listener| listener.alive());
        if self.worker.take_if(|worker| !worker.alive()).is_some() {
            self.evidence.worker = WorkerState::LeftToListener;
        }
        if self.worker.is_none() {
            self.find_dispatcher(None);
            self.worker = self.find_children();
            if self.worker.is_some() {
                let RunnerEvidence { workers_started, worker, message, previous_job_reported, dismissal, .. } =
                    &mut self.evidence;
                (*previous_job_reported, *dismissal) = (*worker == WorkerState::Reported, None);
                (*workers_started, *message) = (*workers_started + 1, None);
                (self.evidence.job, self.evidence.steps) = (JobEvidence::default(), StepEvidence::default());
                self.details = Details { version: self.details.version.take(), ..Details::default() };
            }
        }
        let evidence = &mut self.evidence;
        if self.worker.is_some() && evidence.worker != WorkerState::Alive(Cancellation::Underway) {
            evidence.worker = WorkerState::Alive(Cancellation::Unknown);
        }
        evidence.unnamed_child = evidence.listening && self.unnamed_child.is_some();
        evidence.listener = self.listener.is_some();
        // The log may never be read again, so no stop may wait for the line that ends the Listener's start.
        evidence.starting = false;
        self.update_steps_by_processes();
    }

    /// Drops the steps whose process has ended. What an earlier poll found out about a step stays valid while the
    /// step's process lives.
    fn update_steps_by_processes(&mut self) {
        let live = self.worker.map(|worker| worker.children(MAX_CHILDREN)).unwrap_or_default();
        let Self { steps: seen, evidence: RunnerEvidence { steps, .. }, .. } = self;
        steps.between_steps = live.is_empty() && (steps.between_steps || !seen.is_empty());
        seen.retain(|step| step.alive());
        steps.running.retain(|step| seen.iter().any(|process| process.pid().cast_unsigned() == step.process));
    }

    /// Sets `dispatcher` to the process that has the Listener's log open, or else to the nearest process at or below
    /// `listener` that is named `Runner.Listener`.
    pub(super) fn find_dispatcher(&mut self, log_writer: Option<Process>) {
        self.dispatcher = log_writer.or(self.dispatcher).filter(|dispatcher| dispatcher.alive());
        if let Some(launched) = self.listener.filter(|_| self.dispatcher.is_none()) {
            launched.walk(MAX_CHILDREN, |process| {
                self.dispatcher = self.dispatcher.or(Some(process).filter(|process| process.is_named(name::LISTENER)));
                self.dispatcher.is_none()
            });
        }
    }

    /// Returns the Listener's child that is named `Runner.Worker`. If there is none, records any other child in
    /// `unnamed_child`.
    pub(super) fn find_children(&mut self) -> Option<Process> {
        let children =
            self.dispatcher.or(self.listener).map(|parent| parent.children(MAX_CHILDREN)).unwrap_or_default();
        let worker = children.iter().copied().find(|child| child.is_named(name::WORKER));
        // Only a child of the actual Listener can be a job. A process that a script runs beside the Listener, or in
        // place of the Listener, cannot.
        self.unnamed_child = children.last().copied().filter(|_| worker.is_none() && self.dispatcher.is_some());
        worker
    }
}
