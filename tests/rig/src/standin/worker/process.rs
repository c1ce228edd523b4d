//! Runs one step's process, and cancels it with the Worker's slow sequence of signals.

use std::fs;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use crate::http::client::Cancel;
use crate::setting;
use crate::standin::host::Host;
use crate::standin::process::Process;

const SOURCE: &str = "ProcessInvokerWrapper";

/// The signals that cancel a step, and how long the Worker waits after each. They go only to the step's shell.
const ESCALATION: [(Signal, Duration); 3] = [
    (Signal::SIGINT, Duration::from_millis(7500)),
    (Signal::SIGTERM, Duration::from_millis(2500)),
    (Signal::SIGKILL, Duration::ZERO),
];
const DEFAULT_OOM_SCORE_ADJ: i32 = 500;

pub enum Ending {
    Exited(i32),
    Cancelled,
}

/// Runs the command, and passes each line of its output to `on_line`. `cancelled` is not called again once it has
/// returned true.
pub fn run(host: &'static Host, command: &mut Command, cancelled: Cancel, mut on_line: impl FnMut(&str)) -> Ending {
    let arguments: Vec<_> = command.get_args().map(|argument| argument.to_string_lossy()).collect();
    host.log.info(SOURCE, "Starting process:");
    host.log.info(SOURCE, &format!("  File name: '{}'", command.get_program().display()));
    host.log.info(SOURCE, &format!("  Arguments: '{}'", arguments.join(" ")));
    let mut shell = match Process::start(host, command.stdin(Stdio::null()), |id| rank_for_oom_killer(host, id)) {
        Ok(shell) => shell,
        Err(error) => {
            on_line(&error.to_string());
            return Ending::Exited(127);
        }
    };
    // Set once the step is cancelled.
    let mut next_signal_at = None;
    let mut signals = ESCALATION.into_iter();
    loop {
        let code = shell.poll(|_, line| on_line(line));
        next_signal_at = next_signal_at.or_else(|| cancelled().then(Instant::now));
        match (code, next_signal_at) {
            (Some(code), None) => return Ending::Exited(code),
            (Some(_), Some(_)) => return Ending::Cancelled,
            (None, Some(at)) if at <= Instant::now() => {
                if let Some((signal, patience)) = signals.next() {
                    shell.signal(signal);
                    next_signal_at = Some(Instant::now() + patience);
                }
            }
            (None, _) => {}
        }
    }
}

/// Writes the step's `oom_score_adj`. The step is already running, so a child that it starts at once keeps the
/// Worker's value.
fn rank_for_oom_killer(host: &Host, id: u32) {
    let wanted = setting("PIPELINE_JOB_OOMSCOREADJ").and_then(|value| value.trim().parse().ok());
    let value = wanted.filter(|value| (-1000..=1000).contains(value)).unwrap_or(DEFAULT_OOM_SCORE_ADJ);
    let line = match fs::write(format!("/proc/{id}/oom_score_adj"), value.to_string()) {
        Ok(()) => format!("Updated oom_score_adj to {value} for PID: {id}."),
        Err(_) => format!("Failed to update oom_score_adj for PID: {id}."),
    };
    host.log.info(SOURCE, &line);
}
