//! The Listener's side of one job: it starts the Worker, reports for a Worker that dies, and prints the job's
//! `completed` line.

use std::io::{self, Write};
use std::process::{Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use super::lease;
use super::pool::Pool;
use crate::http::client::NEVER;
use crate::standin::exception::Exception;
use crate::standin::host::{Host, is_enabled, pause, write_line};
use crate::standin::job::{Assignment, Conclusion};
use crate::standin::process::{Process, Stream};
use crate::standin::signals::shutting_down;
use crate::standin::worker;

pub const SOURCE: &str = "JobDispatcher";

/// The real Listener polls again 3 to 45 ms after its `completed` line.
const BEFORE_NEXT_POLL: Duration = Duration::from_millis(35);
/// The longest wait for a job's first renewal. The real Listener deletes a job's message so slowly that a prompt first
/// renewal succeeds before the Listener checks for a signal.
const DELETING_A_MESSAGE: Duration = Duration::from_millis(200);

pub struct Dispatch {
    thread: JoinHandle<Result<(), Exception>>,
    state: Arc<State>,
}

struct State {
    job: Assignment,
    cancelled: AtomicBool,
    renewed: AtomicBool,
    lease_lost: AtomicBool,
    /// Set when the Worker is about to start. From then on, a cancellation is passed to the Worker.
    starting_worker: AtomicBool,
    over: AtomicBool,
    /// Set when the Listener is shutting down, after which it no longer logs the job's status.
    winding_up: AtomicBool,
}

impl Dispatch {
    /// Starts to run the job on another thread. `status_source` is the log source of the entries about the job's
    /// status.
    pub fn start(job: Assignment, pool: Pool, status_source: &'static str) -> Self {
        let (host, plan) = (job.host, job.plan_id());
        host.log.info(SOURCE, &format!("Job request {} for plan {plan} job {} received.", job.request_id(), job.id()));
        let set_status =
            move |status| host.log.info(status_source, &format!("Received job status event. JobState: {status}"));
        set_status("Busy");
        host.print_with_time(&format!("Running job: {}", job.name()));

        let [cancelled, renewed, lease_lost, starting_worker, over, winding_up] = Default::default();
        let state = Arc::new(State { job, cancelled, renewed, lease_lost, starting_worker, over, winding_up });
        let shared = state.clone();
        let thread = thread::spawn(move || {
            let state = &*shared;
            thread::scope(|scope| {
                scope.spawn(|| {
                    lease::keep(&state.job, &pool, &state.renewed, &|| state.over.load(SeqCst));
                    state.lease_lost.store(true, SeqCst);
                });
                let result = state.run();
                state.over.store(true, SeqCst);
                thread::sleep(BEFORE_NEXT_POLL);
                if !state.winding_up.load(SeqCst) {
                    set_status("Online");
                }
                result
            })
        });
        Self { thread, state }
    }

    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }

    pub fn wait_for_first_renewal(&self) {
        pause(DELETING_A_MESSAGE, &|| self.state.starting_worker.load(SeqCst) || !self.is_running());
    }

    pub fn cancel(&self) {
        self.state.cancelled.store(true, SeqCst);
    }

    /// Cancels the job, and waits for its end with no time limit.
    pub fn shut_down(self) {
        self.state.winding_up.store(true, SeqCst);
        let job = &self.state.job;
        let line = format!("Ensure WorkerDispatcher for job {} run to finish, cancel any running job.", job.id());
        job.host.log.info(SOURCE, &line);
        self.cancel();
        if let Err(exception) = self.thread.join().expect("the dispatch does not panic") {
            job.host
                .log
                .error(SOURCE, &format!("Worker Dispatch failed with an exception for job request {}.", job.id()));
            job.host.log.exception(SOURCE, &exception);
        }
    }
}

impl State {
    /// Waits for the first renewal, and then runs the job in a Worker. A return before the Worker has been sent the job
    /// leaves the job stranded, with no `completed` line.
    fn run(&self) -> Result<(), Exception> {
        let (host, id, number) = (self.job.host, self.job.id(), self.job.request_id());
        while !self.renewed.load(SeqCst) && self.interruption().is_none() {
            thread::sleep(Duration::from_millis(1));
        }
        match self.interruption() {
            Some(Conclusion::Abandoned) => {
                let line = format!(
                    "Unable to renew job request for job {id} for the first time, stop dispatching job to worker."
                );
                host.log.info(SOURCE, &line);
                return Ok(());
            }
            Some(_) => return Ok(()),
            None => self.starting_worker.store(true, SeqCst),
        }
        host.perf(&format!("JobRequestRenewed_{number}"));
        host.perf("StartingWorkerProcess");
        let mut worker = Worker::start(host).map_err(|error| Exception::plain(error.to_string()))?;
        host.log.info(SOURCE, &format!("Send job request message to worker for job {id}."));
        host.perf(&format!("RunnerSendingJobToWorker_{id}"));
        pause(worker::RUNTIME_STARTUP, NEVER);
        if worker.send(&self.job.message.to_string()).is_err() {
            worker.wait();
            let socket = Exception::new("System.Net.Sockets.SocketException (32)", "Broken pipe");
            return Err(Exception::new("System.IO.IOException", "Broken pipe").caused_by(socket));
        }
        host.perf(&format!("SentJobToWorker_{number}"));

        loop {
            if let Some(code) = worker.poll() {
                self.handle_worker_exit(code, &worker.output.join("\n"));
                return Ok(());
            }
            if let Some(result) = self.interruption() {
                host.log.info(SOURCE, &format!("Send job cancellation message to worker for job {id}."));
                let _ = worker.send(if shutting_down() { worker::SHUT_DOWN } else { worker::CANCEL });
                // From here on, the Listener does not report for a Worker that dies without reporting.
                worker.wait();
                self.finish(result);
                return Ok(());
            }
        }
    }

    fn interruption(&self) -> Option<Conclusion> {
        let abandoned = self.lease_lost.load(SeqCst).then_some(Conclusion::Abandoned);
        abandoned.or(self.cancelled.load(SeqCst).then_some(Conclusion::Canceled))
    }

    /// Finishes the job according to the Worker's exit code, and reports for a Worker that crashed.
    fn handle_worker_exit(&self, code: i32, output: &str) {
        let log = &self.job.host.log;
        log.info(SOURCE, &format!("Worker finished for job {}. Code: {code}", self.job.id()));
        if let Some(result) = Conclusion::from_exit_code(code) {
            return self.finish(result);
        }
        let line = format!(
            "Return code {code} indicate worker encounter an unhandled exception or app crash, attach worker \
             stdout/stderr to JobRequest result."
        );
        log.info(SOURCE, &line);
        self.job.report_crash(output);
        self.finish(Conclusion::Failed);
        if !output.is_empty() {
            log.error(SOURCE, "Unhandled exception happened in worker:");
            log.error(SOURCE, output);
        }
    }

    fn finish(&self, result: Conclusion) {
        let job = &self.job;
        job.host.log.info(SOURCE, &format!("finish job request for job {} with result: {result:?}", job.id()));
        job.host.print_with_time(&format!("Job {} completed with result: {result:?}", job.name()));
    }
}

struct Worker {
    process: Process,
    /// What the Worker has printed, apart from empty lines and its log entries.
    output: Vec<String>,
}

impl Worker {
    /// Starts the Worker. Its arguments name the file descriptors of the channel to the Listener.
    fn start(host: &'static Host) -> io::Result<Self> {
        let mut command = Command::new(host.root.join("bin/Runner.Worker"));
        command.args(["spawnclient", "0", "1"]).current_dir(host.root.join("bin")).stdin(Stdio::piped());
        Ok(Self { process: Process::start(host, &mut command, drop)?, output: Vec::new() })
    }

    fn send(&mut self, line: &str) -> io::Result<()> {
        self.process.stdin.as_mut().expect("a piped stdin").write_all(format!("{line}\n").as_bytes())
    }

    /// Waits briefly, and returns the Worker's exit code if it has ended.
    fn poll(&mut self) -> Option<i32> {
        self.process.poll(|stream, line| {
            let is_stdout = stream == Stream::Stdout;
            if line.is_empty() {
                return;
            } else if is_stdout && is_enabled("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT") {
                write_line(io::stdout(), line);
            }
            if !(is_stdout && line.starts_with("[WORKER")) {
                self.output.push(line.into());
            }
        })
    }

    fn wait(&mut self) {
        while self.poll().is_none() {}
    }
}
