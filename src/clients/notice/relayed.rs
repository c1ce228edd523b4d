//! The protocol between a relay and its pods: the relay's encoding, and the pod's client. A pod and its relay may be of
//! different versions, so fields may be added but never changed or removed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};
use tokio::time::Instant;

use super::metadata::{METADATA_TIMEOUT, PollError, Service};
use super::source::{Health, Notice, PodDeletion, SourceState, time_left};
use crate::os::duration::LONGEST;

/// The relay's route for notices. With `?known=TAG`, the relay holds the request until its state has a different tag.
pub const PATH: &str = "/notice";
/// The header in which a pod gives its UID, to be told of its own deletion.
pub const POD_HEADER: &str = "Runner-Pod-Uid";
/// The header with which a pod says that it has been asked to stop. The relay then looks for the reason.
pub const STOPPING_HEADER: &str = "Runner-Pod-Stopping";
/// The port that `RUNNER_STOP_NOTICE=node:ADDRESS` stands for, and on which the chart's relay listens.
pub const PORT: u16 = 9479;
const VERSION: u32 = 1;
const NO_RELAY: &str = "is `runner-supervisor relay` running on this node?";
/// The most characters that are kept of a relay's problem, which goes into each pod's log and status.
const LONGEST_PROBLEM: usize = 500;

/// A relay answers a held request after this long even if nothing has changed, so that a pod can detect a hung relay.
pub const RELAY_HOLD: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Message {
    version: u32,
    tag: String,
    notice: Option<Content>,
    /// Whether the relay can read its source. If this is false and there is no `problem`, the source has not answered
    /// yet.
    working: bool,
    problem: Option<String>,
    deletion: Option<Deletion>,
    eviction: Option<String>,
}

#[derive(Serialize, Deserialize)]
struct Deletion {
    grace_seconds: u64,
    pod_grace_seconds: u64,
    within_ms: u64,
    disruption: Option<String>,
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Content {
    MachineEnds {
        within_ms: u64,
        /// The relay does not know how much time is left, and `within_ms` is the least that there may be.
        #[serde(default, skip_serializing_if = "std::ops::Not::not")]
        undated: bool,
    },
    Stop,
    /// The machine will go at an unknown time. An unknown kind from a newer relay is read as this kind too, so that it
    /// stops new work but ends no job.
    #[serde(other)]
    MachineLeaves,
}

/// Returns the tag that identifies a state. The tag is a hash of the state alone, so it stays valid across a relay's
/// restart.
pub fn tag(state: &SourceState) -> String {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(state).to_string()
}

pub fn encode(state: &SourceState) -> String {
    let millis_left = |end| time_left(end).as_millis() as u64;
    let notice = state.notice.map(|notice| match notice {
        Notice::MachineEnds(end) => Content::MachineEnds { within_ms: millis_left(end), undated: false },
        Notice::MachineIsEnding => Content::MachineEnds { within_ms: 0, undated: true },
        Notice::Stop => Content::Stop,
        Notice::MachineLeaves => Content::MachineLeaves,
    });
    let problem = if let Health::Failing(cause) = &state.health { Some(cause.clone()) } else { None };
    let deletion = state.deletion.as_ref().map(|deletion| Deletion {
        grace_seconds: deletion.period.as_secs(),
        pod_grace_seconds: deletion.pod_period.as_secs(),
        within_ms: millis_left(deletion.end),
        disruption: deletion.disruption.clone(),
    });
    let working = state.health == Health::Working;
    let eviction = state.eviction.clone();
    let message = Message { version: VERSION, tag: tag(state), notice, working, problem, deletion, eviction };
    format!("{}\n", serde_json::json!(message))
}

/// The client with which a pod long-polls its relay.
pub(super) struct RelayClient {
    service: Service,
    pod_uid: Option<String>,
    /// The tag of the relay's last answer.
    known: String,
    /// Whether the last call was answered. The next one is then held until the relay has news.
    pub is_up_to_date: bool,
}

impl RelayClient {
    pub fn new(service: Service, pod_uid: Option<String>) -> Self {
        Self { service, pod_uid, known: String::new(), is_up_to_date: false }
    }

    /// Waits for the relay's next answer. Returns the relay's state, and whether that differs from the previous state.
    /// The relay answers at once to the first call, and to the first call after one that failed or was cancelled.
    pub async fn next(&mut self, is_stopping: bool) -> Result<(SourceState, bool), PollError> {
        let (known, hold) =
            if std::mem::take(&mut self.is_up_to_date) { (&*self.known, RELAY_HOLD) } else { ("", Duration::ZERO) };
        let (path, pod) = (format!("{PATH}?known={known}"), self.pod_uid.as_deref().map(|uid| (POD_HEADER, uid)));
        let headers = pod.into_iter().chain(is_stopping.then_some((STOPPING_HEADER, "true")));
        let answer = self.service.call(Method::GET, &path, headers, METADATA_TIMEOUT + hold).await;
        let message: Message = answer.and_then(|answer| answer.json()).map_err(|error| error.with_advice(NO_RELAY))?;
        let notice = message.notice.map(|content| match content {
            Content::MachineEnds { undated: true, .. } => Notice::MachineIsEnding,
            Content::MachineEnds { within_ms, .. } => Notice::ends_in(Duration::from_millis(within_ms)),
            Content::Stop => Notice::Stop,
            Content::MachineLeaves => Notice::MachineLeaves,
        });
        let health = match message.problem {
            Some(cause) => {
                Health::Failing(format!("the relay says: {}", String::from_iter(cause.chars().take(LONGEST_PROBLEM))))
            }
            None if message.working => Health::Working,
            None => Health::Unknown,
        };
        let deletion = message.deletion.map(|deletion| PodDeletion {
            period: Duration::from_secs(deletion.grace_seconds).min(LONGEST),
            pod_period: Duration::from_secs(deletion.pod_grace_seconds).min(LONGEST),
            end: Instant::now() + Duration::from_millis(deletion.within_ms).min(LONGEST),
            disruption: deletion.disruption,
        });
        self.is_up_to_date = true;
        let has_changed = std::mem::replace(&mut self.known, message.tag) != self.known;
        Ok((SourceState { notice, health, deletion, eviction: message.eviction }, has_changed))
    }
}
