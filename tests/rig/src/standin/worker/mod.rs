//! `Runner.Worker`: runs one job and reports it, whether or not its Listener still lives.

mod action;
mod commands;
mod context;
mod message;
mod process;
mod steps;
mod uploads;
mod workspace;
mod yaml;

use std::io::{self, BufRead};
use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, thread};

use super::exception::Exception;
use super::host::{Host, write_line};
use super::job::Assignment;
use super::{VERSION, signals};
use crate::http::client::CANCEL_CHECK;

/// The lines that the Listener can send after the job message, to cancel the job or to shut the Worker down.
pub const CANCEL: &str = "CancelRequest";
pub const SHUT_DOWN: &str = "RunnerShutdown";

/// How long the Worker's .NET runtime takes to start. Until then, signals have their default action.
pub const RUNTIME_STARTUP: Duration = Duration::from_millis(200);
/// How long the real Worker takes on an idle core from logging its job to running the first step.
const JOB_SETUP: Duration = Duration::from_millis(200);
/// The delay before the Worker acts on a line from the Listener. The real Worker acts 0.9 to 1.1 s after the Listener
/// is signalled.
const CHANNEL_LAG: Duration = Duration::from_secs(1);

/// The stop that the Worker has noticed, if any.
static STOP: Mutex<Option<Stop>> = Mutex::new(None);
/// Whether the Listener has sent a cancellation or a shutdown. If so, the Worker does not log that the job has
/// completed.
static HEARD_FROM_LISTENER: AtomicBool = AtomicBool::new(false);

#[derive(Clone, Copy, PartialEq)]
enum Stop {
    /// The server cancelled the job. Each step's condition still decides whether the step runs.
    Cancel,
    /// Every remaining step is skipped, and the job fails.
    Shutdown,
}

/// Runs the Worker, and returns its exit code.
pub fn run() -> i32 {
    thread::sleep(RUNTIME_STARTUP);
    signals::while_working();
    let opened = Host::open("Worker").inspect(|host| host.log.info("Worker", &format!("Version: {VERSION}")));
    // The real Worker starts so slowly that it has been sent its job before it can crash for want of a log. So the
    // stand-in reads the job first.
    let mut line = String::new();
    let _ = io::stdin().read_line(&mut line);
    let host = opened.unwrap_or_else(|exception| exception.crash());
    let Ok(message) = serde_json::from_str(&line) else {
        return 1;
    };
    let job = &*Box::leak(Box::new(Assignment::new(host, message)));
    host.perf(&format!("WorkerJobMessageReceived_{}", job.request_id()));
    host.log.set_secrets(job.secrets());
    host.log.info("Worker", &format!("Job message:\n {}", message::as_logged(&job.message)));
    host.log.info("Worker", "Listening for cancel message from the channel.");
    watch_for_stop(host);
    if host.script.starts_slowly() {
        thread::sleep(JOB_SETUP);
    }

    let (result, steps) = steps::run(job);
    load_telemetry(host);
    let reported = job.report(result, &steps);
    if !HEARD_FROM_LISTENER.load(SeqCst) {
        host.log.info("Worker", "Job completed.");
    }
    reported.map(|result| result as i32).unwrap_or_else(|exception| {
        write_line(io::stdout(), &exception.to_string());
        host.log.exception("Worker", &exception);
        1
    })
}

/// Reads and deletes the file in which a self-update leaves its telemetry. The open blocks while another process has a
/// write lease on the file.
fn load_telemetry(host: &Host) {
    let path = host.root.join("_diag/.telemetry");
    if path.is_file()
        && let Err(error) = fs::read(&path).and_then(|_| fs::remove_file(&path))
    {
        host.log.error("JobRunner", "Error when trying to load telemetry from telemetry file");
        host.log.exception("JobRunner", &Exception::of_file(&error, &path));
    }
}

fn stop() -> Option<Stop> {
    *STOP.lock().expect("no panic under the lock")
}

fn watch_for_stop(host: &'static Host) {
    // The stop is set and logged under one lock, so a step that ends after the log entry never counts as succeeded.
    let notice = move |stop| {
        let mut noticed = STOP.lock().expect("no panic under the lock");
        if noticed.is_none() && *noticed.insert(stop) == Stop::Shutdown {
            host.log.info("HostContext", "Runner will be shutdown for UserCancelled");
        }
    };
    thread::spawn(move || {
        if let Some(Ok(line)) = io::stdin().lock().lines().next() {
            thread::sleep(CHANNEL_LAG);
            HEARD_FROM_LISTENER.store(true, SeqCst);
            host.log.info("Worker", "Cancellation/Shutdown message received.");
            notice(if line == SHUT_DOWN { Stop::Shutdown } else { Stop::Cancel });
        }
    });
    thread::spawn(move || {
        while !signals::shutting_down() {
            thread::sleep(CANCEL_CHECK);
        }
        notice(Stop::Shutdown);
    });
}
