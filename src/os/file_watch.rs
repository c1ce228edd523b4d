//! Wakes tasks when the files that they watch change. All tasks share one inotify instance, because a node allows only
//! 128 instances for each user.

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

/// The events that are watched: the runner's writes to a log, and a job's changes to a directory's files. Reading a
/// file triggers none of these events.
const CHANGES: AddWatchFlags = AddWatchFlags::IN_MODIFY
    .union(AddWatchFlags::IN_ATTRIB)
    .union(AddWatchFlags::IN_DELETE)
    .union(AddWatchFlags::IN_MOVE)
    .union(AddWatchFlags::IN_DELETE_SELF)
    .union(AddWatchFlags::IN_MOVE_SELF);

/// The inotify instance is created this long after the start, so a short-lived command never creates it.
const WATCH_DELAY: Duration = Duration::from_millis(50);
/// The shortest time between two wake-ups for changed files, however much the runner logs.
const WATCH_PAUSE: Duration = Duration::from_millis(50);
/// Without inotify, files are polled this often.
pub const UNWATCHED_FILES_POLL: Duration = Duration::from_secs(1);

#[derive(Clone, Default)]
pub struct FileWatch(Arc<Mutex<State>>);

#[derive(Default)]
struct State {
    /// The inotify instance, or the error from creating it. None until the first attempt, after `WATCH_DELAY`.
    instance: Option<Result<Arc<Inotify>, Errno>>,
    /// For each reader, the `Notify` that wakes it and the watches that it has set.
    readers: Vec<(Arc<Notify>, Vec<WatchDescriptor>)>,
}

/// One reader's set of watched files within a `FileWatch`.
#[derive(Clone)]
pub struct WatchedFiles {
    watch: FileWatch,
    changed: Arc<Notify>,
}

impl FileWatch {
    /// Starts the task that reads inotify events, on the current `LocalSet`.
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
    /// Replaces this reader's watched paths. A newly watched path counts as changed, since it may have changed before
    /// the watch began. May block.
    ///
    /// After an error the caller must poll instead. A path that is missing, or that we may not read, is not an error.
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

    /// Waits until a watched file may have changed. Safe to cancel.
    pub async fn changed(&self) {
        self.changed.notified().await;
    }
}
