//! Runs one step's process, and cancels it with the Worker's slow sequence of signals.

use std::io::{BufRead, BufReader, Read};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::http::client::{CANCEL_CHECK, Cancel};
use crate::pod::shell_code;
use crate::standin::host::Host;
use crate::watched::Watched;

const SOURCE: &str = "ProcessInvokerWrapper";

/// The signals that cancel a step, and how long the Worker waits after each. They go only to the step's shell.
const ESCALATION: [(Signal, Duration); 3] = [
    (Signal::SIGINT, Duration::from_millis(7500)),
    (Signal::SIGTERM, Duration::from_millis(2500)),
    (Signal::SIGKILL, Duration::ZERO),
];
/// How long the shell's descendants may keep its output open.
const PIPE_WAIT: Duration = Duration::from_secs(5);

pub enum Ending {
    Exited(i32),
    Cancelled,
}

#[derive(Default)]
struct Output {
    /// Whole lines of both streams.
    text: String,
    closed_streams: usize,
}

/// Runs the command, and returns how it ended and what it printed. `cancelled` is not called again once it has returned
/// true.
pub fn run(host: &Host, command: &mut Command, cancelled: Cancel) -> (Ending, String) {
    let arguments: Vec<_> = command.get_args().map(|argument| argument.to_string_lossy()).collect();
    host.log.info(SOURCE, "Starting process:");
    host.log.info(SOURCE, &format!("  File name: '{}'", command.get_program().display()));
    host.log.info(SOURCE, &format!("  Arguments: '{}'", arguments.join(" ")));
    let started = Instant::now();
    let mut shell = match command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn() {
        Ok(shell) => shell,
        Err(error) => return (Ending::Exited(127), error.to_string()),
    };
    host.log_start(shell.id());
    let output = Arc::new(Watched::<Output>::default());
    collect(shell.stdout.take().expect("it is piped"), output.clone());
    collect(shell.stderr.take().expect("it is piped"), output.clone());
    let was_cancelled = loop {
        match (has_exited(&mut shell), cancelled()) {
            (false, false) => thread::sleep(CANCEL_CHECK),
            (_, cancelled) => break cancelled,
        }
    };
    if was_cancelled {
        escalate(&mut shell);
    }
    let code = shell.wait().map_or(1, shell_code);
    output.wait_until(Instant::now() + PIPE_WAIT, |output| output.closed_streams == 2);
    host.log_exit(shell.id(), code, started);
    let printed = output.lock().text.clone();
    let ending = if was_cancelled { Ending::Cancelled } else { Ending::Exited(code) };
    (ending, printed)
}

fn escalate(shell: &mut Child) {
    for (signal, patience) in ESCALATION {
        if has_exited(shell) {
            return;
        }
        let _ = kill(Pid::from_raw(shell.id() as i32), signal);
        let end = Instant::now() + patience;
        while Instant::now() < end && !has_exited(shell) {
            thread::sleep(CANCEL_CHECK);
        }
    }
}

fn has_exited(shell: &mut Child) -> bool {
    !matches!(shell.try_wait(), Ok(None))
}

/// Appends the stream's lines to `output`, on another thread. As in .NET, a carriage return ends a line too, and so
/// does the end of the stream.
fn collect(stream: impl Read + Send + 'static, output: Arc<Watched<Output>>) {
    thread::spawn(move || {
        for line in BufReader::new(stream).split(b'\n').map_while(Result::ok) {
            let line = String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line));
            output.lock().text += &format!("{}\n", line.replace('\r', "\n"));
        }
        output.update(|output| output.closed_streams += 1);
    });
}
