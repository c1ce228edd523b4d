//! A test's handle on one container. It controls the container through a socket to the container's shim process.

use std::ffi::OsStr;
use std::io::{self, BufRead, BufReader, Write};
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::Arc;
use std::time::{Duration, Instant};
use std::{fs, thread};

use nix::sys::signal::Signal;
use serde_json::{Value, json};

use super::output::{Captured, Stream};
use super::shell_code;
use super::spec::{Spec, words};
use crate::binaries::InTurn;
use crate::http::{items, text};
use crate::watched::{Watched, end_of_patience};
use crate::{Process, Timeline, processes};

const KILLED: i32 = 137;

/// How a container ended.
#[derive(Clone, Debug)]
pub struct Exit {
    /// The exit code as Kubernetes shows it, which is 128 plus the signal's number if a signal killed the command.
    pub code: i32,
    pub status: ExitStatus,
    /// Whether the grace period ran out, so that the kubelet sent SIGKILL.
    pub killed_by_kubelet: bool,
    /// The preStop hook's exit code, if the hook ran. It is 137 if the container's exit killed the hook.
    pub hook: Option<i32>,
    /// The names of the processes that were in the stopped state when the command exited. The list is empty unless the
    /// pod shares its process namespace.
    pub left_stopped: Vec<String>,
    pub started_at: Instant,
    /// When the kubelet sent SIGTERM, if it did.
    pub sigterm_at: Option<Instant>,
    pub exited_at: Instant,
}

impl Exit {
    /// Whether the kubelet would record a FailedPreStopHook event.
    pub fn failed_pre_stop_hook(&self) -> bool {
        self.hook.is_some_and(|code| code != 0)
    }
}

#[derive(Clone)]
pub struct Container(Arc<Inner>);

struct Inner {
    spec: Spec,
    control: UnixStream,
    shim_pid: i32,
    exec_dir: PathBuf,
    timeline: Timeline,
    started_at: Instant,
    state: Watched<State>,
}

#[derive(Default)]
struct State {
    pid: Option<i32>,
    output: [Captured; 2],
    /// The exit code of each exec, indexed by its id, or `None` while the exec runs.
    execs: Vec<Option<i32>>,
    hook: Option<usize>,
    sigterm_at: Option<Instant>,
    killed_by_kubelet: bool,
    exit: Option<Exit>,
    shim_gone: bool,
}

impl State {
    fn has_ended(&self) -> bool {
        self.exit.is_some() || self.shim_gone
    }

    fn is_drained(&self) -> bool {
        self.output.iter().all(|stream| stream.closed || stream.stalled)
    }
}

impl Container {
    pub fn name(&self) -> &str {
        &self.0.spec.name
    }

    pub fn spec(&self) -> &Spec {
        &self.0.spec
    }

    /// Returns the pid of the main process in the test's PID namespace.
    pub fn pid(&self) -> i32 {
        self.0.state.lock().pid.expect("the container has started")
    }

    /// Sends a signal to the main process. A PID 1 receives only SIGKILL, SIGSTOP and the signals that it handles.
    pub fn signal(&self, signal: Signal) {
        self.note(format!("gets {signal}"));
        self.send(&json!({"signal": signal as i32}));
    }

    pub fn is_running(&self) -> bool {
        !self.0.state.lock().has_ended()
    }

    /// Waits for the exit, and for the last of any output that is not stalled.
    #[track_caller]
    pub fn wait(&self) -> Exit {
        self.wait_for("to exit", |state| state.exit.is_some() && state.is_drained());
        self.0.state.lock().exit.clone().expect("just waited for")
    }

    /// Waits until the container exits or the deadline passes, and returns whether it has exited. Tests use this to
    /// show that a container keeps running.
    pub fn exits_by(&self, deadline: Instant) -> bool {
        self.0.state.wait_until(deadline, State::has_ended)
    }

    pub fn stdout(&self) -> Vec<u8> {
        self.0.state.lock().output[0].bytes.clone()
    }

    pub fn stderr(&self) -> Vec<u8> {
        self.0.state.lock().output[1].bytes.clone()
    }

    /// Returns all of stdout, followed by all of stderr.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&[self.stdout(), self.stderr()].concat()).into()
    }

    /// Waits for the text on stdout or stderr.
    #[track_caller]
    pub fn wait_for_log(&self, text: &str) {
        self.wait_for_log_times(text, 1);
    }

    /// Waits for the text, and returns the word that follows it.
    #[track_caller]
    pub fn word_after(&self, text: &str) -> String {
        self.wait_for_log(text);
        let log = self.log();
        log.split_once(text).and_then(|(_, rest)| rest.split_whitespace().next()).expect("a word follows").into()
    }

    #[track_caller]
    pub fn wait_for_log_times(&self, text: &str, times: usize) {
        let (mut searched, mut found) = ([0; 2], 0);
        self.0.state.wait_until(end_of_patience(), |state| {
            for (stream, from) in state.output.iter().zip(&mut searched) {
                let windows = stream.bytes[*from..].windows(text.len());
                *from += windows.len();
                found += windows.filter(|window| *window == text.as_bytes()).count();
            }
            found >= times || state.output.iter().all(|stream| stream.closed)
        });
        if found < times {
            let what = format!("{} to print {text:?} {times} time(s)", self.name());
            self.0.timeline.give_up(&what);
        }
    }

    pub fn resume_output(&self) {
        self.note("has its output read again");
        self.0.state.update(|state| state.output.iter_mut().for_each(|s| s.stalled = false));
    }

    /// Lists the container's processes, including hooks and zombies.
    pub fn processes(&self) -> Vec<Process> {
        if self.is_running() { processes::descendants(self.0.shim_pid) } else { Vec::new() }
    }

    /// Waits for a live process with this name, and returns the outermost if there are several.
    #[track_caller]
    pub fn process(&self, name: &str) -> Process {
        let mut found = None;
        self.wait_for_processes(&format!("a process named {name}"), |all| {
            found = all.iter().find(|p| p.name == name && p.state != 'Z').cloned();
            found.is_some()
        });
        found.expect("just waited for")
    }

    /// Waits until `holds` is true of the container's processes. It polls, since the kernel has no event for this.
    #[track_caller]
    pub fn wait_for_processes(&self, what: &str, mut holds: impl FnMut(&[Process]) -> bool) {
        let deadline = end_of_patience();
        let mut ended = false;
        while !holds(&self.processes()) {
            if ended || Instant::now() > deadline {
                self.0.timeline.give_up(&format!("{what} in {}", self.name()));
            }
            ended = self.exits_by(Instant::now() + Duration::from_millis(10));
        }
    }

    /// Runs a command and waits for it. As with `kubectl exec`, the command gets the container's environment, user and
    /// working directory.
    #[track_caller]
    pub fn exec(&self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> ExecResult {
        self.start_exec(command).wait()
    }

    pub fn start_exec(&self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Exec {
        let command = words(command);
        self.note(format!("runs `{}`", command.join(" ")));
        self.launch_exec(&command, false)
    }

    fn launch_exec(&self, command: &[String], is_hook: bool) -> Exec {
        let id = self.0.state.update(|state| {
            let id = state.execs.len();
            state.execs.push(None);
            state.hook = is_hook.then_some(id).or(state.hook);
            id
        });
        let files = self.exec_files(id);
        self.send(&json!({"exec": id, "command": command, "files": files}));
        let container = self.clone();
        Exec { container, id }
    }

    fn exec_files(&self, id: usize) -> [PathBuf; 2] {
        ["out", "err"].map(|kind| self.0.exec_dir.join(format!("{}-{id}.{kind}", self.0.shim_pid)))
    }

    fn exec_output(&self, id: usize) -> [String; 2] {
        let read = |path| String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into();
        self.exec_files(id).map(read)
    }

    fn note(&self, text: impl std::fmt::Display) {
        self.0.timeline.note("kubelet", format!("{} {text}", self.name()));
    }

    /// Sends an order to the shim. A write error is ignored, since it means that the shim has gone.
    fn send(&self, order: &Value) {
        let _ = (&self.0.control).write_all(format!("{order}\n").as_bytes());
    }

    #[track_caller]
    fn wait_for(&self, what: &str, holds: impl Fn(&State) -> bool) {
        let settled = |state: &State| holds(state) || (state.shim_gone && state.is_drained());
        self.0.state.wait_until(end_of_patience(), settled);
        if !holds(&self.0.state.lock()) {
            self.0.timeline.give_up(&format!("{} {what}", self.name()));
        }
    }
}

/// The operations that the pod and the kubelet use.
impl Container {
    pub(super) fn start(
        spec: Spec,
        config: &Value,
        volume: &Path,
        owner: Option<u32>,
        timeline: &Timeline,
    ) -> io::Result<Self> {
        let (control, far_end) = UnixStream::pair()?;
        let (stdout, stdout_writer) = Stream::open(owner, spec.stalled[0])?;
        let (stderr, stderr_writer) = Stream::open(owner, spec.stalled[1])?;
        let shim = Command::new(crate::binaries::rig())
            .arg("shim")
            .env_clear()
            .stdin(OwnedFd::from(far_end))
            .stdout(stdout_writer)
            .stderr(stderr_writer)
            // A process group of its own keeps Ctrl-C from the shim, which must survive to clean up after the test.
            .process_group(0)
            .spawn_in_turn()?;

        let output = spec.stalled.map(|stalled| Captured { stalled, ..Captured::default() });
        let container = Self(Arc::new(Inner {
            spec,
            control,
            shim_pid: shim.id() as i32,
            exec_dir: volume.join(".exec"),
            timeline: timeline.clone(),
            started_at: Instant::now(),
            state: Watched::new(State { output, ..State::default() }),
        }));
        container.note("starts");
        container.send(config);
        for (index, stream) in [stdout, stderr].into_iter().enumerate() {
            let container = container.clone();
            thread::spawn(move || container.capture(index, stream));
        }
        let follower = container.clone();
        thread::spawn(move || follower.follow(shim));
        Ok(container)
    }

    #[track_caller]
    pub(super) fn wait_until_started(&self) {
        self.wait_for("to start", |state| state.pid.is_some());
    }

    pub(super) fn run_hook(&self, deadline: Instant) {
        if let Some(command) = self.spec().pre_stop.as_ref().filter(|_| self.is_running()) {
            self.note("runs its preStop hook");
            let id = self.launch_exec(command, true).id;
            let done = |state: &State| state.execs[id].is_some() || state.has_ended();
            self.0.state.wait_until(deadline, done);
        }
    }

    pub(super) fn terminate(&self) {
        if self.is_running() {
            self.0.state.lock().sigterm_at = Some(Instant::now());
            self.signal(self.spec().stop_signal.unwrap_or(Signal::SIGTERM));
        }
    }

    pub(super) fn kill(&self) {
        self.0.state.lock().killed_by_kubelet = true;
        self.signal(Signal::SIGKILL);
    }

    /// Closes the shim's input, which makes the shim kill every process of the container, and waits for the shim's
    /// exit.
    pub(super) fn destroy(&self) {
        let _ = self.0.control.shutdown(Shutdown::Write);
        self.0.state.wait_until(end_of_patience(), |state| state.shim_gone);
        self.0.state.update(|state| state.output.iter_mut().for_each(|s| s.stalled = false));
    }

    fn capture(&self, index: usize, stream: Stream) {
        let state = &self.0.state;
        let source = format!("{}.{}", self.name(), ["out", "err"][index]);
        state.wait(|state| !state.output[index].stalled);
        stream.pump(&self.0.timeline, &source, |bytes| {
            state.update(|state| state.output[index].bytes.extend(bytes));
        });
        state.update(|state| state.output[index].closed = true);
    }

    /// Records the shim's reports until the shim exits.
    fn follow(&self, mut shim: Child) {
        for line in BufReader::new(&self.0.control).lines().map_while(Result::ok) {
            let report: Value = serde_json::from_str(&line).unwrap_or_default();
            let status = ExitStatus::from_raw(report["status"].as_i64().unwrap_or_default() as i32);
            match (report["started"].as_i64(), report["exec"].as_u64()) {
                (Some(pid), _) => self.0.state.update(|state| state.pid = Some(pid as i32)),
                (_, Some(id)) => self.record_exec(id as usize, shell_code(status)),
                _ => self.record_exit(status, items(&report["left_stopped"])),
            }
        }
        let _ = shim.wait();
        self.0.state.update(|state| state.shim_gone = true);
    }

    fn record_exec(&self, id: usize, code: i32) {
        let is_hook = self.0.state.lock().hook == Some(id);
        let what = if is_hook { "preStop hook" } else { "exec" };
        for line in self.exec_output(id).concat().lines().take(50) {
            self.0.timeline.note(&format!("{}.exec", self.name()), line);
        }
        self.note(format!("sees its {what} exit {code}"));
        self.0.state.update(|state| state.execs[id] = Some(code));
    }

    fn record_exit(&self, status: ExitStatus, left_stopped: &[Value]) {
        let exited_at = Instant::now();
        self.note(format!("exits {}", shell_code(status)));
        self.0.state.update(|state| {
            state.exit = Some(Exit {
                code: shell_code(status),
                status,
                killed_by_kubelet: state.killed_by_kubelet,
                hook: state.hook.and_then(|id| state.execs[id]),
                left_stopped: left_stopped.iter().map(|name| text(name).into()).collect(),
                started_at: self.0.started_at,
                sigterm_at: state.sigterm_at,
                exited_at,
            });
        });
    }
}

/// A command started in a running container. It dies with the container.
pub struct Exec {
    container: Container,
    id: usize,
}

#[derive(Clone, Debug)]
pub struct ExecResult {
    /// The exit code, which is 137 if the container ended first, and 127 if the command could not be started.
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Exec {
    pub fn is_running(&self) -> bool {
        self.code(&self.container.0.state.lock()).is_none()
    }

    #[track_caller]
    pub fn wait(&self) -> ExecResult {
        let container = &self.container;
        container.wait_for("to finish an exec", |state| self.code(state).is_some());
        let [stdout, stderr] = container.exec_output(self.id);
        ExecResult { code: self.code(&container.0.state.lock()).unwrap_or(KILLED), stdout, stderr }
    }

    fn code(&self, state: &State) -> Option<i32> {
        state.execs[self.id].or(state.has_ended().then_some(KILLED))
    }
}
