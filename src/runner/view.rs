//! One runner as the last look showed it.

use std::path::PathBuf;

use super::{Home, Identity, JobIdentity, LISTENER_NAME, WORKER_NAME};
use crate::lifecycle::{Cancellation, Evidence, RunnerId, StepEvidence, WorkerState};
use crate::process::{Process, ProcessTable, User};

#[derive(Clone, Debug)]
pub struct RunnerView {
    pub id: RunnerId,
    pub home: Home,
    pub identity: Identity,
    pub evidence: Evidence,
    pub listener: Option<Process>,
    pub worker: Option<Process>,
    /// The running step's own process.
    pub step: Option<Process>,
    pub details: JobDetails,
}

/// What there is to tell of the last Worker's job. Nothing is decided by it.
#[derive(Clone, Debug, Default)]
pub struct JobDetails {
    pub job: JobIdentity,
    pub result: Option<String>,
    /// The name of a job that has no Worker yet.
    pub announced: Option<String>,
}

/// What it takes to reach a job.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunningJob {
    pub worker: Process,
    pub user: User,
    pub temp: PathBuf,
}

impl RunningJob {
    /// The own process of the step that is running now.
    pub fn step(&self) -> Option<Process> {
        ProcessTable::read().first_child(self.worker)
    }
}

impl RunnerView {
    /// Of a Listener that has only just been found or started.
    pub(super) fn new(id: RunnerId, home: Home, identity: Identity, listener: Option<Process>) -> Self {
        let evidence = Evidence { listener: listener.is_some(), registered: true, ..Evidence::default() };
        Self { id, home, identity, evidence, listener, worker: None, step: None, details: JobDetails::default() }
    }

    pub fn running_job(&self) -> Option<RunningJob> {
        let worker = self.worker?;
        Some(RunningJob { worker, user: User::of(worker)?, temp: self.home.job_temp(&self.identity) })
    }

    /// Brings it up to date without reading any file of the runner's. What those would tell takes the safe side.
    pub fn update_by_processes(&mut self) {
        let evidence = &mut self.evidence;
        self.listener = self.listener.filter(|listener| listener.alive());
        if self.worker.take_if(|worker| !worker.alive()).is_some() {
            evidence.worker = WorkerState::Unreported;
        }
        if self.worker.is_none() {
            self.worker = self.listener.and_then(worker_below);
            if self.worker.is_some() {
                (evidence.workers_started, evidence.message) = (evidence.workers_started + 1, None);
                self.details = JobDetails::default();
            }
        }
        if self.worker.is_some() && evidence.worker != WorkerState::Alive(Cancellation::Underway) {
            evidence.worker = WorkerState::Alive(Cancellation::Unknown);
        }
        (evidence.listener, evidence.step) = (self.listener.is_some(), StepEvidence::default());
    }
}

/// The Worker is known by its parent too, since a job may run a runner of its own.
/// In a home that has only scripts, `launched` is `run.sh`, and the Listener is further down.
pub(super) fn worker_below(launched: Process) -> Option<Process> {
    let table = ProcessTable::read();
    let listener = table.outermost_named(launched, LISTENER_NAME).first().copied().unwrap_or(launched);
    table.children_named(listener, WORKER_NAME).next()
}
