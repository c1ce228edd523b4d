//! What a relay says, from both sides. Pods and relays of different versions meet, so fields are only ever added.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::Duration;

use reqwest::Method;
use serde::{Deserialize, Serialize};

use super::metadata::{METADATA_TIMEOUT, Miss, Service};
use super::source::{Health, Notice, SourceState, time_left};

/// With `?known=TAG`, the answer waits until there is something else to say.
pub const PATH: &str = "/notice";
const VERSION: u32 = 1;
const NO_RELAY: &str = "is `runner-supervisor relay` running on this node?";
/// Of a relay's problem, which goes into each pod's log and status.
const LONGEST_PROBLEM: usize = 500;

/// A relay answers a held request after this long even with no news, so that a pod notices one that hangs.
pub const RELAY_HOLD: Duration = Duration::from_secs(30);

#[derive(Serialize, Deserialize)]
struct Message {
    version: u32,
    tag: String,
    notice: Option<Content>,
    /// Neither working nor with a problem, a relay has had no answer yet.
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
    /// A kind that a later relay adds also stops new work, and ends no job.
    #[serde(other)]
    MachineLeaves,
}

/// It follows from the state alone, so it holds across a relay's restart.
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

/// A pod's side.
pub(super) struct RelayClient {
    service: Service,
    known: String,
}

impl RelayClient {
    pub fn new(service: Service) -> Self {
        Self { service, known: String::new() }
    }

    /// Returns the relay's state, and whether it differs from the one before. The first call, and the first after
    /// a failure, is answered at once.
    pub async fn next(&mut self) -> Result<(SourceState, bool), Miss> {
        let known = std::mem::take(&mut self.known);
        let limit = METADATA_TIMEOUT + if known.is_empty() { Duration::ZERO } else { RELAY_HOLD };
        let answer = self.service.call(Method::GET, &format!("{PATH}?known={known}"), None, limit).await;
        let message: Message = answer.and_then(|answer| answer.json()).map_err(|miss| miss.advising(NO_RELAY))?;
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
