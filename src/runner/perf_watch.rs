//! Wakes the supervisor when the perf file grows, which it does with each message and never when idle.
//!
//! Closing an inotify instance waits for the kernel to free its watches, which takes 5 to 25 ms and
//! would delay our exit. So a watch starts late and is removed early.

use std::io;
use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use tokio::io::unix::AsyncFd;
use tokio::time::{Instant, sleep_until};

use crate::lifecycle::timeouts;
use crate::process::{Pending, off_loop, pollable};

pub struct PerfWatch {
    dir: PathBuf,
    start_at: Option<Instant>,
    /// Finding the directory reads its disk.
    opening: Option<Pending<io::Result<(Inotify, WatchDescriptor)>>>,
    watch: Option<Watch>,
}

struct Watch {
    inotify: Inotify,
    descriptor: WatchDescriptor,
    readable: AsyncFd<OwnedFd>,
}

impl PerfWatch {
    pub fn watch(perf_dir: &Path) -> Self {
        Self {
            dir: perf_dir.to_owned(),
            start_at: Some(Instant::now() + timeouts::PERF_WATCH_DELAY),
            opening: None,
            watch: None,
        }
    }

    /// For when no more job messages can come.
    pub fn stop(&mut self) {
        (self.start_at, self.opening) = (None, None);
        self.watch.as_ref().inspect(|watch| _ = watch.inotify.rm_watch(watch.descriptor));
    }

    /// Also returns when the watch starts, for what came before. Safe to cancel.
    pub async fn next(&mut self) {
        if let Some(start_at) = self.start_at {
            sleep_until(start_at).await;
            let dir = self.dir.clone();
            (self.start_at, self.opening) = (None, Some(off_loop(move || open(&dir))));
        }
        if let Some(opening) = &mut self.opening {
            // A node often runs out of instances. The stop does not depend on one: it looks for itself.
            let watch = opening
                .await
                .and_then(Watch::new)
                .inspect_err(|error| tracing::debug!("cannot watch {}: {error}", self.dir.display()));
            (self.opening, self.watch) = (None, watch.ok());
            return;
        }
        while let Some(watch) = &self.watch {
            let Ok(mut ready) = watch.readable.readable().await else { break };
            // Which file changed does not matter.
            if ready.try_io(|_| Ok(watch.inotify.read_events()?)).is_ok() {
                return;
            }
        }
        std::future::pending().await
    }
}

fn open(dir: &Path) -> io::Result<(Inotify, WatchDescriptor)> {
    std::fs::create_dir_all(dir)?;
    let inotify = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC)?;
    let descriptor = inotify.add_watch(dir, AddWatchFlags::IN_MODIFY)?;
    Ok((inotify, descriptor))
}

impl Watch {
    fn new((inotify, descriptor): (Inotify, WatchDescriptor)) -> io::Result<Self> {
        Ok(Self { readable: pollable(inotify.as_fd().try_clone_to_owned()?)?, inotify, descriptor })
    }
}
