//! Keeps `status.json` up to date, one write at a time. While its disk is stalled, only the latest status waits.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;

use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};

use crate::os::off_loop;
use crate::state_dir::write_status;

pub struct StatusFile {
    latest: watch::Sender<String>,
    last_write_failed: Rc<Cell<bool>>,
    writer: JoinHandle<()>,
}

impl StatusFile {
    pub fn start(dir: PathBuf) -> Self {
        let (latest, mut updates) = watch::channel(String::new());
        let last_write_failed = Rc::<Cell<bool>>::default();
        let failed = last_write_failed.clone();
        let writer = spawn_local(async move {
            let mut warned = false;
            while updates.changed().await.is_ok() {
                let (dir, json) = (dir.clone(), updates.borrow_and_update().clone());
                let result = off_loop(move || write_status(&dir, &json)).await;
                failed.set(result.is_err());
                if let Err(error) = result
                    && !std::mem::replace(&mut warned, true)
                {
                    tracing::warn!(
                        "cannot write status.json: {error}; it is out of date, and nothing else is affected"
                    );
                }
            }
        });
        Self { latest, last_write_failed, writer }
    }

    /// With None the status is unchanged, and is written again only if that failed the last time.
    pub fn update(&self, json: Option<String>) {
        match json {
            Some(json) => _ = self.latest.send_replace(json),
            None => _ = self.latest.send_if_modified(|_| self.last_write_failed.take()),
        }
    }

    pub fn write_again(&self) {
        self.latest.send_if_modified(|json| !json.is_empty());
    }

    pub async fn finish(self) {
        drop(self.latest);
        let _ = self.writer.await;
    }
}
