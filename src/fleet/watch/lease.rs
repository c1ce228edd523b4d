//! The Lease that names the one instance of `watch` that counts, and holds its checkpoint.
//!
//! The holder writes the checkpoint before it shows a count, and the API server refuses a write that rests on an old
//! version. So an instance that has been replaced shows nothing that its successor will count, whatever their clocks.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};
use tracing::warn;

use super::checkpoint::Checkpoint;
use crate::clients::kube::{CallError, Session};

const ANNOTATION: &str = "runner-supervisor/checkpoint";

/// The holder writes at least this often.
pub const RENEWAL: Duration = Duration::from_secs(10);
/// A standby takes over a Lease that has not changed for this long.
const EXPIRY: Duration = Duration::from_secs(30);
const STANDBY_POLL: Duration = Duration::from_secs(2);

/// The API server allows 256 KiB of annotations. A checkpoint takes 8 bytes for each busy runner.
const CHECKPOINT_LIMIT: usize = 250 * 1024;
/// etcd keeps every version for some minutes, so a large checkpoint is written less often.
const BYTES_PER_SECOND: f64 = 32.0 * 1024.0;

pub struct Lease {
    session: Session,
    pub name: String,
    /// The pod's name, and a suffix that tells this process from an earlier one in the same pod.
    identity: String,
    /// The version that was last read or written. None if the Lease does not exist.
    version: Option<String>,
    /// How long to wait after the last write before the next.
    pub pause: Duration,
}

#[derive(Debug, thiserror::Error)]
pub enum WriteError {
    #[error("{0} has taken over")]
    Replaced(String),
    #[error(transparent)]
    Call(#[from] CallError),
}

impl Lease {
    pub fn new(session: Session, name: String, pod: &str) -> Self {
        let identity = format!("{pod}_{:08x}", fastrand::u32(..));
        Self { session, name, identity, version: None, pause: Duration::ZERO }
    }

    /// Takes the Lease from whoever has it, and returns the checkpoint in it. The newest instance is the one that will
    /// stay, in a rollout as after a crash.
    pub async fn take(&mut self) -> Result<Option<Checkpoint>, CallError> {
        let lease = self.read().await?;
        let text = lease["metadata"]["annotations"][ANNOTATION].as_str();
        self.write(text, true).await?;
        let unreadable =
            |error: &_| warn!("the checkpoint in the Lease {} is unreadable, and is dropped: {error}", self.name);
        Ok(text.and_then(|text| serde_json::from_str(text).inspect_err(unreadable).ok()))
    }

    /// Writes the checkpoint. Unless `keep` is set, it also gives the Lease up.
    pub async fn save(&mut self, checkpoint: Option<Checkpoint>, keep: bool) -> Result<(), WriteError> {
        let text = checkpoint.map(|checkpoint| json!(checkpoint).to_string()).filter(|it| it.len() < CHECKPOINT_LIMIT);
        let Err(error) = self.write(text.as_deref(), keep).await else { return Ok(()) };
        // An earlier write may have been stored though its answer was lost, and then only the version is behind.
        let before = self.version.clone();
        match holder(&self.read().await?) {
            holder if self.version.is_none() || holder == self.identity => Err(error.into()),
            holder => {
                self.version = before;
                Err(WriteError::Replaced(if holder.is_empty() { "another instance" } else { holder }.into()))
            }
        }
    }

    /// Waits until the holder has given the Lease up, or has stopped renewing it.
    pub async fn wait_until_free(&mut self) {
        let mut unchanged_since = Instant::now();
        loop {
            sleep(STANDBY_POLL).await;
            let before = self.version.clone();
            match self.read().await {
                Ok(lease)
                    if holder(&lease).is_empty() || self.version == before && unchanged_since.elapsed() > EXPIRY =>
                {
                    return;
                }
                Ok(_) if self.version == before => {}
                _ => unchanged_since = Instant::now(),
            }
        }
    }

    async fn read(&mut self) -> Result<Value, CallError> {
        let lease = match self.call(Method::GET, None).await {
            Err(CallError::NotFound(_)) => Value::Null,
            answer => answer?,
        };
        self.version = version(&lease);
        Ok(lease)
    }

    async fn write(&mut self, checkpoint: Option<&str>, keep: bool) -> Result<(), CallError> {
        let lease = json!({
            "apiVersion": "coordination.k8s.io/v1",
            "kind": "Lease",
            "metadata": {
                "name": self.name,
                "resourceVersion": self.version,
                "annotations": checkpoint.map(|text| json!({ANNOTATION: text})),
            },
            "spec": {
                "holderIdentity": keep.then_some(&self.identity),
                "leaseDurationSeconds": EXPIRY.as_secs(),
                "renewTime": humantime::format_rfc3339_micros(SystemTime::now().max(SystemTime::UNIX_EPOCH)).to_string(),
            },
        });
        let method = if self.version.is_some() { Method::PUT } else { Method::POST };
        self.version = version(&self.call(method, Some(&lease)).await?);
        self.pause = Duration::from_secs_f64(checkpoint.map_or(0, str::len) as f64 / BYTES_PER_SECOND);
        Ok(())
    }

    async fn call(&mut self, method: Method, body: Option<&Value>) -> Result<Value, CallError> {
        let name = if method == Method::POST { String::new() } else { format!("/{}", self.name) };
        let path = |namespace: &str| format!("/apis/coordination.k8s.io/v1/namespaces/{namespace}/leases{name}");
        self.session.request(method, path, body).await
    }
}

fn version(lease: &Value) -> Option<String> {
    lease["metadata"]["resourceVersion"].as_str().map(str::to_owned)
}

fn holder(lease: &Value) -> &str {
    lease["spec"]["holderIdentity"].as_str().unwrap_or_default()
}
