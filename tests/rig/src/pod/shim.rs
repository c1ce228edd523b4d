//! The shim: the process that runs one container for a test.
//!
//! Its stdin is a socket that carries JSON lines. The test sends the configuration and then orders, and the shim sends
//! back pids and wait statuses. When the socket closes, however the test ended, the shim kills the container.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::process::{self, Command};

use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal, kill};
use nix::sys::signalfd::{SfdFlags, SignalFd};
use nix::unistd::{Pid, geteuid};
use serde_json::{Value, json};

use super::sandbox::Sandbox;
use crate::http::text;
use crate::processes;

/// The wait status of exit code 127.
const NOT_STARTED: i32 = 127 << 8;

/// Succeeds if a container can have its namespaces.
pub fn probe() -> io::Result<()> {
    let sandbox = Sandbox::enter(json!({
        "command": ["/bin/sh", "-c", ":"], "cwd": "/",
        "own_mounts": true, "own_pids": true, "switch_user": geteuid().is_root(),
    }))?;
    sandbox.main_command().status().map(drop)
}

pub fn run() -> io::Result<()> {
    let control = File::from(io::stdin().as_fd().try_clone_to_owned()?);
    let config = read_line(&control).ok_or(io::ErrorKind::UnexpectedEof)?;
    let sandbox = Sandbox::enter(config)?;
    let child_exits = SigSet::from(Signal::SIGCHLD);
    child_exits.thread_block()?;
    let child_exits = SignalFd::with_flags(&child_exits, SfdFlags::SFD_CLOEXEC)?;
    let main = spawn(&mut sandbox.main_command())?;
    let mut shim = Shim { control, sandbox, main, main_status: None, execs: HashMap::new() };
    shim.report(json!({"started": main}));
    let served = shim.serve(&child_exits);
    let left_stopped = shim.stopped_processes();
    shim.kill_everything();
    shim.report(json!({"status": shim.main_status, "left_stopped": left_stopped}));
    served
}

struct Shim {
    control: File,
    sandbox: Sandbox,
    main: i32,
    main_status: Option<i32>,
    /// The id of each running exec, by its pid.
    execs: HashMap<i32, Value>,
}

impl Shim {
    fn serve(&mut self, child_exits: &SignalFd) -> io::Result<()> {
        while self.main_status.is_none() {
            let watched = [child_exits.as_fd(), self.control.as_fd()];
            let mut watched = watched.map(|fd| PollFd::new(fd, PollFlags::POLLIN));
            match poll(&mut watched, PollTimeout::NONE) {
                Err(Errno::EINTR) => continue,
                other => other?,
            };
            if watched[0].any() == Some(true) {
                child_exits.read_signal()?;
                while self.reap(libc::WNOHANG) {}
            } else if let Some(order) = read_line(&self.control) {
                self.obey(&order)?;
            } else {
                break;
            }
        }
        Ok(())
    }

    fn obey(&mut self, order: &Value) -> io::Result<()> {
        if let Some(signal) = order["signal"].as_i64() {
            return Ok(kill(Pid::from_raw(self.main), Signal::try_from(signal as i32)?)?);
        }
        let mut stderr = File::create(text(&order["files"][1]))?;
        let mut command = self.sandbox.exec_command(&order["command"]);
        command.stdout(File::create(text(&order["files"][0]))?);
        match spawn(command.stderr(stderr.try_clone()?)) {
            Ok(pid) => drop(self.execs.insert(pid, order["exec"].clone())),
            Err(error) => {
                writeln!(stderr, "{error}")?;
                self.report(json!({"exec": order["exec"], "status": NOT_STARTED}));
            }
        }
        Ok(())
    }

    /// Calls `waitpid` once, records the status, and returns whether a child was reaped.
    fn reap(&mut self, options: i32) -> bool {
        let mut status = 0;
        // SAFETY: `status` outlives the call. nix's wrapper would lose a child that died of a
        // real-time signal.
        let pid = unsafe { libc::waitpid(-1, &mut status, options) };
        if pid == self.main {
            self.main_status = Some(status);
        } else if let Some(id) = self.execs.remove(&pid) {
            self.report(json!({"exec": id, "status": status}));
        }
        pid > 0
    }

    /// Returns the names of the container's processes that are in the stopped state. There are none if the command was
    /// PID 1, whose exit kills every other process.
    fn stopped_processes(&self) -> Vec<String> {
        let left = if self.sandbox.has_own_pids() { Vec::new() } else { processes::descendants(process::id() as i32) };
        left.into_iter().filter(|process| process.state == 'T').map(|process| process.name).collect()
    }

    /// Kills and reaps all of the container's processes. When a PID 1 dies, the kernel kills the rest of its namespace.
    /// Otherwise each death can give the shim, as subreaper, more children, so it repeats until there are none.
    fn kill_everything(&mut self) {
        if self.main_status.is_none() {
            let _ = kill(Pid::from_raw(self.main), Signal::SIGKILL);
        }
        loop {
            if !self.sandbox.has_own_pids() {
                for process in processes::descendants(process::id() as i32) {
                    process.signal(Signal::SIGKILL);
                }
            }
            if !self.reap(0) {
                break;
            }
            while self.reap(libc::WNOHANG) {}
        }
    }

    fn report(&self, report: Value) {
        let _ = (&self.control).write_all(format!("{report}\n").as_bytes());
    }
}

fn spawn(command: &mut Command) -> io::Result<i32> {
    let child = command
        .spawn()
        .map_err(|error| io::Error::other(format!("cannot run {}: {error}", command.get_program().display())))?;
    Ok(child.id() as i32)
}

/// Reads one JSON line. The read is unbuffered, so that `poll` sees every line that is still to be read.
fn read_line(mut control: &File) -> Option<Value> {
    let (mut line, mut byte) = (Vec::new(), [0]);
    while byte != *b"\n" {
        control.read_exact(&mut byte).ok()?;
        line.extend(byte);
    }
    serde_json::from_slice(&line).ok()
}
