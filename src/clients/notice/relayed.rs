//! The protocol between a relay and its pods: the relay's encoding, and the pod's client. A pod and its relay may be of
//! different versions, so fields may be added but never changed or removed.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::metadata::{METADATA_TIMEOUT, PollError, Service};
use super::source::{Health, Notice, SourceState, time_left};

/// The relay's route for notices. With `?known=TAG`, the relay holds the request until its state has a different tag.
pub const PATH: &str = "/notice";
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
}

#[derive(Serialize, Deserialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
enum Content {
    MachineEnds {
        within_ms: u64,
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
    let notice = state.notice.map(|notice| match notice {
        Notice::MachineEnds(end) => Content::MachineEnds { within_ms: time_left(end).as_millis() as u64 },
        Notice::Stop => Content::Stop,
        Notice::MachineLeaves => Content::MachineLeaves,
    });
    let problem = if let Health::Failing(cause) = &state.health { Some(cause.clone()) } else { None };
    let message =
        Message { version: VERSION, tag: tag(state), notice, working: state.health == Health::Working, problem };
    format!("{}\n", serde_json::json!(message))
}

/// The client with which a pod long-polls its relay.
pub(super) struct RelayClient {
    service: Service,
    known: String,
}

impl RelayClient {
    pub fn new(service: Service) -> Self {
        Self { service, known: String::new() }
    }

    /// Waits for the relay's next answer. Returns the relay's state, and whether that differs from the previous state.
    /// The relay answers at once to the first call, and to the first call after a failure.
    pub async fn next(&mut self) -> Result<(SourceState, bool), PollError> {
        let known = std::mem::take(&mut self.known);
        let limit = METADATA_TIMEOUT + if known.is_empty() { Duration::ZERO } else { RELAY_HOLD };
        let answer = self.service.call(Method::GET, &format!("{PATH}?known={known}"), None, limit).await;
        let message: Message = answer.and_then(|answer| answer.json()).map_err(|error| error.with_advice(NO_RELAY))?;
        let notice = message.notice.map(|content| match content {
            Content::MachineEnds { within_ms } => Notice::ends_in(Duration::from_millis(within_ms)),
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
        self.known = message.tag;
        Ok((SourceState { notice, health }, self.known != known))
    }
}
