//! Starting children and reaping every process that ends below us.
//!
//! One `waitpid(-1)` collects all exits, on the thread that also spawns. A second waiter, such as
//! `tokio::process`, would lose statuses to it, and std's spawn panics if another thread reaps a
//! child whose exec failed.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::{OsStr, OsString, c_int};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{ExitStatus, Stdio};
use std::rc::Rc;

use futures_util::StreamExt;
use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd;
use tokio::sync::Notify;

use super::signals;

/// Of a captured command's output, this much of the end is kept.
const CAPTURE_LIMIT: u64 = 64 * 1024;
/// Between two batches the loop gets to handle signals and timers.
const REAP_BATCH: usize = 256;

pub struct Command {
    inner: std::process::Command,
    foreground: bool,
}

impl Command {
    /// A command with exactly this environment and no input, in a session of its own,
    /// where a Ctrl-C at our terminal does not reach it.
    pub fn new(program: impl AsRef<OsStr>, environment: &[(OsString, OsString)]) -> Self {
        let mut inner = std::process::Command::new(program);
        inner.env_clear().envs(environment.iter().map(|(name, value)| (name, value))).stdin(Stdio::null());
        Self { inner, foreground: false }
    }

    /// The user's own command: it gets our input and, if we have one, the terminal.
    pub fn foreground(mut self) -> Self {
        self.inner.stdin(Stdio::inherit());
        self.foreground = true;
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn dir(mut self, dir: &Path) -> Self {
        self.inner.current_dir(dir);
        self
    }

    /// From a file in memory, which cannot fill up and block us as a pipe can.
    pub fn input(mut self, bytes: &[u8]) -> io::Result<Self> {
        let file = File::from(memfd_create(c"input", MFdFlags::MFD_CLOEXEC)?);
        file.write_all_at(bytes, 0)?;
        self.inner.stdin(file);
        Ok(self)
    }

    pub fn stdout(mut self, pipe: OwnedFd) -> Self {
        self.inner.stdout(pipe);
        self
    }
}

#[derive(Default)]
struct Exit {
    status: Cell<Option<ExitStatus>>,
    reaped: Notify,
}

#[derive(Clone)]
pub struct Children {
    unreaped: Rc<RefCell<HashMap<i32, Rc<Exit>>>>,
}

impl Children {
    /// Starts the reaper on the current `LocalSet`.
    pub fn adopt() -> io::Result<Self> {
        // Not needed as PID 1. Elsewhere it makes orphans ours, a Worker that outlives its Listener too.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let mut exits = signal_hook_tokio::Signals::new([libc::SIGCHLD])?;
        let children = Self { unreaped: Rc::default() };
        let reaper = children.clone();
        tokio::task::spawn_local(async move {
            // The first round is for children that a script left us before it called exec.
            loop {
                while (0..REAP_BATCH).all(|_| reaper.reap_one()) {
                    tokio::task::yield_now().await;
                }
                if exits.next().await.is_none() {
                    return;
                }
            }
        });
        Ok(children)
    }

    fn reap_one(&self) -> bool {
        let mut status = 0;
        // SAFETY: the kernel writes only `status`. nix's waitpid is of no use here: it reaps a
        // child that a real-time signal killed and then returns an error without the pid.
        let pid = unsafe { libc::waitpid(-1, &raw mut status, libc::WNOHANG) };
        if let Some(exit) = self.unreaped.borrow_mut().remove(&pid) {
            exit.status.set(Some(ExitStatus::from_raw(status)));
            exit.reaped.notify_waiters();
        }
        pid > 0
    }

    pub fn any_left(&self) -> bool {
        use nix::sys::wait::{Id, WaitPidFlag, waitid};
        waitid(Id::All, WaitPidFlag::WEXITED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT)
            != Err(nix::errno::Errno::ECHILD)
    }

    pub fn spawn(&self, command: Command) -> io::Result<Child> {
        let Command { mut inner, foreground } = command;
        // SAFETY: between fork and exec the closure makes only system calls: no allocation, no lock.
        unsafe {
            inner.pre_exec(move || {
                if foreground {
                    take_terminal()?;
                } else {
                    unistd::setsid()?;
                }
                signals::reset_in_child()
            })
        };
        let pid = inner.spawn()?.id().cast_signed();
        let exit = Rc::<Exit>::default();
        self.unreaped.borrow_mut().insert(pid, exit.clone());
        Ok(Child { pid, exit })
    }

    /// Runs a command to its end, with stdout and stderr as one text.
    /// Dropping the future kills the command and its process group.
    pub async fn capture(&self, mut command: Command) -> io::Result<Captured> {
        // A file in memory cannot fill up and block the child, and needs no reader meanwhile.
        let output = File::from(memfd_create(c"output", MFdFlags::MFD_CLOEXEC)?);
        command.inner.stdout(output.try_clone()?).stderr(output.try_clone()?);
        let child = KillOnDrop(self.spawn(command)?);
        let status = child.0.exited().await;
        let length = output.metadata()?.len();
        let mut text = vec![0; length.min(CAPTURE_LIMIT) as usize];
        output.read_exact_at(&mut text, length.saturating_sub(CAPTURE_LIMIT))?;
        Ok(Captured { status, output: String::from_utf8_lossy(&text).into_owned() })
    }
}

/// In a group of its own, the child gets a signal once, from us or from the terminal. It claims the
/// terminal itself, since it might read before its parent could do so. SIGTTOU is still blocked.
fn take_terminal() -> io::Result<()> {
    use nix::fcntl::{OFlag, open};
    let parents_group = unistd::getpgrp();
    unistd::setpgid(unistd::Pid::from_raw(0), unistd::Pid::from_raw(0))?;
    let claim = |terminal: std::os::fd::BorrowedFd| {
        // Started in the background of a shell, we have no terminal to give.
        if unistd::tcgetpgrp(terminal) == Ok(parents_group) {
            let _ = unistd::tcsetpgrp(terminal, unistd::getpgrp());
        }
    };
    match open(c"/dev/tty", OFlag::O_RDWR | OFlag::O_CLOEXEC, nix::sys::stat::Mode::empty()) {
        Ok(terminal) => claim(std::os::fd::AsFd::as_fd(&terminal)),
        // SAFETY: descriptor 0 is open, since Rust's runtime sees to that before `main`.
        Err(_) => claim(unsafe { std::os::fd::BorrowedFd::borrow_raw(0) }),
    }
    Ok(())
}

pub struct Captured {
    pub status: ExitStatus,
    pub output: String,
}

#[derive(Clone)]
pub struct Child {
    pid: i32,
    exit: Rc<Exit>,
}

impl Child {
    pub fn pid(&self) -> i32 {
        self.pid
    }

    pub async fn exited(&self) -> ExitStatus {
        loop {
            match self.exit.status.get() {
                Some(status) => return status,
                None => self.exit.reaped.notified().await,
            }
        }
    }

    /// False if the kernel refused, as it does for a child that has become root.
    pub fn signal(&self, signal: c_int) -> bool {
        self.kill(self.pid, signal)
    }

    fn kill(&self, target: i32, signal: c_int) -> bool {
        // SAFETY: no memory is involved, and until we have reaped the child its pid cannot be
        // anyone else's. nix's `kill` has no name for real-time signals.
        self.exit.status.get().is_some() || unsafe { libc::kill(target, signal) } == 0
    }
}

struct KillOnDrop(Child);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        self.0.kill(-self.0.pid, libc::SIGKILL);
    }
}

/// A command's fate as a shell reports it.
pub fn exit_code(result: &io::Result<ExitStatus>) -> u8 {
    match result {
        Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
        Err(error) if error.kind() == io::ErrorKind::NotFound => 127,
        Err(_) => 126,
    }
}
