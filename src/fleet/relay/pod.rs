//! The fields of a pod that the relay reads.

use std::net::IpAddr;
use std::time::{Duration, SystemTime};

use serde::Deserialize;
use serde_json::Value;
use serde_json::value::RawValue;

use crate::clients::kube::{Followed, Resource};
use crate::fleet::inject::running;
use crate::fleet::manifest::Node;
use crate::os::duration::LONGEST;

#[derive(Clone, Debug, Deserialize)]
pub(super) struct Pod {
    metadata: Metadata,
    spec: Spec,
    #[serde(default)]
    status: Status,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Metadata {
    uid: String,
    #[serde(default)]
    namespace: String,
    resource_version: String,
    #[serde(default)]
    name: String,
    labels: Option<Box<RawValue>>,
    deletion_timestamp: Option<String>,
    deletion_grace_period_seconds: Option<i64>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Spec {
    termination_grace_period_seconds: i64,
    #[serde(default)]
    host_network: bool,
    containers: Option<Box<RawValue>>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Status {
    phase: String,
    #[serde(rename = "podIPs")]
    addresses: Vec<Address>,
    conditions: Vec<Condition>,
    container_statuses: Vec<ContainerStatus>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct ContainerStatus {
    name: String,
    /// As in `containerd://ID`.
    #[serde(rename = "containerID")]
    id: String,
    state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
struct ContainerState {
    running: Option<serde::de::IgnoredAny>,
}

#[derive(Clone, Debug, Deserialize)]
struct Address {
    ip: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct Condition {
    r#type: String,
    status: String,
    reason: Option<String>,
}

impl Followed for Pod {
    const RESOURCE: Resource = Resource::PODS;

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Pod {
    pub fn uid(&self) -> &str {
        &self.metadata.uid
    }

    pub fn namespace(&self) -> &str {
        &self.metadata.namespace
    }

    pub fn own_period(&self) -> Duration {
        period(self.spec.termination_grace_period_seconds)
    }

    pub fn deletion_period(&self) -> Option<Duration> {
        self.metadata.deletion_grace_period_seconds.map(period)
    }

    /// When the deletion's period ends by the API server's clock, rounded down to a second.
    pub fn deletion_end(&self) -> Option<SystemTime> {
        humantime::parse_rfc3339(self.metadata.deletion_timestamp.as_deref()?).ok()
    }

    /// The reason of the `DisruptionTarget` condition. The condition turns false if no deletion follows it.
    pub fn disruption(&self) -> Option<String> {
        let is_disruption = |it: &&Condition| it.r#type == "DisruptionTarget" && it.status == "True";
        self.status.conditions.iter().find(is_disruption)?.reason.clone()
    }

    pub fn full_name(&self) -> String {
        format!("{}/{}", self.metadata.namespace, self.metadata.name)
    }

    /// The name of the runner's container, if this is a runner's pod.
    pub fn runners_container(&self) -> Option<String> {
        let parse = |json: &Option<Box<RawValue>>| serde_json::from_str::<Value>(json.as_ref()?.get()).ok();
        let (containers, labels) = (Node::from(parse(&self.spec.containers)?), parse(&self.metadata.labels));
        let has_label = |name: &str| labels.as_ref().is_some_and(|labels| labels.get(name).is_some());
        let (index, _) =
            running::runner(containers.items(), has_label).filter(|_| !running::is_a_jobs_pod(has_label))?;
        Some(containers.items().get(index)?.name().into())
    }

    /// The runtime's id of a container, while that runs.
    pub fn running_id(&self, name: &str) -> Option<&str> {
        let status = self.status.container_statuses.iter().find(|it| it.name == name && it.state.running.is_some())?;
        status.id.split_once("://").map(|(_, id)| id).filter(|id| !id.is_empty())
    }

    /// The addresses that only this pod has. One on the host's network shows the node's, and one that has ended still
    /// shows those that it has given back.
    pub fn own_addresses(&self) -> Vec<IpAddr> {
        let has_own = !self.spec.host_network && !["Succeeded", "Failed"].contains(&self.status.phase.as_str());
        self.status.addresses.iter().filter(|_| has_own).filter_map(|address| address.ip.parse().ok()).collect()
    }
}

/// Kubernetes takes a negative period to mean one second.
fn period(seconds: i64) -> Duration {
    Duration::from_secs(seconds.try_into().unwrap_or(1)).min(LONGEST)
}
