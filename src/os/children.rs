//! Starting children and reaping every process that ends below us.
//!
//! One reaper collects all exits. A second waiter, such as `tokio::process`, would lose statuses to it.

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

/// Between two batches the loop gets to handle signals and timers.
const REAP_BATCH: usize = 256;

#[derive(Default)]
struct Exit {
    status: Cell<Option<ExitStatus>>,
    reaped: Notify,
}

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
        // Not needed as PID 1. Elsewhere it makes orphans ours, a Worker that outlives its Listener too.
        let _ = nix::sys::prctl::set_child_subreaper(true);
        let mut exits = signal_hook_tokio::Signals::new([libc::SIGCHLD])?;
        let children = Self { unreaped: Rc::default(), starting: Rc::default(), started: Rc::default() };
        let reaper = children.clone();
        spawn_local(async move {
            // The first round is for children that a script left us before it called exec.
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

    /// While a child is being started, orphans wait: std panics if someone else reaps a child whose exec failed.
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

    /// For the one command that a plain init or a sidecar is there for, which must not lose its pid to a thread of ours.
    pub fn spawn_first(&self, command: Command) -> io::Result<Child> {
        command.start().map(|pid| self.enlist(pid))
    }

    /// Loading a program reads its disk, so it is done off the loop. Dropping the future kills the child.
    pub async fn spawn(&self, command: Command) -> io::Result<Child> {
        let (children, (sender, receiver)) = (self.clone(), oneshot::channel());
        self.starting.update(|starting| starting + 1);
        let started = off_loop(|| command.start());
        spawn_local(async move {
            let child = started.await.map(|pid| KillOnDrop(Some(children.enlist(pid))));
            children.starting.update(|starting| starting - 1);
            children.started.notify_one();
            let _ = sender.send(child);
        });
        receiver.await.map_err(io::Error::other)??.0.take().ok_or_else(|| io::ErrorKind::Other.into())
    }

    fn enlist(&self, pid: i32) -> Child {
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

    /// The kernel refuses it for a child that has become root.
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

pub(super) struct KillOnDrop(pub Option<Child>);

impl Drop for KillOnDrop {
    fn drop(&mut self) {
        if let Some(child) = &self.0
            && let Err(cause) = child.kill(-child.pid, libc::SIGKILL)
        {
            warn_of_refusal(child.pid, libc::SIGKILL, cause);
        }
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
