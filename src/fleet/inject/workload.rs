//! Knows where each kind of Kubernetes object keeps its pod template.

use crate::fleet::manifest::Node;

/// The controller that creates the pod, which decides what is added to the pod and how it ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Controller {
    Kubernetes,
    /// A Job, whose pod completes only when every container has exited.
    Job,
    ScaleSet,
    /// Legacy ARC, from a Runner's spec, which has some of the containers' fields at its top level.
    LegacyRunner,
    /// Legacy ARC, from a RunnerSet's pod template.
    LegacyRunnerSet,
}

/// Returns the path to the node that has the pod's `metadata` and `spec`, and the pod's controller. Returns None for a
/// kind that has no pod.
pub fn pod_template(kind: &str, object: &Node) -> Option<(&'static [&'static str], Controller)> {
    const USUAL: &[&str] = &["spec", "template"];
    // Other projects have kinds with the same names as legacy ARC's, so check the API group.
    let is_legacy = object.get("apiVersion").text().starts_with("actions.summerwind.dev/");
    Some(match kind {
        "Pod" => (&[], Controller::Kubernetes),
        "PodTemplate" => (&["template"], Controller::Kubernetes),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" => {
            (USUAL, Controller::Kubernetes)
        }
        "Job" => (USUAL, Controller::Job),
        "CronJob" => (&["spec", "jobTemplate", "spec", "template"], Controller::Job),
        "ScaledJob" => (&["spec", "jobTargetRef", "template"], Controller::Job),
        "AutoscalingRunnerSet" => (USUAL, Controller::ScaleSet),
        "Runner" if is_legacy => (&[], Controller::LegacyRunner),
        "RunnerDeployment" | "RunnerReplicaSet" if is_legacy => (USUAL, Controller::LegacyRunner),
        "RunnerSet" if is_legacy => (USUAL, Controller::LegacyRunnerSet),
        _ => return None,
    })
}
