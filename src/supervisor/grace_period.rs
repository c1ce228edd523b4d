//! Reads the pod's grace period, and that of its deletion, from the Kubernetes API. The downward API offers neither.

use std::cell::Cell;
use std::time::Duration;

use serde_json::Value;

use crate::clients::kube::{Answer, Call, CallError, OwnPod};
use crate::lifecycle::{Cause, Deletion, PodReading};
use crate::os::duration::LONGEST;

#[derive(Debug)]
pub struct GraceReader {
    pod: OwnPod,
    /// Whether the last successful read was a dry-run patch, which is then tried first. A service account that was set
    /// up for the eviction guard may be allowed to patch pods but not to get them, and each refused call would add an
    /// entry to the audit log.
    only_patches: Cell<bool>,
}

impl GraceReader {
    pub fn new(pod: OwnPod) -> Self {
        Self { pod, only_patches: Cell::new(false) }
    }

    pub async fn read(&self) -> Result<PodReading, String> {
        let order = if self.only_patches.get() { [Call::DryRun, Call::Get] } else { [Call::Get, Call::DryRun] };
        for call in order {
            let is_patch = matches!(call, Call::DryRun);
            match self.pod.call(call).await {
                Ok(answer) => {
                    self.only_patches.set(is_patch);
                    return reading(&answer).ok_or_else(|| "the API server's answer is not a pod".into());
                }
                Err(CallError::Forbidden) => {}
                Err(error) => return Err(error.to_string()),
            }
        }
        Err(format!("{}; the pod's service account needs the permission to get or to patch pods", CallError::Forbidden))
    }
}

/// Extracts the grace periods from the pod object. `deletionTimestamp` is when the grace period ends, not when it
/// began.
fn reading(Answer { pod, sent_at }: &Answer) -> Option<PodReading> {
    let seconds = |value: &Value| value.as_u64().map(|seconds| Duration::from_secs(seconds).min(LONGEST));
    let metadata = &pod["metadata"];
    let mut conditions = pod["status"]["conditions"].as_array().into_iter().flatten();
    let disruption =
        conditions.find(|condition| condition["type"] == "DisruptionTarget" && condition["status"] == "True");
    let deletion = seconds(&metadata["deletionGracePeriodSeconds"]).map(|period| {
        let end = metadata["deletionTimestamp"].as_str().and_then(|time| humantime::parse_rfc3339(time).ok());
        let left = end.map_or(period, |end| end.duration_since(*sent_at).unwrap_or_default().min(period));
        Deletion { period, left, cause: Cause::of_deletion(disruption.and_then(|it| it["reason"].as_str())) }
    });
    Some(PodReading { period: seconds(&pod["spec"]["terminationGracePeriodSeconds"])?, deletion })
}
