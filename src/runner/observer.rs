//! Puts one Listener's processes, files and stdout together into `Evidence`.

use std::path::PathBuf;

use super::logs::Log;
use super::traces::{ListenerTrace, WorkerTrace};
use super::view::worker_below;
use super::{JobDetails, JobIdentity, RegistrationFiles, RunnerView, StatusLine, WORKER_NAME, step};
use crate::lifecycle::{Evidence, WorkerState};
use crate::process::{Process, ProcessTable};

/// Watches one Listener, and the Worker that may outlive it.
pub struct Observer {
    pub view: RunnerView,
    pub listener_trace: ListenerTrace,
    listener_log: Log,
    worker_log: Log,
    worker_trace: WorkerTrace,
    workers: u32,
    /// A Worker has been found since its log was last read.
    worker_is_new: bool,
    stdout: Stdout,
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
    /// `open` says where in the logs to begin.
    pub fn new(view: RunnerView, open: impl Fn(PathBuf, &'static str) -> Log) -> Self {
        Self {
            listener_log: open(view.home.diag(), "Runner_"),
            worker_log: open(view.home.diag(), "Worker_"),
            view,
            listener_trace: ListenerTrace::default(),
            worker_trace: WorkerTrace::default(),
            workers: 0,
            worker_is_new: false,
            stdout: Stdout::default(),
        }
    }

    /// Whether the Listener has a session that its perf file does not show.
    pub fn perf_file_silent(&self) -> bool {
        (self.stdout.listening || self.listener_trace.listening) && !self.listener_trace.session
    }

    /// Whether it has a Worker that the perf file has not shown yet.
    pub fn worker_unannounced(&self) -> bool {
        self.workers > self.listener_trace.workers
    }

    pub fn heard(&mut self, line: StatusLine) {
        match line {
            StatusLine::Listening => self.stdout.listening = true,
            StatusLine::Running { job } => {
                self.stdout.announcements += 1;
                self.stdout.awaiting_worker = true;
                self.stdout.job_name = Some(job);
            }
            StatusLine::Completed => self.stdout.completed = !self.view.worker.is_some_and(Process::alive),
        }
    }

    /// Returns true if the Listener has exited since the last look. `known` are the Workers of every runner.
    pub fn check_listener(&mut self, known: &[Process]) -> bool {
        let exited = self.view.listener.take_if(|listener| !listener.alive()).is_some();
        // A Worker that was never seen has become our own child by now.
        if let Some(us) = Process::own().filter(|_| exited && self.view.worker.is_none()) {
            let orphan = ProcessTable::read().children_named(us, WORKER_NAME).find(|worker| !known.contains(worker));
            self.found_worker(orphan);
        }
        exited
    }

    /// Returns how many job messages the Listener has dropped since the last time.
    pub fn read_listener_log(&mut self) -> u32 {
        let before = self.listener_trace.dropped;
        self.listener_log.read_new(|line| self.listener_trace.log_line(line));
        self.listener_trace.dropped - before
    }

    /// The log is read after the process is checked, so a Worker that is gone has already written its last line.
    pub fn check_worker(&mut self) {
        self.view.worker = self.view.worker.filter(|worker| worker.alive());
        self.view.step = self.view.worker.and_then(|worker| ProcessTable::read().first_child(worker));
        self.read_worker_log();
        if let (None, Some(listener)) = (self.view.worker, self.view.listener) {
            self.found_worker(worker_below(listener));
        }
    }

    /// Brings `view` up to date with all that has been read.
    pub fn conclude(&mut self) {
        if self.listener_trace.workers > self.workers {
            self.count_worker(self.listener_trace.workers);
        }
        if self.worker_is_new {
            self.read_worker_log();
        }
        let files = RegistrationFiles::of(&self.view.home);
        let Self { view, listener_trace: trace, worker_trace, stdout, .. } = self;
        stdout.awaiting_worker &= view.worker.is_none();
        // A Listener writes a JIT config's files only once it has started, and may delete them before it exits.
        if view.identity.id.is_none()
            && let Some(identity) = files.identity()
        {
            view.identity = identity;
        }
        // The perf file goes silent when its disk is full. stdout then shows more jobs than it does.
        let announced = stdout.awaiting_worker && stdout.announcements > trace.messages;
        let last_message = Some(trace.messages.max(stdout.announcements)).filter(|&count| count > 0);
        view.evidence = Evidence {
            listener: view.listener.is_some(),
            listening: trace.session || trace.listening || stdout.listening,
            ephemeral: view.identity.ephemeral,
            registered: files.exist(),
            registration_gone: trace.registration_gone,
            message: last_message.filter(|_| view.listener.is_some() && (trace.message_pending() || announced)),
            last_message,
            step: step::evidence(view.step, worker_trace),
            workers_started: self.workers,
            worker: if view.worker.is_some() {
                WorkerState::Alive(worker_trace.cancellation())
            } else if worker_trace.completed || stdout.completed || trace.jobs_closed >= self.workers {
                WorkerState::Reported
            } else {
                WorkerState::Unreported
            },
        };
        let name = stdout.job_name.clone().or_else(|| trace.job_name.clone());
        let job = worker_trace.message.identity.clone();
        view.details = JobDetails {
            job: JobIdentity { name: job.name.clone().or_else(|| name.clone()), ..job },
            // If the Worker ends before it has sent its result, the Listener reports a failure in its place.
            result: worker_trace.result.clone().filter(|_| worker_trace.completed),
            announced: name.filter(|_| stdout.awaiting_worker),
        };
    }

    fn read_worker_log(&mut self) {
        self.worker_is_new = false;
        self.worker_log.read_new(|line| self.worker_trace.log_line(line));
    }

    fn found_worker(&mut self, worker: Option<Process>) {
        self.view.worker = worker;
        if worker.is_some() {
            self.count_worker(self.workers + 1);
        }
    }

    fn count_worker(&mut self, number: u32) {
        (self.workers, self.worker_is_new) = (number, true);
        self.worker_trace = WorkerTrace::default();
        self.stdout.completed = false;
    }
}
