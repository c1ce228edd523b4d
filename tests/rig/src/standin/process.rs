//! A child process as the runner's `ProcessInvoker` runs it. The Listener runs the Worker so, and the Worker each step.

use std::io::{self, BufRead, BufReader, Read};
use std::process::{ChildStdin, Command, Stdio};
use std::sync::mpsc::{self, Receiver, RecvTimeoutError, Sender};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use super::host::Host;
use crate::http::client::CANCEL_CHECK;
use crate::pod::shell_code;

const SOURCE: &str = "ProcessInvokerWrapper";
/// How long others may keep the process's output open after its exit.
const PIPE_WAIT: Duration = Duration::from_secs(5);

#[derive(Clone, Copy, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

enum Event {
    Line(Stream, String),
    Closed,
    Exited(i32, Instant),
}

pub struct Process {
    host: &'static Host,
    pub id: u32,
    pub stdin: Option<ChildStdin>,
    started: Instant,
    events: Receiver<Event>,
    open_streams: usize,
    exit: Option<(i32, Instant)>,
}

impl Process {
    /// Starts the command. `prepare` is given the process's id before the start is logged. The process is reaped as
    /// soon as it exits.
    pub fn start(host: &'static Host, command: &mut Command, prepare: impl FnOnce(u32)) -> io::Result<Self> {
        let started = Instant::now();
        let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let (id, stdin, (sender, events)) = (child.id(), child.stdin.take(), mpsc::channel());
        prepare(id);
        read_lines(child.stdout.take().expect("it is piped"), Stream::Stdout, sender.clone());
        read_lines(child.stderr.take().expect("it is piped"), Stream::Stderr, sender.clone());
        thread::spawn(move || sender.send(Event::Exited(child.wait().map_or(1, shell_code), Instant::now())));
        host.log.info(SOURCE, &format!("Process started with process id {id}, waiting for process exit."));
        Ok(Self { host, id, stdin, started, events, open_streams: 2, exit: None })
    }

    pub fn has_exited(&self) -> bool {
        self.exit.is_some()
    }

    pub fn signal(&self, signal: Signal) {
        if !self.has_exited() {
            let _ = kill(Pid::from_raw(self.id as i32), signal);
        }
    }

    /// Waits briefly for a line, which it passes to `on_line`. Returns the exit code once the process has exited, and
    /// its output has closed or has had its time.
    pub fn poll(&mut self, mut on_line: impl FnMut(Stream, &str)) -> Option<i32> {
        match self.events.recv_timeout(CANCEL_CHECK) {
            Ok(Event::Line(stream, line)) => on_line(stream, &line),
            Ok(Event::Closed) => self.open_streams -= 1,
            Ok(Event::Exited(code, at)) => self.exit = Some((code, at)),
            Err(RecvTimeoutError::Timeout | RecvTimeoutError::Disconnected) => {}
        }
        let (code, _) = self.exit.filter(|(_, at)| self.open_streams == 0 || at.elapsed() >= PIPE_WAIT)?;
        let elapsed = self.started.elapsed();
        let (seconds, ticks) = (elapsed.as_secs(), elapsed.subsec_nanos() / 100);
        let elapsed = format!("{:02}:{:02}:{:02}.{ticks:07}", seconds / 3600, seconds / 60 % 60, seconds % 60);
        let line = format!("Finished process {} with exit code {code}, and elapsed time {elapsed}.", self.id);
        self.host.log.info(SOURCE, &line);
        Some(code)
    }
}

/// Reads the stream's lines on another thread. As in .NET, a carriage return ends a line too, and so does the end of
/// the stream.
fn read_lines(pipe: impl Read + Send + 'static, stream: Stream, events: Sender<Event>) {
    thread::spawn(move || {
        for line in BufReader::new(pipe).split(b'\n').map_while(Result::ok) {
            for part in String::from_utf8_lossy(line.strip_suffix(b"\r").unwrap_or(&line)).split('\r') {
                let _ = events.send(Event::Line(stream, part.into()));
            }
        }
        let _ = events.send(Event::Closed);
    });
}
