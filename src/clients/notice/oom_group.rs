//! The question that a pod asks its relay before its runner starts: whether `memory.oom.group` is going to be cleared.
//! Both the relay's answer and the pod's client are here.

use std::time::Duration;

use reqwest::StatusCode;
use serde::{Deserialize, Serialize};
use tokio::net::TcpStream;
use tokio::time::timeout;

use super::metadata::Service;
use super::relayed::POD_HEADER;
use super::source::{NoticeConfig, NoticeSource};

pub const PATH: &str = "/oom-group";
/// The relay is on the same node. This is how long a runner's start is delayed where a network policy drops the packets.
const CONNECT_TIMEOUT: Duration = Duration::from_millis(250);

#[derive(Serialize, Deserialize)]
struct Message {
    will_clear: bool,
}

pub fn encode(will_clear: bool) -> String {
    format!("{}\n", serde_json::json!(Message { will_clear }))
}

pub struct OomGroupClient {
    relay: Service,
    pod_uid: String,
}

impl OomGroupClient {
    /// Returns None unless the pod has a relay, and can tell it which pod asks.
    pub fn of(config: &NoticeConfig) -> Option<Self> {
        let NoticeSource::Relay(url) = &config.source else { return None };
        Some(Self { relay: Service(url.clone()), pod_uid: config.pod_uid.clone()? })
    }

    /// Whether a connection can be made at once. The node's kernel accepts it, however busy the relay is.
    pub async fn is_reachable(&self) -> bool {
        let (host, port) = (self.relay.0.host_str().unwrap_or_default(), self.relay.0.port_or_known_default());
        let connect = TcpStream::connect(format!("{host}:{}", port.unwrap_or_default()));
        matches!(timeout(CONNECT_TIMEOUT, connect).await, Ok(Ok(_)))
    }

    /// Returns None if no relay answers. One that does not know the route clears nothing.
    pub async fn will_clear(&self) -> Option<bool> {
        let answer = self.relay.get(PATH, Some((POD_HEADER, &self.pod_uid))).await.ok()?;
        if answer.status == StatusCode::NOT_FOUND {
            return Some(false);
        }
        answer.json().ok().map(|message: Message| message.will_clear)
    }
}
