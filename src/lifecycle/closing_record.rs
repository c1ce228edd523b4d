//! The line of JSON that ends the container's termination message. The supervisor writes it, and `watch` reads it. The
//! two may be of different versions, so fields and names may be added, but never removed or changed.

use serde::{Deserialize, Serialize};

use super::cause::Cause;

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClosingRecord {
    /// The format's version, under a name that tells this line from any other JSON in the message.
    #[serde(rename = "runner_supervisor")]
    pub version: u32,
    /// The runner's last job, or None if it had no job.
    pub job: Option<ClosedJob>,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct ClosedJob {
    pub outcome: Outcome,
    /// What ended the job, or would have. A finished job has a cause only if it failed by itself during a stop.
    pub cause: Option<Cause>,
    /// How long the job ran after the first stop request, if there was one.
    pub drain_seconds: Option<f64>,
    pub repository: Option<String>,
    pub run_id: Option<u64>,
    pub run_attempt: Option<u32>,
}

/// What became of a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    /// The job ran to its own end, with any result, and was not `Saved`.
    Finished,
    /// The job was running when its pod was told to stop, and it succeeded.
    Saved,
    /// The infrastructure ended the job.
    Lost,
    /// The job was lost and GitHub was not told, so it shows as running until GitHub gives it up.
    Unreported,
    Unknown,
}

impl ClosingRecord {
    pub const VERSION: u32 = 1;
}

impl ClosedJob {
    /// GitHub allows 39 characters for an owner, and 100 for a repository.
    pub const LONGEST_REPOSITORY: usize = 140;
}

impl Outcome {
    pub const ALL: [Self; 5] = [Self::Finished, Self::Saved, Self::Lost, Self::Unreported, Self::Unknown];

    pub fn name(self) -> &'static str {
        match self {
            Self::Finished => "finished",
            Self::Saved => "saved",
            Self::Lost => "lost",
            Self::Unreported => "unreported",
            Self::Unknown => "unknown",
        }
    }
}
