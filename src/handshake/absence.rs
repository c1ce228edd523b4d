//! A sidecar that finds no supervisor: what it says, and how it waits for one.

use std::path::{Path, PathBuf};
use std::time::Duration;

use tokio::time::{sleep, timeout};

use super::{HoldState, Places, SHARED_PLACE};
use crate::lifecycle::timeouts;
use crate::process::{FileWatch, off_loop};

impl Places {
    /// A sidecar cannot tell a volume that is not shared from a runner that has no supervisor.
    pub fn no_supervisor(&self) -> String {
        let (dir, sharing) = match self {
            Self::Given(dir) => (dir.as_path(), "mount one volume there, with the same RUNNER_STATE_DIR,"),
            Self::Usual { .. } => (Path::new(SHARED_PLACE), "mount one volume on /run"),
        };
        format!(
            "no supervisor has been seen in {}, so this sidecar does not wait for a job; \
             {sharing} in this container and in the runner's, and make the supervisor the runner's command",
            dir.display()
        )
    }

    /// Waits until a supervisor has been there, and calls `overdue` if that takes longer than `patience`.
    /// Until then it polls, which spares a healthy pod one of its node's 128 inotify instances.
    pub async fn await_supervisor(&self, patience: Duration, overdue: impl FnOnce()) -> (PathBuf, HoldState) {
        if let Ok(found) = timeout(patience, self.poll()).await {
            return found;
        }
        overdue();
        self.watch().await
    }

    async fn poll(&self) -> (PathBuf, HoldState) {
        loop {
            sleep(timeouts::HOLD_POLL).await;
            let places = self.clone();
            if let Some(found) = off_loop(move || places.find()).await {
                return found;
            }
        }
    }

    /// The state dir may not exist yet, nor its parent, so each directory on the way to it is watched.
    async fn watch(&self) -> (PathBuf, HoldState) {
        let watch = FileWatch::start();
        let files = watch.reader();
        loop {
            let (places, watched) = (self.clone(), files.clone());
            let look = off_loop(move || {
                let candidates = Vec::from_iter(places.candidates().into_iter().flat_map(std::path::absolute));
                let dirs = Vec::from_iter(candidates.iter().flat_map(|dir| dir.ancestors()).map(Path::to_owned));
                (watched.set_for_new_entries(&dirs).is_ok(), places.find())
            });
            match look.await {
                (_, Some(found)) => {
                    watch.rest(true);
                    return found;
                }
                (true, None) => files.changed().await,
                (false, None) => sleep(timeouts::UNWATCHED_FILES).await,
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::pin::pin;

    use super::super::hold::Hold;
    use super::*;

    #[test]
    fn once_overdue_it_says_so_sleeps_and_still_finds_a_late_supervisor() {
        // Each directory above is watched, and other tests make files in /tmp.
        let volume = tempfile::tempdir_in("/dev/shm").unwrap();
        let dir = volume.path().join("not/there/yet");
        let (places, said, wakeups) = (Places::Given(dir.clone()), Cell::new(0), Cell::new(0));
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        tokio::task::LocalSet::new().block_on(&runtime, async {
            let mut waiting = pin!(places.await_supervisor(2 * timeouts::HOLD_POLL, || said.set(said.get() + 1)));
            let mut counted = std::future::poll_fn(|context| {
                wakeups.set(wakeups.get() + 1);
                waiting.as_mut().poll(context)
            });
            // A timeout polls at its start and at its end.
            let mut slept = false;
            for _ in 0..20 {
                wakeups.set(0);
                assert!(timeout(timeouts::UNWATCHED_FILES * 6 / 5, &mut counted).await.is_err());
                slept = wakeups.get() <= 2;
                if slept {
                    break;
                }
            }
            assert_eq!((slept, said.get()), (true, 1));

            std::fs::create_dir_all(&dir).unwrap();
            let _hold = Hold::take(&dir).unwrap();
            assert_eq!(timeout(Duration::from_secs(120), counted).await, Ok((dir, HoldState::Held)));
        });
    }
}
