//! The eviction guard: pod annotations that keep autoscalers from evicting the pod while a job runs. They are set in
//! the background as the runner's state changes, so the runner never waits for them.

use std::time::Duration;

use serde_json::{Map, Value, json};
use tokio::sync::watch;
use tokio::time::timeout;
use tracing::{debug, warn};

use crate::clients::kube::OwnPod;
use crate::lifecycle::retry::Backoff;
use crate::os::duration::LONGEST;

/// The delays between retries of a failed patch. The guard keeps trying for as long as the pod lives.
const EVICTION_GUARD_BACKOFF: Backoff =
    Backoff { max_attempts: u32::MAX, delays: [Duration::from_secs(2), Duration::from_secs(60)] };

const GUARD: [(&str, &str); 3] = [
    ("karpenter.sh/do-not-disrupt", "true"),
    ("cluster-autoscaler.kubernetes.io/safe-to-evict", "false"),
    // The largest cost allowed. A ReplicaSet that scales down removes the cheapest pods first.
    ("controller.kubernetes.io/pod-deletion-cost", "2147483647"),
];
/// The annotation that saves the earlier values of the `GUARD` annotations. It is stored on the pod, and set in the
/// same patch as they are, so that a restarted container can still undo the guard.
const SAVED: &str = "runner-supervisor/before-job";

pub struct EvictionGuard {
    wanted: watch::Sender<bool>,
    task: tokio::task::JoinHandle<()>,
}

impl EvictionGuard {
    /// Starts the background task. It first undoes any guard left by a container that was killed in the middle of a
    /// job.
    pub fn start(pod: OwnPod) -> Self {
        let wanted = watch::Sender::new(false);
        Self { task: tokio::task::spawn_local(follow(pod, wanted.subscribe())), wanted }
    }

    pub fn set(&self, busy: bool) {
        self.wanted.send_if_modified(|wanted| std::mem::replace(wanted, busy) != busy);
    }

    /// Restores the pod's annotations, and waits for the background task to end. The caller must set a timeout.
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

/// Turns the guard on or off. The present annotations are read with an empty patch, which returns the pod, so the
/// permission to patch is the only one needed.
async fn apply(pod: &OwnPod, busy: bool) -> Result<(), String> {
    let present = pod.patch_annotations(json!({})).await?;
    match change(&present, busy) {
        Some(change) => pod.patch_annotations(change).await.map(drop),
        None => Ok(()),
    }
}

/// Returns the merge patch that turns the guard on or off, given the `present` annotations. A null in the patch removes
/// a key. None if there is nothing to change.
pub fn change(present: &Value, busy: bool) -> Option<Value> {
    let from = |source: &Value| -> Map<String, Value> {
        GUARD.iter().map(|(key, _)| ((*key).to_owned(), source[key].clone())).collect()
    };
    let (mut patch, saved) = match (busy, present[SAVED].as_str()) {
        (true, None) => (
            GUARD.iter().map(|(key, value)| ((*key).to_owned(), (*value).into())).collect(),
            Value::from(from(present)).to_string().into(),
        ),
        (false, Some(saved)) => (from(&serde_json::from_str(saved).unwrap_or_default()), Value::Null),
        (true, Some(_)) | (false, None) => return None,
    };
    patch.insert(SAVED.into(), saved);
    Some(patch.into())
}

#[cfg(test)]
mod tests {
    use proptest::collection::btree_map;
    use proptest::prelude::*;
    use proptest::sample::select;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(128))]

        #[test]
        fn after_any_jobs_the_pod_has_what_it_had(before in btree_map(select(vec![GUARD[0].0, GUARD[1].0, GUARD[2].0, "other"]), ".*", 0..4), busy: Vec<bool>) {
            let before = serde_json::to_value(before).unwrap();
            let mut pod = before.clone();
            for busy in busy.into_iter().chain([false]) {
                for (key, value) in change(&pod, busy).iter().flat_map(|patch| patch.as_object().unwrap().clone()) {
                    pod[key] = value;
                }
                pod.as_object_mut().unwrap().retain(|_, value| !value.is_null());
                prop_assert!(if busy { GUARD.iter().all(|(key, value)| pod[key] == *value) } else { pod == before }, "{pod}");
            }
        }
    }
}
