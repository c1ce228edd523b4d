//! The eviction guard: annotations that keep autoscalers off the pod while a job runs.
//! It follows the runner and never holds it up.

use std::time::Duration;

use serde_json::json;
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{debug, warn};

use crate::clients::kube::{OwnPod, annotations};
use crate::lifecycle::retry::Backoff;
use crate::os::duration::LONGEST;

/// The eviction guard keeps trying for as long as the pod lives.
pub const EVICTION_GUARD_BACKOFF: Backoff =
    Backoff { most_attempts: u32::MAX, delays: [Duration::from_secs(2), Duration::from_secs(60)] };

pub struct EvictionGuard {
    wanted: watch::Sender<bool>,
    task: tokio::task::JoinHandle<()>,
}

impl EvictionGuard {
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
    let mut failures = 0;
    loop {
        let busy = *wanted.borrow_and_update();
        let changed = match apply(&pod, busy).await {
            Ok(()) => {
                debug!("the eviction guard is {}", if busy { "on" } else { "off" });
                failures = 0;
                wanted.changed().await
            }
            Err(cause) => {
                failures += 1;
                if failures == 1 {
                    warn!(
                        "cannot annotate the pod: {cause}. Jobs are not affected, but autoscalers cannot tell whether one is running"
                    );
                }
                let delay = EVICTION_GUARD_BACKOFF.delay(failures, None, None, &mut fastrand::Rng::new());
                timeout(delay.unwrap_or(LONGEST), wanted.changed()).await.unwrap_or(Ok(()))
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
