//! Reads the closing record from a termination message. A job can write to that message, so nothing in it is taken as
//! it stands.

use serde::Deserialize;
use serde_json::Value;

use crate::lifecycle::{Cause, ClosedJob, ClosingRecord, Outcome};
use crate::os::duration::LONGEST;

/// The most bytes of a message that a kubelet keeps.
const MESSAGE_LIMIT: usize = 4096;

/// Only the last record counts. If that one has been cut short, an earlier one is not the supervisor's last word.
///
/// Each field is read by itself, so that a newer supervisor's outcome or cause costs only that field.
pub fn read(message: &str) -> Option<ClosingRecord> {
    let message = &message[message.ceil_char_boundary(message.len().saturating_sub(MESSAGE_LIMIT))..];
    let line = message.lines().rfind(|line| line.starts_with('{') && line.contains("\"runner_supervisor\""))?;
    let record: Value = serde_json::from_str(line).ok()?;
    let version = u32::deserialize(&record["runner_supervisor"]).ok()?;
    let job = Some(record.get("job")?).filter(|job| !job.is_null()).map(|job| ClosedJob {
        outcome: Outcome::deserialize(&job["outcome"]).unwrap_or(Outcome::Unknown),
        cause: Cause::deserialize(&job["cause"]).ok(),
        drain_seconds: job["drain_seconds"].as_f64().filter(|seconds| (0.0..=LONGEST.as_secs_f64()).contains(seconds)),
        repository: job["repository"].as_str().and_then(repository),
        run_id: job["run_id"].as_u64(),
        run_attempt: u32::deserialize(&job["run_attempt"]).ok(),
    });
    Some(ClosingRecord { version, job })
}

/// Returns `text` if it has the form OWNER/NAME, with only the characters that GitHub allows there.
pub fn repository(text: &str) -> Option<String> {
    let is_a_name = |part: &str| {
        !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
    };
    let (owner, name) = text.split_once('/')?;
    (text.len() <= ClosedJob::LONGEST_REPOSITORY && is_a_name(owner) && is_a_name(name)).then(|| text.into())
}
