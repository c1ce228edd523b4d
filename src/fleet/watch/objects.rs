//! The fields that `watch` reads of the API's objects. None of these objects is kept or logged, since a pod's spec may
//! hold secrets.

use std::collections::BTreeMap;
use std::marker::PhantomData;
use std::time::SystemTime;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use serde_json::value::RawValue;

use crate::clients::kube::{Followed, Resource};

/// A `resourceVersion`. It is etcd's revision, so it also orders the changes of a pod and of its EphemeralRunner.
pub type Version = u64;

/// A digest of a UID, which is short enough for the checkpoint.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key(pub [u8; 6]);

impl Key {
    pub fn of(uid: &str) -> Self {
        let digest = ring::digest::digest(&ring::digest::SHA256, uid.as_bytes());
        Self(digest.as_ref().first_chunk().copied().unwrap_or_default())
    }
}

pub type Labels = BTreeMap<String, String>;

/// A field that stays as text until it is asked for. A pod changes about ten times, and these are read only once.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(transparent)]
pub struct Deferred<T>(Option<Box<RawValue>>, PhantomData<T>);

impl<T: DeserializeOwned + Default> Deferred<T> {
    pub fn parse(&self) -> T {
        self.0.as_ref().and_then(|json| serde_json::from_str(json.get()).ok()).unwrap_or_default()
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Metadata {
    pub name: String,
    pub namespace: String,
    pub uid: String,
    resource_version: String,
    pub labels: Deferred<Labels>,
    pub annotations: Annotations,
    pub owner_references: Vec<Reference>,
    pub finalizers: Vec<String>,
    #[serde(deserialize_with = "timestamp")]
    pub deletion_timestamp: Option<SystemTime>,
    pub deletion_grace_period_seconds: Option<u32>,
}

impl Metadata {
    pub fn version(&self) -> Version {
        self.resource_version.parse().unwrap_or_default()
    }

    pub fn owner(&self, kind: &str) -> Option<&Reference> {
        self.owner_references.iter().find(|owner| owner.kind == kind)
    }
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct Annotations {
    /// Legacy ARC sets this once it has removed the runner from GitHub, which refuses that during a job.
    #[serde(rename = "actions-runner/unregistration-complete-timestamp")]
    pub unregistered: Option<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Reference {
    pub kind: String,
    pub name: String,
    pub uid: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Metadata,
    pub spec: PodSpec,
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: String,
    pub containers: Deferred<Vec<Container>>,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    pub name: String,
    image: String,
    command: Vec<String>,
    args: Vec<String>,
    env: Vec<Named>,
    env_from: Vec<Named>,
    pub lifecycle: Value,
}

#[derive(Clone, Debug, Default, Deserialize, Serialize)]
#[serde(default)]
struct Named {
    name: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: String,
    pub reason: String,
    pub message: String,
    pub conditions: Vec<Condition>,
    pub container_statuses: Vec<ContainerStatus>,
}

impl PodStatus {
    pub fn condition(&self, kind: ConditionType, status: ConditionStatus) -> Option<&Condition> {
        self.conditions.iter().find(|condition| condition.r#type == kind && condition.status == status)
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ConditionType {
    Ready,
    ContainersReady,
    DisruptionTarget,
    #[default]
    #[serde(other)]
    Other,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Deserialize)]
pub enum ConditionStatus {
    True,
    False,
    #[default]
    #[serde(other)]
    Unknown,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Condition {
    r#type: ConditionType,
    status: ConditionStatus,
    pub reason: String,
    pub message: String,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ContainerStatus {
    pub name: String,
    pub restart_count: u32,
    pub state: ContainerState,
    pub last_state: ContainerState,
}

#[derive(Clone, Debug, Default, Deserialize)]
pub struct ContainerState {
    pub running: Option<Running>,
    pub terminated: Option<Terminated>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Running {}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Terminated {
    pub exit_code: i32,
    pub reason: String,
    pub message: String,
    #[serde(deserialize_with = "timestamp")]
    pub finished_at: Option<SystemTime>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct EphemeralRunner {
    pub metadata: Metadata,
    pub status: EphemeralRunnerStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct EphemeralRunnerStatus {
    pub job_id: String,
    pub job_request_id: u64,
    pub job_repository_name: String,
    pub workflow_run_id: u64,
}

impl Followed for Pod {
    const RESOURCE: Resource = Resource::PODS;

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

impl Followed for EphemeralRunner {
    const RESOURCE: Resource =
        Resource { group: "actions.github.com", version: "v1alpha1", plural: "ephemeralrunners" };

    fn resource_version(&self) -> &str {
        &self.metadata.resource_version
    }
}

/// The kubelet writes null for a time that it does not know.
fn timestamp<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<SystemTime>, D::Error> {
    Ok(Option::<String>::deserialize(deserializer)?.and_then(|text| humantime::parse_rfc3339(&text).ok()))
}
