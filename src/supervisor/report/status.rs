//! The status, as `status.json`, `/status` and the `status` command show it.
//! Fields may be added, and never removed or changed.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::{Duration, SystemTime};

use serde::{Deserialize, Serialize};
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::{JoinHandle, spawn_local};

use super::deadline::source_name;
use super::events::{self, RunnerFields};
use super::run_record::{JobLabel, RunRecord};
use crate::lifecycle::{DeadlineSource, GracePeriod, Phase};
use crate::os::blind_spot::Source;
use crate::os::duration::human;
use crate::os::off_loop;
use crate::runner::JobIdentity;
use crate::state_dir::{FORMAT_VERSION, write_status};

/// The supervisor's status. A status that is read back may come from another version of the supervisor, so any field
/// may be missing, and any name may be unknown.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Status {
    version: u32,
    pub phase: String,
    runner: Option<RunnerFields>,
    job: Option<JobIdentity>,
    stop_reason: Option<String>,
    cause: Option<String>,
    deadlines: Option<DeadlineFields>,
    deadline_source: Option<String>,
    grace_period: GraceFields,
    runner_version: Option<String>,
    blind_spots: Vec<BlindSpotFields>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct BlindSpotFields {
    source: String,
    message: String,
}

/// The stop's deadlines, as UTC timestamps.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct DeadlineFields {
    job: String,
    abort: String,
    exit: String,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
struct GraceFields {
    seconds: Option<u64>,
    source: String,
    problem: Option<String>,
}

impl Status {
    /// A status that has a phase, and no runner, job or stop.
    pub fn bare(phase: Phase) -> Self {
        Self::new(phase, &RunRecord::new(GracePeriod::Unset))
    }

    pub(super) fn new(phase: Phase, record: &RunRecord) -> Self {
        let wall = |time| events::timestamp(record.started + time);
        Self {
            version: FORMAT_VERSION,
            phase: phase.name().into(),
            runner: RunnerFields::of(record),
            job: phase.has_job().then(|| record.current_job().unwrap_or_default()),
            stop_reason: record.stop.as_ref().map(|(reason, _)| events::reason_name(reason).into()),
            cause: record.cause().map(|cause| cause.name().into()),
            deadlines: record.schedule.and_then(|schedule| schedule.deadlines).map(|deadlines| DeadlineFields {
                job: wall(deadlines.job),
                abort: wall(deadlines.abort),
                exit: wall(deadlines.end),
            }),
            deadline_source: record.schedule.map(|schedule| source_name(schedule.source).into()),
            grace_period: GraceFields {
                seconds: record.grace.period.map(|period| period.as_secs()),
                source: source_name(record.grace.source).into(),
                problem: record.grace.problem.clone(),
            },
            runner_version: record.runner_version.clone(),
            blind_spots: (record.blind_spots.iter())
                .map(|spot| BlindSpotFields { source: spot.source.name().into(), message: spot.to_string() })
                .collect(),
        }
    }

    /// Parses a status. Also returns the raw JSON, which may have fields that this version does not know.
    pub fn parse(json: &[u8]) -> Option<(Self, Value)> {
        let json = serde_json::from_slice(json).ok().filter(Value::is_object)?;
        Some((Self::deserialize(&json).ok()?, json))
    }

    pub fn json(&self) -> Value {
        serde_json::json!(self)
    }

    /// Sets the current phase and the time left in `json`, the JSON object of this status. Values that were stored in a
    /// file would be stale.
    pub fn up_to_date(&self, mut json: Value) -> Value {
        json["phase"] = self.phase.clone().into();
        json["job_seconds_left"] = self.time_left().map(|left| left.as_secs()).into();
        json
    }

    /// Whether the runner is in service.
    pub fn ready(&self) -> bool {
        self.is(Phase::Idle) || self.is(Phase::Busy)
    }

    /// The message of the blind spot for `source`, if that source is lost.
    pub fn blind_spot(&self, source: Source) -> Option<String> {
        let spot = self.blind_spots.iter().find(|spot| spot.source == source.name())?;
        Some(spot.message.replace(char::is_control, " "))
    }

    pub fn text(&self) -> String {
        let runner = self.runner.as_ref().and_then(|runner| {
            Some(format!("{:?}, {}", runner.name.as_ref()?, if runner.ephemeral { "ephemeral" } else { "persistent" }))
        });
        let job = self.job.as_ref().map(|job| JobLabel { job, in_full: true }.to_string());
        let problem = self.grace_period.problem.as_ref().map(|problem| problem.replace(char::is_control, " "));
        let lines = [
            ("phase:", Some(self.phase.clone())),
            ("runner:", runner),
            ("job:", job.map(|job| job.trim_start_matches("job ").to_owned())),
            ("stop:", self.stop_reason.clone()),
            ("cause:", self.cause.clone()),
            ("time left:", self.time_left_text()),
            ("problem:", problem.map(|problem| format!("cannot read the pod's grace period: {problem}"))),
        ];
        let blind_spots = self.blind_spots.iter().map(|spot| spot.message.replace(char::is_control, " "));
        lines
            .into_iter()
            .chain(blind_spots.map(|message| ("problem:", Some(message))))
            .filter_map(|(name, value)| Some(format!("{name:<11}{}", value?)))
            .collect::<Vec<_>>()
            .join("\n")
    }

    fn is(&self, phase: Phase) -> bool {
        self.phase == phase.name()
    }

    fn time_left(&self) -> Option<Duration> {
        let deadline = humantime::parse_rfc3339(&self.deadlines.as_ref()?.job).ok()?;
        self.is(Phase::Draining).then(|| deadline.duration_since(SystemTime::now()).unwrap_or_default())
    }

    fn time_left_text(&self) -> Option<String> {
        match (self.time_left(), &self.deadline_source) {
            (Some(left), Some(source)) => Some(format!("{} (from: {})", human(left), source.escape_debug())),
            (Some(left), None) => Some(human(left)),
            (None, Some(source)) if self.is(Phase::Draining) && source == source_name(DeadlineSource::Notice) => {
                Some("until the pod is stopped".into())
            }
            (None, Some(_)) if self.is(Phase::Draining) => Some("until the kubelet's last call".into()),
            (None, _) => None,
        }
    }
}

/// Writes `status.json` in the background, always with the latest status.
pub struct StatusFile {
    latest: watch::Sender<String>,
    last_write_failed: Rc<Cell<bool>>,
    writer: JoinHandle<()>,
}

impl StatusFile {
    pub fn start(dir: PathBuf) -> Self {
        let (latest, mut updates) = watch::channel(String::new());
        let last_write_failed = Rc::<Cell<bool>>::default();
        let failed = last_write_failed.clone();
        let writer = spawn_local(async move {
            let mut warned = false;
            while updates.changed().await.is_ok() {
                let (dir, json) = (dir.clone(), updates.borrow_and_update().clone());
                let result = off_loop(move || write_status(&dir, &json)).await;
                failed.set(result.is_err());
                if let Err(error) = result
                    && !std::mem::replace(&mut warned, true)
                {
                    tracing::warn!(
                        "cannot write status.json: {error}; it is out of date, and nothing else is affected"
                    );
                }
            }
        });
        Self { latest, last_write_failed, writer }
    }

    /// Queues `json` to be written. None means that the status is unchanged; it is then written again only if the last
    /// write failed.
    pub fn update(&self, json: Option<String>) {
        match json {
            Some(json) => _ = self.latest.send_replace(json),
            None => _ = self.latest.send_if_modified(|_| self.last_write_failed.take()),
        }
    }

    pub fn write_again(&self) {
        self.latest.send_if_modified(|json| !json.is_empty());
    }

    pub async fn finish(self) {
        drop(self.latest);
        let _ = self.writer.await;
    }
}
