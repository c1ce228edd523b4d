//! Wakes the supervisor when the perf file grows, which it does with each message and never when idle.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify};
use tokio::io::unix::AsyncFd;

use crate::process::pollable;

pub struct Changes(Option<AsyncFd<OwnedFd>>);

impl Changes {
    /// A node often runs out of inotify instances. The stop does not depend on one: it looks for itself.
    pub fn watch(perf_dir: &Path) -> Self {
        let watch = || -> io::Result<_> {
            std::fs::create_dir_all(perf_dir)?;
            let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
            inotify.add_watch(perf_dir, AddWatchFlags::IN_MODIFY)?;
            pollable(inotify.as_fd().try_clone_to_owned()?)
        };
        Self(watch().inspect_err(|error| tracing::debug!("cannot watch {}: {error}", perf_dir.display())).ok())
    }

    pub async fn next(&self) {
        while let Some(inotify) = &self.0 {
            let Ok(mut ready) = inotify.readable().await else { break };
            // Which file changed does not matter.
            if ready.try_io(|inotify| Ok(nix::unistd::read(inotify.get_ref(), &mut [0; 4096])?)).is_ok() {
                return;
            }
        }
        std::future::pending().await
    }
}
