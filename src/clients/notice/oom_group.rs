//! The question that a pod asks its relay before its runner starts: whether `memory.oom.group` is going to be cleared.
//! Both the relay's answer and the pod's client are here.

use std::time::Duration;

use reqwest::{Method, StatusCode};
use serde::{Deserialize, Serialize};

use super::metadata::Service;
use super::relayed::POD_HEADER;
use super::source::{NoticeConfig, NoticeSource};

pub const PATH: &str = "/oom-group";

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

    /// Returns None if no relay has answered within `limit`. A relay that does not know the route clears nothing.
    pub async fn will_clear(&self, limit: Duration) -> Option<bool> {
        let answer = self.relay.call(Method::GET, PATH, Some((POD_HEADER, self.pod_uid.as_str())), limit).await.ok()?;
        if answer.status == StatusCode::NOT_FOUND {
            return Some(false);
        }
        answer.json().ok().map(|message: Message| message.will_clear)
    }
}
