//! Puts the process table, the runner's files and its stdout together into `Evidence`.

use std::path::{Path, PathBuf};

use super::logs::Log;
use super::traces::{ListenerTrace, WorkerTrace};
use super::{Home, Identity, JobIdentity, Notice, step};
use crate::lifecycle::{Evidence, WorkerState};
use crate::process::{Process, ProcessTable, User};

pub const LISTENER_NAME: &str = "Runner.Listener";
const WORKER_NAME: &str = "Runner.Worker";

/// Watches one launch of the Listener, and the Worker that may outlive it.
pub struct Observer {
    home: Home,
    perf: Log,
    listener_log: Log,
    worker_log: Log,
    listener_trace: ListenerTrace,
    worker_trace: WorkerTrace,
    listener: Option<Process>,
    worker: Option<Process>,
    step: Option<Process>,
    /// Workers of earlier launches, and of this one.
    workers_before: u32,
    workers: u32,
    stdout: Stdout,
}

/// What there is to tell of the runner's work. Nothing is decided by it.
#[derive(Clone, Debug, Default)]
pub struct Sighting {
    /// The number of the last Worker, which the next two are about.
    pub worker: u32,
    pub job: JobIdentity,
    pub result: Option<String>,
    /// The name of a job that has no Worker yet.
    pub announced: Option<String>,
    pub diag: PathBuf,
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
        step::process(self.worker)
    }
}

#[derive(Default)]
struct Stdout {
    listening: bool,
    announcements: u32,
    /// No Worker has been seen since the last `Running job:`.
    awaiting_worker: bool,
    job_name: Option<String>,
    completed: bool,
}

impl Observer {
    /// Made before the launch, so that all that the files hold so far is another launch's.
    pub fn new(home: &Home, perf_dir: &Path, earlier: Option<&Self>) -> Self {
        Self {
            home: home.clone(),
            perf: Log::from_end(perf_dir.to_owned(), "Runner.perf"),
            listener_log: Log::from_end(home.diag(), "Runner_"),
            worker_log: Log::from_end(home.diag(), "Worker_"),
            listener_trace: ListenerTrace::default(),
            worker_trace: WorkerTrace::default(),
            listener: None,
            worker: None,
            step: None,
            workers_before: earlier.map_or(0, |earlier| earlier.workers_before + earlier.workers),
            workers: 0,
            stdout: Stdout::default(),
        }
    }

    /// For a Listener that someone else has started since `self` last looked.
    pub fn follow(&self, home: &Home, listener: Process) -> Self {
        Self {
            perf: self.perf.clone(),
            listener_log: Log::from_newest(home.diag(), "Runner_"),
            worker_log: Log::from_newest(home.diag(), "Worker_"),
            listener: Some(listener),
            ..Self::new(home, Path::new(""), Some(self))
        }
    }

    pub fn launched(&mut self, listener: Option<Process>) {
        self.listener = listener;
    }

    /// A Worker that was never seen has become our own child by now.
    pub fn listener_exited(&mut self) {
        self.listener = None;
        if self.worker.is_none() {
            self.find_worker(std::process::id().cast_signed());
        }
    }

    pub fn listener(&self) -> Option<Process> {
        self.listener
    }

    pub fn worker(&self) -> Option<Process> {
        self.worker
    }

    /// The running step's own process.
    pub fn step(&self) -> Option<Process> {
        self.step
    }

    pub fn running_job(&self, runner: &Identity) -> Option<RunningJob> {
        let worker = self.worker?;
        Some(RunningJob { worker, user: User::of(worker)?, temp: self.home.job_temp(runner) })
    }

    pub fn sighting(&self) -> Sighting {
        let announced = self.stdout.job_name.clone().or_else(|| self.listener_trace.job_name.clone());
        let identity = self.worker_trace.message.identity.clone();
        Sighting {
            worker: self.workers_before + self.workers,
            job: JobIdentity { name: identity.name.clone().or_else(|| announced.clone()), ..identity },
            // If the Worker ends before it has sent its result, the Listener reports a failure in its place.
            result: self.worker_trace.result.clone().filter(|_| self.worker_trace.completed),
            announced: announced.filter(|_| self.stdout.awaiting_worker),
            diag: self.home.diag(),
        }
    }

    pub fn registration_gone(&self) -> bool {
        self.listener_trace.registration_gone
    }

    /// Whether the Listener has a session that its perf file does not show.
    pub fn perf_file_silent(&self) -> bool {
        (self.stdout.listening || self.listener_trace.listening) && !self.listener_trace.session
    }

    pub fn heard(&mut self, notice: Notice) {
        match notice {
            Notice::Listening => self.stdout.listening = true,
            Notice::Running { job } => {
                self.stdout.announcements += 1;
                self.stdout.awaiting_worker = true;
                self.stdout.job_name = Some(job);
            }
            Notice::Completed => self.stdout.completed = !self.worker.is_some_and(Process::alive),
        }
    }

    /// The order of the reads closes the gaps between them: a message that is dropped in the log is
    /// already in the perf file, a Worker that the perf file shows already exists, and a Worker that
    /// is gone has already written its last line.
    pub fn look(&mut self) -> Evidence {
        self.listener_log.read_new(|line| self.listener_trace.log_line(line));
        self.perf.read_new(|line| self.listener_trace.perf_line(line));
        self.worker = self.worker.filter(|worker| worker.alive());
        self.step = self.worker.and_then(step::process);
        self.worker_log.read_new(|line| self.worker_trace.log_line(line));
        let known = self.workers;
        if let (None, Some(listener)) = (self.worker, self.listener) {
            self.find_worker(listener.pid());
        }
        if self.listener_trace.workers > self.workers {
            self.new_worker(self.listener_trace.workers);
        }
        if self.workers > known {
            self.worker_log.read_new(|line| self.worker_trace.log_line(line));
        }
        self.stdout.awaiting_worker &= self.worker.is_none();

        let trace = &self.listener_trace;
        // The perf file goes silent when its disk is full. stdout then shows more jobs than it does.
        let announced = self.stdout.awaiting_worker && self.stdout.announcements > trace.messages;
        let last_message = Some(trace.messages.max(self.stdout.announcements)).filter(|&count| count > 0);
        Evidence {
            listener: self.listener.is_some(),
            listening: trace.session || trace.listening || self.stdout.listening,
            message: last_message.filter(|_| self.listener.is_some() && (trace.message_pending() || announced)),
            last_message,
            step: step::classify(self.step, &self.worker_trace),
            workers_started: self.workers_before + self.workers,
            worker: if self.worker.is_some() {
                WorkerState::Alive(self.worker_trace.cancellation())
            } else if self.worker_trace.completed || self.stdout.completed || trace.jobs_closed >= self.workers {
                WorkerState::Reported
            } else {
                WorkerState::Unreported
            },
        }
    }

    /// By parent too, since a job may run a runner of its own.
    fn find_worker(&mut self, parent: i32) {
        let table = ProcessTable::read();
        // Below a `run.sh` the Listener is itself a descendant.
        let listener = self
            .listener
            .and_then(|root| table.descendants_named(root, LISTENER_NAME).first().map(|listener| listener.pid()));
        self.worker = table.child_named(listener.unwrap_or(parent), WORKER_NAME);
        if self.worker.is_some() {
            self.new_worker(self.workers + 1);
        }
    }

    fn new_worker(&mut self, number: u32) {
        self.workers = number;
        self.worker_trace = WorkerTrace::default();
        self.stdout.completed = false;
    }
}
