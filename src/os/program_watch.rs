//! Tells when a program is started and when it ends, whoever runs it. The kernel keeps a program's file open from
//! `execve` until the process exits, and inotify reports both.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::unix::AsyncFd;

use super::threads::off_loop;
use super::wait::{or_never, pollable};

/// It has an inotify instance of its own, since that of `FileWatch` passes its events on late and without their kind.
pub struct ProgramWatch(Option<(Inotify, AsyncFd<OwnedFd>)>);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Runs {
    pub started: bool,
    pub ended: bool,
}

impl ProgramWatch {
    /// Watches these programs. Where inotify is used up, no run is ever reported.
    pub async fn start(programs: Vec<PathBuf>) -> Self {
        let inotify = off_loop(move || {
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).ok()?;
            let events = AddWatchFlags::IN_OPEN | AddWatchFlags::IN_CLOSE_NOWRITE;
            let watches = programs.iter().filter(|&program| inotify.add_watch(program, events).is_ok()).count();
            (watches > 0).then_some(inotify)
        });
        let with_readiness = |inotify: Inotify| {
            let readable = inotify.as_fd().try_clone_to_owned().and_then(pollable).ok()?;
            Some((inotify, readable))
        };
        Self(inotify.await.and_then(with_readiness))
    }

    /// Waits until a program has started or ended. Safe to cancel.
    pub async fn next(&self) -> Runs {
        loop {
            let Ok(mut ready) = or_never(self.0.as_ref().map(|(_, readable)| readable.readable())).await else {
                return std::future::pending().await;
            };
            if let Ok(Ok(runs)) = ready.try_io(|_| self.so_far().ok_or(io::ErrorKind::WouldBlock.into())) {
                return runs;
            }
        }
    }

    /// Returns what has happened since the last call, if anything has.
    pub fn so_far(&self) -> Option<Runs> {
        let events = self.0.as_ref()?.0.read_events().ok()?;
        let any = |kind| events.iter().any(|event| event.mask.contains(kind));
        Some(Runs { started: any(AddWatchFlags::IN_OPEN), ended: any(AddWatchFlags::IN_CLOSE_NOWRITE) })
    }
}

impl Drop for ProgramWatch {
    /// Closing an inotify instance blocks for some milliseconds.
    fn drop(&mut self) {
        if let Some((inotify, readable)) = self.0.take() {
            drop(readable);
            drop(off_loop(move || drop(inotify)));
        }
    }
}
