//! Reads notices from Azure's scheduled events. An event is never acknowledged, because acknowledging would start the
//! event early for every other pod on the machine.

use std::time::Duration;

use reqwest::Method;
use serde::Deserialize;

use super::metadata::{MAINTENANCE_HORIZON, METADATA_TIMEOUT, PollResult, Service};
use super::source::{Notice, until};

const HEADER: Option<(&str, &str)> = Some(("Metadata", "true"));

/// The timeout for the first call. Azure enables the scheduled events service at that call, which can take two minutes.
const FIRST_CALL_TIMEOUT: Duration = Duration::from_secs(130);

pub struct Azure {
    service: Service,
    machine: Option<String>,
    has_answered: bool,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Schedule {
    events: Vec<Event>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Event {
    event_type: String,
    resources: Vec<String>,
    /// The earliest time at which the event can start. Empty once the event has started.
    #[serde(default)]
    not_before: String,
}

impl Azure {
    pub fn new(service: Service) -> Self {
        Self { service, machine: None, has_answered: false }
    }

    /// Returns a notice for this machine's earliest event. Azure lists the events of a whole scale set or availability
    /// set, so they are filtered by the machine's name.
    pub async fn poll(&mut self) -> PollResult {
        let machine = match &self.machine {
            Some(name) => name,
            None => {
                let path = "/metadata/instance/compute/name?api-version=2021-02-01&format=text";
                self.machine.insert(self.service.get(path, HEADER).await?.text()?.to_owned())
            }
        };
        let limit = if self.has_answered { METADATA_TIMEOUT } else { FIRST_CALL_TIMEOUT };
        let path = "/metadata/scheduledevents?api-version=2020-07-01";
        let schedule: Schedule = self.service.call(Method::GET, path, HEADER, limit).await?.json()?;
        self.has_answered = true;
        // A Freeze pauses the machine for a few seconds, and keeps its memory.
        let ours = schedule.events.into_iter().filter(|event| {
            event.event_type != "Freeze" && event.resources.iter().any(|name| name.eq_ignore_ascii_case(machine))
        });
        let soonest =
            ours.map(|event| httpdate::parse_http_date(&event.not_before).map_or(Duration::ZERO, until)).min();
        Ok(soonest.filter(|&left| left <= MAINTENANCE_HORIZON).map(Notice::ends_in))
    }
}
