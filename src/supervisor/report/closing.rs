//! The closing record: one line that says why the runner ended. It goes to the log, and to the container's termination
//! log, which outlives the pod's log. There a line of JSON follows it, for `watch`.

use std::io::Write;
use std::path::Path;

use super::run_record::{Job, JobLabel, RunRecord};
use crate::lifecycle::{Cause, ClosedJob, ClosingRecord, Ending, RegistrationOutcome};
use crate::os::files;

/// The most bytes that are written to the termination log. The kubelet keeps 4096 bytes for a container, and at most an
/// equal share of 12 KiB for the whole pod.
const LIMIT: usize = 2048;

/// The `tracing` target of the line that ARC's `LOG_SUCCESS_DISABLED` mutes.
pub const SUCCESS: &str = concat!(env!("CARGO_CRATE_NAME"), "::success");

pub fn summary(ending: &Ending, record: &RunRecord) -> String {
    let reason: String = ending.reason.to_string().chars().take(600).collect();
    let mut parts = vec![format!("exit {}: {reason}", ending.exit_code)];
    parts.extend(
        record
            .memory
            .as_ref()
            .map(|memory| (memory, memory.kills()))
            .filter(|(_, kills)| *kills > 0)
            .map(|(memory, kills)| memory.describe(kills)),
    );
    let runner = record.runner.clone().unwrap_or_default();
    parts.push(match &ending.outcome {
        RegistrationOutcome::NeverRegistered => "nothing was registered".into(),
        RegistrationOutcome::Removed => format!("{runner} was deregistered"),
        RegistrationOutcome::Spent => format!("{runner} is removed by GitHub"),
        RegistrationOutcome::AlreadyGone => format!("{runner} is no longer registered"),
        RegistrationOutcome::LeftToController => format!("{runner} is left to its controller"),
        RegistrationOutcome::LeftToScript => format!("{runner} is left to the command"),
        RegistrationOutcome::Kept => format!("{runner} stays registered"),
        RegistrationOutcome::LeftBehind { .. } => format!("{runner} could not be deregistered"),
    });
    parts.push(record.last_job.as_ref().map_or("it had no job".into(), |job| {
        let name = JobLabel { job: &job.identity, in_full: true };
        match job.result() {
            Some("failed" | "canceled" | "unknown") if job.loss().is_some() => {
                format!("{name} was lost: {}", job.loss_cause().map_or("", Cause::name))
            }
            Some("aborted") => format!("{name} was aborted"),
            Some("abandoned") => format!("{name} was ended by GitHub"),
            Some("unreported") | None => format!("{name} was cut off unreported"),
            Some(result) if job.failed_in_drain() => {
                format!("{name} finished: {result}, during the stop, which may have taken its docker or its pod")
            }
            Some(result) => format!("{name} finished: {result}"),
        }
    }));
    parts.join("; ")
}

/// The text for the termination log: the summary, cut to leave room for the line of JSON after it.
pub fn termination_message(ending: &Ending, record: &RunRecord) -> String {
    let job = record.last_job.as_ref().map(closed_job);
    let json = serde_json::to_string(&ClosingRecord { version: ClosingRecord::VERSION, job }).unwrap_or_default();
    let summary = summary(ending, record);
    format!("{}\n{json}", &summary[..summary.floor_char_boundary(LIMIT.saturating_sub(json.len() + 2))])
}

fn closed_job(job: &Job) -> ClosedJob {
    let ((outcome, cause), identity) = (job.outcome(), &job.identity);
    ClosedJob {
        outcome,
        cause,
        drain_seconds: job.request.map(|request| request.drain.as_millis() as f64 / 1000.0),
        repository: identity.repository.clone().filter(|name| name.len() <= ClosedJob::LONGEST_REPOSITORY),
        run_id: identity.run_id.as_ref().and_then(|id| id.parse().ok()),
        run_attempt: identity.run_attempt.as_ref().and_then(|attempt| attempt.parse().ok()),
    }
}

pub fn log(ending: &Ending, record: &RunRecord) {
    match ending.reason.exit_code() {
        0 => tracing::info!(target: SUCCESS, "sidecars released; {}", summary(ending, record)),
        _ => tracing::error!("sidecars released; {}", summary(ending, record)),
    }
}

/// Appends `text` to the termination log, after any message that a wrapped script has put there. Does nothing unless
/// the kubelet has created the file. May block.
pub fn write_termination_log(path: &Path, text: &str) {
    let line = format!("{}\n", &text[..text.floor_char_boundary(LIMIT - 1)]);
    let _ = files::open_to_append(path).and_then(|mut file| file.write_all(line.as_bytes()));
}

/// Sets space aside for the record, without changing the file's length. The file is on the node's disk, which a job can
/// fill. May block.
pub fn reserve_termination_log(path: &Path) {
    let _ = files::reserve(path, LIMIT as i64);
}
