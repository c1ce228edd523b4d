//! The texts that tell a job and its author of a stop: the annotation, and the content of `runner-stop.json`.

use serde::Serialize;

use super::events::{reason_name, timestamp};
use super::run_record::RunRecord;
use super::storage_texts;
use crate::lifecycle::{ANNOTATION_PREFIX, Cause, DeadlineSource, Eviction, Request};
use crate::os::duration::human;

/// The format version of `runner-stop.json`. Fields may be added, but never removed or changed.
const STOP_FILE_VERSION: u32 = 1;

#[derive(Serialize)]
struct StopFile {
    version: u32,
    reason: &'static str,
    cause: Cause,
    deadline: Option<String>,
}

/// The annotation for a job that a stop ends: one line, with no user-supplied text in it. None unless a stop has set
/// the job a deadline.
pub fn annotation(record: &RunRecord) -> Option<String> {
    let (schedule, (_, since)) = (record.schedule?, record.stop.as_ref()?);
    if let Some(eviction) = schedule.eviction {
        let text = storage_texts::evicted(eviction);
        return Some(match eviction {
            Eviction::StorageLimit(..) => format!("Out of disk: {text}"),
            Eviction::NodePressure(_) => format!("{ANNOTATION_PREFIX}{text} It may pass if it is run again."),
            Eviction::Suspected => format!("{ANNOTATION_PREFIX}{text}"),
        });
    }
    let cause = match (schedule.request, schedule.cause) {
        (Request::Abort, _) => "it was told to abort (SIGQUIT or a second SIGINT)",
        (Request::MachineEnds { .. } | Request::MachineLeaves, _) | (_, Cause::Reclaimed) => {
            "a notice said that its machine is going away"
        }
        (_, Cause::Drained) => "its pod was evicted, as when its node is drained",
        (_, Cause::Preempted) => "its pod was preempted by one of higher priority",
        (_, Cause::Deleted | Cause::NodeLost) => "its pod was deleted",
        (Request::Notice, _) => "a notice asked it to stop",
        (Request::KubeletHook { .. } | Request::LastCall, _) => {
            "Kubernetes stopped its pod (prestop), as it does for a deletion, an eviction or a failed probe"
        }
        (Request::PreStop, _) => "its container was told to stop (prestop)",
        (Request::Terminate, _) => "its container was told to stop (SIGTERM)",
        (Request::Interrupt, _) => "its container was told to stop (SIGINT)",
    };
    let had = human(schedule.deadlines?.job.saturating_sub(*since));
    let why_so_short = match schedule.source {
        DeadlineSource::SpotWarning => {
            " It had no longer because the runner's source of spot notices did not answer, so its machine may have been \
             about to go; whoever operates the runners can mend that."
        }
        _ => "",
    };
    Some(format!(
        "{ANNOTATION_PREFIX}The runner was taken away: {cause}. The job had {had} to finish, and was then ended.\
         {why_so_short} It may pass if it is run again."
    ))
}

/// The content of `runner-stop.json`. None unless a stop was requested: a runner that only retires lets its job take
/// all the time it needs.
pub fn stop_file(record: &RunRecord) -> Option<String> {
    let (schedule, (reason, _)) = (record.schedule?, record.stop.as_ref()?);
    let deadline = schedule.deadlines.map(|deadlines| timestamp(record.started + deadlines.job));
    let content = StopFile { version: STOP_FILE_VERSION, reason: reason_name(reason), cause: schedule.cause, deadline };
    Some(format!("{}\n", serde_json::json!(content)))
}
