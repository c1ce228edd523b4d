//! The Listener's side of one job: the lease, the Worker, and the last word on stdout.

use std::io::{self, BufRead, BufReader};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use serde_json::{Value, json};

use super::host::{Host, is_enabled, write_line};
use super::signals::shutting_down;
use super::worker::{self, Assignment, Conclusion};
use crate::http::client::{CANCEL_CHECK, Cancel, NEVER};

/// The real one polls again 3 to 45 ms after its `completed` line.
const BEFORE_NEXT_POLL: Duration = Duration::from_millis(35);

pub struct Dispatch {
    thread: JoinHandle<()>,
    cancelled: Arc<AtomicBool>,
}

impl Dispatch {
    pub fn start(host: &'static Host, message: Value) -> Self {
        let job = Assignment { host, message };
        let id = job.id();
        host.trace("JobDispatcher", &format!("Job request 0 for plan {id} job {id} received."));
        let set_state = move |state: &str| {
            let line = format!("Received job status event. JobState: {state}");
            host.trace("BrokerMessageListener", &line);
        };
        let cancelled = Arc::new(AtomicBool::new(false));
        let flag = cancelled.clone();
        let thread = thread::spawn(move || {
            set_state("Busy");
            host.announce(&format!("Running job: {}", job.name()));
            // Every failure here strands the job, with no `completed` line.
            match supervise(&job, &|| flag.load(SeqCst)) {
                Ok(result) => {
                    host.trace(
                        "JobDispatcher",
                        &format!("finish job request for job {} with result: {result:?}", job.id()),
                    );
                    host.announce(&format!("Job {} completed with result: {result:?}", job.name()));
                }
                Err(error) => host.trace("JobDispatcher", &error.to_string()),
            }
            thread::sleep(BEFORE_NEXT_POLL);
            set_state("Online");
        });
        Self { thread, cancelled }
    }

    pub fn is_running(&self) -> bool {
        !self.thread.is_finished()
    }

    pub fn cancel(&self) {
        self.cancelled.store(true, SeqCst);
    }

    /// Has no time limit.
    pub fn cancel_and_wait(self) {
        self.cancel();
        let _ = self.thread.join();
    }
}

fn supervise(job: &Assignment, cancelled: Cancel) -> io::Result<Conclusion> {
    let (host, id) = (job.host, job.id());
    job.call("renewjob", json!({}), cancelled).map_err(io::Error::other)?;
    host.perf("JobRequestRenewed_0");
    host.perf("StartingWorkerProcess");
    let (mut worker, output) = start_worker(host)?;
    let channel = worker.stdin.take().expect("a piped stdin");
    host.perf(&format!("RunnerSendingJobToWorker_{id}"));
    // A Worker that dies before it has been sent its job is not reported for.
    thread::sleep(worker::NEWBORN);
    if worker.try_wait()?.is_some() {
        return Err(io::Error::other("Broken pipe"));
    }
    write_line(&channel, &job.message.to_string());
    host.perf("SentJobToWorker_0");

    let status = loop {
        if let Some(status) = worker.try_wait()? {
            break status;
        }
        if cancelled() {
            let line = format!("Send job cancellation message to worker for job {id}.");
            host.trace("JobDispatcher", &line);
            write_line(&channel, if shutting_down() { worker::SHUT_DOWN } else { worker::CANCEL });
            // From here on, a Worker that dies without reporting is not reported for.
            worker.wait()?;
            return Ok(Conclusion::Canceled);
        }
        thread::sleep(CANCEL_CHECK);
    };
    host.trace("JobDispatcher", &format!("Worker finished for job {id}. {status}"));
    Ok(Conclusion::from_exit_code(status.code()).unwrap_or_else(|| {
        let crash = Some(output.join().unwrap_or_default()).filter(|text| !text.is_empty());
        let annotations = worker::error_annotations(crash.as_slice());
        let _ = job.call("completejob", json!({"conclusion": "failed", "annotations": annotations}), NEVER);
        Conclusion::Failed
    }))
}

/// Also returns what the Worker printed besides its log, once that has ended.
/// The arguments name the descriptors of the channel.
fn start_worker(host: &Host) -> io::Result<(Child, JoinHandle<String>)> {
    let (output, writer) = io::pipe()?;
    let worker = Command::new(host.root.join("bin/Runner.Worker"))
        .args(["spawnclient", "0", "1"])
        .current_dir(host.root.join("bin"))
        .stdin(Stdio::piped())
        .stdout(writer.try_clone()?)
        .stderr(writer)
        .spawn()?;
    let output = thread::spawn(move || {
        let lines = BufReader::new(output).lines().map_while(Result::ok).inspect(|line| {
            if is_enabled("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT") {
                write_line(io::stdout(), line);
            }
        });
        lines.filter(|line| !line.is_empty() && !line.starts_with("[WORKER")).collect::<Vec<_>>().join("\n")
    });
    Ok((worker, output))
}
