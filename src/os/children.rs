//! Starts child processes, and reaps every child that exits, including adopted orphans.
//!
//! One reaper task collects all exit statuses. A second waiter, such as `tokio::process`, would lose statuses to the
//! reaper.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ffi::c_int;
use std::io;
use std::os::unix::process::ExitStatusExt;
use std::process::ExitStatus;
use std::rc::Rc;

use futures_util::StreamExt;
use tokio::sync::{Notify, oneshot};
use tokio::task::{spawn_local, yield_now};

use super::command::Command;
use super::process::warn_of_refusal;
use super::threads::off_loop;

/// How many processes are reaped before the reaper yields, so that the event loop can handle signals and timers.
const REAP_BATCH: usize = 256;

#[derive(Default)]
struct Exit {
    status: Cell<Option<ExitStatus>>,
    reaped: Notify,
}

/// A handle for starting children, whose exit statuses the reaper then delivers.
#[derive(Clone)]
pub struct Children {
    unreaped: Rc<RefCell<HashMap<i32, Rc<Exit>>>>,
    /// How many children another thread is starting, whose pids are not known yet.
    starting: Rc<Cell<usize>>,
    started: Rc<Notify>,
}

impl Children {
    /// Starts the reaper on the current `LocalSet`.
    pub fn adopt() -> io::Result<Self> {
        // PID 1 adopts orphans anyway. When we are not PID 1, this call makes us adopt them, including a Worker that
        // outlives its Listener.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let mut exits = signal_hook_tokio::Signals::new([libc::SIGCHLD])?;
        let children = Self { unreaped: Rc::default(), starting: Rc::default(), started: Rc::default() };
        let reaper = children.clone();
        spawn_local(async move {
            // The first round runs before any SIGCHLD, to reap the children of a script that has exec'd the supervisor.
            loop {
                while (0..REAP_BATCH).all(|_| reaper.reap_one()) {
                    yield_now().await;
                }
                tokio::select! {
                    Some(_) = exits.next() => {}
                    () = reaper.started.notified() => {}
                }
            }
        });
        Ok(children)
    }

    /// Reaps one child that has exited, and returns false if there was none. While a child is being started, only known
    /// children are reaped and orphans must wait: std panics if someone else reaps a child whose exec failed.
    fn reap_one(&self) -> bool {
        let wanted = if self.starting.get() > 0 { self.unreaped.borrow().keys().copied().collect() } else { vec![-1] };
        wanted.into_iter().any(|wanted| {
            let mut status = 0;
            // SAFETY: the kernel writes only `status`. nix's waitpid is of no use here: it reaps a
            // child that a real-time signal killed and then returns an error without the pid.
            let pid = unsafe { libc::waitpid(wanted, &raw mut status, libc::WNOHANG) };
            if let Some(exit) = self.unreaped.borrow_mut().remove(&pid) {
                exit.status.set(Some(ExitStatus::from_raw(status)));
                exit.reaped.notify_waiters();
            }
            pid > 0
        })
    }

    /// Starts a command on the calling thread. This is for the main command of a plain init or a sidecar: under a limit
    /// on pids, a background thread of ours could take the pid that the command needs.
    pub fn spawn_first(&self, command: Command) -> io::Result<Child> {
        command.start().map(|pid| self.track(pid))
    }

    /// Starts a command on a background thread, because loading a program reads from a disk that may stall. Dropping
    /// the future kills the child.
    pub async fn spawn(&self, command: Command) -> io::Result<Child> {
        let (children, (sender, receiver)) = (self.clone(), oneshot::channel());
        self.starting.update(|starting| starting + 1);
        let started = off_loop(|| command.start());
        spawn_local(async move {
            let child = started.await.map(|pid| KillOnDrop(Some(children.track(pid))));
            children.starting.update(|starting| starting - 1);
            children.started.notify_one();
            let _ = sender.send(child);
        });
        receiver.await.map_err(io::Error::other)??.0.take().ok_or_else(|| io::ErrorKind::Other.into())
    }

    fn track(&self, pid: i32) -> Child {
        Child { pid, exit: self.unreaped.borrow_mut().entry(pid).or_default().clone() }
    }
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

    /// Sends the child a signal. The kernel refuses if the child has become root and we are not root.
    pub fn try_signal(&self, signal: c_int) -> nix::Result<()> {
        self.kill(self.pid, signal)
    }

    pub fn signal(&self, signal: c_int) {
        self.try_signal(signal).unwrap_or_else(|cause| warn_of_refusal(self.pid, signal, cause));
    }

    fn kill(&self, target: i32, signal: c_int) -> nix::Result<()> {
        if self.exit.status.get().is_some() {
            return Ok(());
        }
        // SAFETY: no memory is involved, and until we have reaped the child its pid cannot be
        // anyone else's. nix's `kill` has no name for real-time signals.
        nix::errno::Errno::result(unsafe { libc::kill(target, signal) }).map(drop)
    }
}

/// When dropped, kills the child's process group, unless the child has already been reaped.
pub struct KillOnDrop(pub Option<Child>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(child) = &self.0
            && let Err(cause) = child.kill(-child.pid, libc::SIGKILL)
        {
            warn_of_refusal(child.pid, libc::SIGKILL, cause);
        }
    }
}

/// Returns the exit code that a shell would report for a command with this result.
pub fn exit_code(result: &io::Result<ExitStatus>) -> u8 {
    match result {
        Ok(status) => status.code().or(status.signal().map(|signal| 128 + signal)).unwrap_or(1) as u8,
        Err(error) if error.kind() == io::ErrorKind::NotFound => 127,
        Err(_) => 126,
    }
}
