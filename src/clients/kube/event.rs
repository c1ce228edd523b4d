//! The Event that a kubelet records just before it evicts a pod.

use serde::Deserialize;

use super::follower::Selection;
use super::object::{Followed, Resource};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EvictionEvent {
    metadata: Reference,
    involved_object: Reference,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reference {
    uid: String,
    resource_version: String,
}

impl EvictionEvent {
    /// Selects these Events, of one pod or of all. Controllers such as Karpenter write Events with the same reason.
    pub fn selection(namespace: Option<String>, pod_uid: Option<&str>) -> Selection {
        let pod = pod_uid.map(|uid| format!(",involvedObject.uid={uid}")).unwrap_or_default();
        Selection { namespace, labels: None, fields: Some(format!("reason=Evicted,source=kubelet{pod}")) }
    }

    pub fn pod_uid(&self) -> &str {
        &self.involved_object.uid
    }
}

impl Followed for EvictionEvent {
    const RESOURCE: Resource = Resource { group: "", version: "v1", plural: "events" };

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}
