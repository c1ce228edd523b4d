//! The status, as `status.json`, `/status` and the `status` command show it.
//! Fields may be added, and never removed or changed.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::deadline::source_name;
use super::story::{Named, Story};
use super::{events, human};
use crate::handshake::FORMAT_VERSION;
use crate::lifecycle::{GracePeriod, Phase};
use crate::runner::JobIdentity;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status(Value);

impl Status {
    /// With no runner to speak of.
    pub fn bare(phase: Phase) -> Self {
        Self::new(phase, &Story::new(GracePeriod::Unset))
    }

    pub(super) fn new(phase: Phase, story: &Story) -> Self {
        let (deadlines, grace) = (story.schedule.and_then(|schedule| schedule.deadlines), &story.grace);
        let wall = |time| events::timestamp(story.started + time);
        Self(json!({
            "version": FORMAT_VERSION,
            "phase": phase.name(),
            "runner": events::runner(story),
            "job": phase.has_job().then(|| story.current_job().unwrap_or_default()),
            "stop_reason": story.stop.as_ref().map(|(reason, _)| events::reason_name(reason)),
            "deadlines": deadlines.map(|deadlines| json!({"job": wall(deadlines.job), "abort": wall(deadlines.abort), "exit": wall(deadlines.end)})),
            "deadline_source": story.schedule.map(|schedule| source_name(schedule.source)),
            "grace_period": {"seconds": grace.period.map(|period| period.as_secs()), "source": source_name(grace.source), "problem": grace.problem},
        }))
    }

    /// It may come from another version, so nothing about its fields is assumed.
    pub fn parse(json: &[u8]) -> Option<Self> {
        serde_json::from_slice(json).ok().filter(Value::is_object).map(Self)
    }

    /// For the file of a supervisor that was killed.
    pub fn into_stopped(mut self) -> Self {
        self.0["phase"] = Phase::Stopped.name().into();
        self
    }

    pub fn json(&self) -> &Value {
        &self.0
    }

    /// With the time left, which in a file would go stale.
    pub fn json_now(&self) -> Value {
        let mut json = self.0.clone();
        json["job_seconds_left"] = self.time_left().map(|left| left.as_secs()).into();
        json
    }

    pub fn phase(&self) -> &str {
        self.0["phase"].as_str().unwrap_or("unknown")
    }

    /// Whether the runner is in service.
    pub fn ready(&self) -> bool {
        [Phase::Idle, Phase::Busy].iter().any(|phase| phase.name() == self.phase())
    }

    pub fn time_left(&self) -> Option<Duration> {
        let deadline = humantime::parse_rfc3339(self.0["deadlines"]["job"].as_str()?).ok()?;
        (self.phase() == Phase::Draining.name()).then(|| deadline.duration_since(SystemTime::now()).unwrap_or_default())
    }

    fn time_left_text(&self) -> Option<String> {
        match (self.time_left(), self.0["deadline_source"].as_str()) {
            (Some(left), Some(source)) => Some(format!("{} (from: {})", human(left), source.escape_debug())),
            (Some(left), None) => Some(human(left)),
            (None, Some(_)) if self.phase() == Phase::Draining.name() => Some("until the kubelet's last call".into()),
            (None, _) => None,
        }
    }

    pub fn text(&self) -> String {
        let (runner, job) = (&self.0["runner"], serde_json::from_value::<JobIdentity>(self.0["job"].clone()).ok());
        let lines = [
            Some(("phase", self.phase().to_owned())),
            runner["name"].as_str().map(|name| {
                (
                    "runner",
                    format!("{name:?}, {}", if runner["ephemeral"] == true { "ephemeral" } else { "persistent" }),
                )
            }),
            job.map(|job| {
                ("job", Named { job: &job, in_full: true }.to_string().trim_start_matches("job ").to_owned())
            }),
            self.0["stop_reason"].as_str().map(|reason| ("stop", reason.to_owned())),
            self.time_left_text().map(|left| ("time left", left)),
            self.0["grace_period"]["problem"].as_str().map(|problem| {
                ("problem", format!("cannot read the pod's grace period: {}", problem.replace(char::is_control, " ")))
            }),
        ];
        lines
            .into_iter()
            .flatten()
            .map(|(name, value)| format!("{:<11}{value}", format!("{name}:")))
            .collect::<Vec<_>>()
            .join("\n")
    }
}
