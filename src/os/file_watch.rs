//! Wakes whoever has asked when a file changes. One inotify instance serves all, since a node has only 128 for each user.

use std::io;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use nix::errno::Errno;
use nix::sys::inotify::{AddWatchFlags, InitFlags, Inotify, WatchDescriptor};
use tokio::sync::Notify;
use tokio::time::sleep;

use super::threads::lock;
use super::wait::pollable;

/// What the runner does to a log, and what a job can do to a directory's files. Reading is none of it.
const CHANGES: AddWatchFlags = AddWatchFlags::IN_MODIFY
    .union(AddWatchFlags::IN_ATTRIB)
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_DELETE_SELF)
    .union(AddWatchFlags::IN_MOVE_SELF);

/// Files are watched from this long after the start, which a short command never reaches.
const WATCH_DELAY: Duration = Duration::from_millis(50);
/// Changes to files wake the loop at least this far apart, however much the runner logs.
const WATCH_PAUSE: Duration = Duration::from_millis(50);
/// Without inotify, files are looked at this often.
pub const UNWATCHED_FILES_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct FileWatch(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// None before the start.
    instance: Option<Result<Arc<Inotify>, Errno>>,
    /// Whom to wake, and for which watches.
    readers: Vec<(Arc<Notify>, Vec<WatchDescriptor>)>,
}

/// One reader's share of a `FileWatch`.
#[derive(Clone)]
pub struct WatchedFiles {
    watch: FileWatch,
    changed: Arc<Notify>,
}

impl FileWatch {
    /// On the current `LocalSet`.
    pub fn start() -> Self {
        let watch = Self::default();
        tokio::task::spawn_local(watch.clone().run());
        watch
    }

    pub fn reader(&self) -> WatchedFiles {
        let changed = Arc::<Notify>::default();
        lock(&self.0).readers.push((changed.clone(), Vec::new()));
        WatchedFiles { watch: self.clone(), changed }
    }

    async fn run(self) {
        sleep(WATCH_DELAY).await;
        let (inotify, readable) = loop {
            let opened = Inotify::init(InitFlags::IN_NONBLOCK | InitFlags::IN_CLOEXEC).and_then(|inotify| {
                let readable = inotify.as_fd().try_clone_to_owned().and_then(pollable).map_err(|_| Errno::EMFILE)?;
                Ok((Arc::new(inotify), readable))
            });
            let instance = opened.as_ref().map(|(inotify, _)| inotify.clone()).map_err(|&cause| cause);
            lock(&self.0).instance = Some(instance);
            self.wake(|_| true);
            match opened {
                Ok(opened) => break opened,
                Err(_) => sleep(UNWATCHED_FILES_POLL).await,
            }
        };
        while let Ok(mut ready) = readable.readable().await {
            if let Ok(Ok(events)) = ready.try_io(|_| Ok(inotify.read_events()?)) {
                let overflowed = events.iter().any(|event| event.mask.contains(AddWatchFlags::IN_Q_OVERFLOW));
                self.wake(|watches| overflowed || events.iter().any(|event| watches.contains(&event.wd)));
                sleep(WATCH_PAUSE).await;
            }
        }
    }

    fn wake(&self, concerned: impl Fn(&[WatchDescriptor]) -> bool) {
        let state = lock(&self.0);
        state.readers.iter().filter(|(_, watches)| concerned(watches)).for_each(|(reader, _)| reader.notify_one());
    }
}

impl WatchedFiles {
    /// Watches these in place of the last ones. A new one counts as changed, for what came before. May block.
    /// After an error the caller must poll. A path that is missing or not ours to read is none.
    pub fn set(&self, paths: &[PathBuf]) -> io::Result<()> {
        let instance = lock(&self.watch.0).instance.clone();
        let Some(inotify) = instance.transpose()? else { return Ok(()) };
        let (mut watches, mut result) = (Vec::new(), Ok(()));
        for path in paths {
            match inotify.add_watch(path, CHANGES) {
                Ok(watch) => watches.push(watch),
                Err(cause @ (Errno::ENOSPC | Errno::ENOMEM)) => result = Err(cause.into()),
                Err(_) => {}
            }
        }
        let mut state = lock(&self.watch.0);
        let Some((_, own)) = state.readers.iter_mut().find(|(reader, _)| Arc::ptr_eq(reader, &self.changed)) else {
            return Ok(());
        };
        if watches.iter().any(|watch| !own.contains(watch)) {
            self.changed.notify_one();
        }
        for watch in std::mem::replace(own, watches) {
            if state.readers.iter().all(|(_, watches)| !watches.contains(&watch)) {
                let _ = inotify.rm_watch(watch);
            }
        }
        result
    }

    /// Safe to cancel.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
