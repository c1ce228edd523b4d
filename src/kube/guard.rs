//! The eviction guard: annotations that keep autoscalers off the pod while a job runs.
//! It follows the runner and never holds it up.

use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{debug, warn};

use super::{OwnPod, annotations};

const FIRST_RETRY: Duration = Duration::from_secs(1);
const LONGEST_RETRY: Duration = Duration::from_secs(60);

pub struct Guard {
    wanted: watch::Sender<bool>,
    task: tokio::task::JoinHandle<()>,
}

impl Guard {
    /// Begins by undoing what a container that was killed in mid-job has left.
    pub fn start(pod: OwnPod) -> Self {
        let wanted = watch::Sender::new(false);
        Self { task: tokio::task::spawn_local(follow(pod, wanted.subscribe())), wanted }
    }

    pub fn set(&self, busy: bool) {
        self.wanted.send_if_modified(|wanted| std::mem::replace(wanted, busy) != busy);
    }

    /// The caller bounds the wait.
    pub async fn lift(self) {
        self.set(false);
        drop(self.wanted);
        let _ = self.task.await;
    }
}

async fn follow(pod: OwnPod, mut wanted: watch::Receiver<bool>) {
    let (mut warned, mut pause) = (false, FIRST_RETRY);
    loop {
        let busy = *wanted.borrow_and_update();
        let changed = match apply(&pod, busy).await {
            Ok(()) => {
                debug!("the eviction guard is {}", if busy { "on" } else { "off" });
                (warned, pause) = (false, FIRST_RETRY);
                wanted.changed().await
            }
            Err(cause) => {
                if !std::mem::replace(&mut warned, true) {
                    warn!(
                        "cannot annotate the pod: {cause}. Jobs are not affected, but autoscalers cannot tell whether one is running"
                    );
                }
                pause = (pause * 2).min(LONGEST_RETRY);
                timeout(pause, wanted.changed()).await.unwrap_or(Ok(()))
            }
        };
        if changed.is_err() {
            return;
        }
    }
}

/// An empty patch returns the pod, so the permission to patch is the only one needed.
async fn apply(pod: &OwnPod, busy: bool) -> Result<(), String> {
    let present = pod.patch_annotations(json!({})).await?;
    match annotations::change(&present, busy) {
        Some(change) => pod.patch_annotations(change).await.map(drop),
        None => Ok(()),
    }
}
