//! Names the group of runners that a pod belongs to. The name becomes a metric's label, so it comes only from what the
//! pods' owner has set, and stays the same from one pod to the next.

use super::objects::Metadata;

/// A scale set of ARC's, or any other controller's group of runners.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct ScaleSet {
    pub namespace: String,
    pub name: String,
}

/// The labels in which ARC, legacy ARC and KEDA name the resource that a pod was made for.
const CONTROLLERS_LABELS: [&str; 4] =
    ["actions.github.com/scale-set-name", "runner-deployment-name", "runnerset-name", "scaledjob.keda.sh/name"];

impl ScaleSet {
    pub fn of(metadata: &Metadata) -> Self {
        let owner = |kind| metadata.owner(kind).map(|owner| owner.name.as_str());
        let labels = metadata.labels.parse();
        let label = |names: &[&str]| {
            names.iter().find_map(|name| labels.get(*name).filter(|text| !text.is_empty())).map(String::as_str)
        };
        // A ReplicaSet's name is its Deployment's, followed by the template's hash.
        let deployment = || owner("ReplicaSet")?.strip_suffix(label(&["pod-template-hash"])?)?.strip_suffix('-');
        // The name of a Job or of a bare pod is often made up for each runner, so it is not used.
        let name = label(&CONTROLLERS_LABELS)
            .or_else(deployment)
            .or_else(|| ["StatefulSet", "DaemonSet", "ReplicaSet"].into_iter().find_map(owner))
            .or_else(|| label(&["app.kubernetes.io/name", "app"]));
        Self { namespace: metadata.namespace.clone(), name: name.unwrap_or("none").into() }
    }
}
