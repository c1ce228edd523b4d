//! Reads notices from Compute Engine's metadata server, which says whether the machine has been preempted, but not
//! when.

use std::time::Duration;

use tokio::time::Instant;

use super::metadata::{PollResult, Service};
use super::source::Notice;

const HIDDEN: &str = "Workload Identity hides it from pods: run `runner-supervisor relay` on the node";

pub struct Gcp {
    service: Service,
    window: Duration,
    /// When the machine was last seen not to be preempted. The preemption came no earlier, so `window` counts from
    /// here. A reader that starts during a preemption, as a restarted relay does, cannot tell how much is left.
    last_unmarked: Option<Instant>,
}

impl Gcp {
    pub fn new(service: Service, window: Duration) -> Self {
        Self { service, window, last_unmarked: None }
    }

    pub async fn poll(&mut self) -> PollResult {
        let asked = Instant::now();
        let answer =
            self.service.get("/computeMetadata/v1/instance/preempted", Some(("Metadata-Flavor", "Google"))).await?;
        match answer.text().map_err(|error| error.with_advice(HIDDEN))?.to_ascii_uppercase().as_str() {
            "FALSE" => {
                self.last_unmarked = Some(asked);
                Ok(None)
            }
            "TRUE" => Ok(Some(
                self.last_unmarked.map_or(Notice::MachineIsEnding, |since| Notice::MachineEnds(since + self.window)),
            )),
            _ => Err(answer.unreadable()),
        }
    }
}
