//! One runner as the last look showed it.

use std::path::PathBuf;
use std::sync::Arc;

use crate::lifecycle::{Cancellation, RunnerEvidence, RunnerId, StepEvidence, WorkerState};
use crate::os::{Process, User};
use crate::runner::home::{Home, Identity};
use crate::runner::logs::texts::name;
use crate::runner::logs::{JobIdentity, LogFile};

/// More children than this are not the runner's doing. A Worker has one for each step that is running.
pub(super) const MOST_CHILDREN: usize = 64;

#[derive(Clone, Debug)]
pub struct RunnerSnapshot {
    pub id: RunnerId,
    pub home: Home,
    pub identity: Identity,
    pub evidence: RunnerEvidence,
    /// What was started or found. In a home that has only scripts it is `run.sh`.
    pub listener: Option<Process>,
    /// The Listener itself, at or below `listener`, which starts the Workers.
    pub dispatcher: Option<Process>,
    pub worker: Option<Process>,
    /// A child of the Listener that is not known to be a Worker.
    pub unnamed_child: Option<Process>,
    /// Each running step's own process.
    pub steps: Vec<Process>,
    pub details: Details,
}

/// What there is to tell of the runner and of its last Worker's job. Nothing is decided by it.
#[derive(Clone, Debug, Default)]
pub struct Details {
    pub version: Option<String>,
    pub job: JobIdentity,
    /// As the Worker has reported it.
    pub result: Option<String>,
    /// The Worker died with a success on its way, and the Listener has reported a failure. GHES keeps the first
    /// that arrives, and accepts the Listener's calls either way.
    pub two_results_sent: bool,
    pub worker_exit: Option<u32>,
    /// The name of a job that has no Worker yet.
    pub announced: Option<String>,
    pub listener_log: Option<Arc<LogFile>>,
    pub worker_log: Option<Arc<LogFile>>,
}

/// What it takes to reach a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunningJob {
    pub worker: Process,
    pub user: User,
    pub temp: PathBuf,
}

impl RunningJob {
    /// Each running step's own process, oldest first.
    pub fn steps(&self) -> Vec<Process> {
        self.worker.children(MOST_CHILDREN)
    }
}

impl RunnerSnapshot {
    /// Of a Listener that has only just been found or started.
    pub(super) fn new(id: RunnerId, home: Home, identity: Identity, listener: Option<Process>) -> Self {
        let evidence = RunnerEvidence { listener: listener.is_some(), registered: true, ..RunnerEvidence::default() };
        let (dispatcher, worker, unnamed_child, steps, details) = Default::default();
        Self { id, home, identity, evidence, listener, dispatcher, worker, unnamed_child, steps, details }
    }

    pub fn step(&self, pid: u32) -> Option<Process> {
        self.steps.iter().copied().find(|step| step.pid().cast_unsigned() == pid)
    }

    pub fn running_job(&self) -> Option<RunningJob> {
        let worker = self.worker?;
        Some(RunningJob { worker, user: User::of(worker)?, temp: self.home.job_temp(&self.identity) })
    }

    /// Brings it up to date without reading any file of the runner's. What those would tell takes the safe side.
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
                self.evidence.steps = StepEvidence::default();
                self.details = Details { version: self.details.version.take(), ..Details::default() };
            }
        }
        let evidence = &mut self.evidence;
        if self.worker.is_some() && evidence.worker != WorkerState::Alive(Cancellation::Underway) {
            evidence.worker = WorkerState::Alive(Cancellation::Unknown);
        }
        evidence.unnamed_child = evidence.listening && self.unnamed_child.is_some();
        evidence.listener = self.listener.is_some();
        self.update_steps_by_processes();
    }

    /// What a look has found out about a step holds for as long as that step's process lives.
    fn update_steps_by_processes(&mut self) {
        let live = self.worker.map(|worker| worker.children(MOST_CHILDREN)).unwrap_or_default();
        let Self { steps: seen, evidence: RunnerEvidence { steps, .. }, .. } = self;
        steps.between_steps = live.is_empty() && (steps.between_steps || !seen.is_empty());
        seen.retain(|step| step.alive());
        steps.running.retain(|step| seen.iter().any(|process| process.pid().cast_unsigned() == step.process));
    }

    /// It is whichever process has the Listener's log open, or else the nearest that has its name.
    pub(super) fn find_dispatcher(&mut self, log_writer: Option<Process>) {
        self.dispatcher = log_writer.or(self.dispatcher).filter(|dispatcher| dispatcher.alive());
        if let Some(launched) = self.listener.filter(|_| self.dispatcher.is_none()) {
            launched.walk(MOST_CHILDREN, |process| {
                self.dispatcher = self.dispatcher.or(Some(process).filter(|process| process.is_named(name::LISTENER)));
                self.dispatcher.is_none()
            });
        }
    }

    /// Notes any unnamed child, and returns the one that has a Worker's name.
    pub(super) fn find_children(&mut self) -> Option<Process> {
        let children =
            self.dispatcher.or(self.listener).map(|parent| parent.children(MOST_CHILDREN)).unwrap_or_default();
        let worker = children.iter().copied().find(|child| child.is_named(name::WORKER));
        // What a script runs beside the Listener, or in its place, is no job.
        self.unnamed_child = children.last().copied().filter(|_| worker.is_none() && self.dispatcher.is_some());
        worker
    }
}
