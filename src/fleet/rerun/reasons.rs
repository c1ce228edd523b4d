//! The reasons for which a run is left. Their names appear in the output and the metrics, so they must never change.

use crate::clients::github::Run;
use crate::lifecycle::Cause;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    NotOptedIn,
    NotComplete,
    NotFailed,
    Event { name: String },
    TooOld,
    NoLostJob,
    RealFailure { job: String, is_beside_a_loss: bool },
    OverItsLimit { job: String, cause: Cause },
    CancelledByAPerson,
    CancelledByItsGroup,
    Cancelled,
    AttemptLimit,
    LostTwice { job: String },
    Deployment { job: String, environment: String },
    Superseded { by: u64 },
    NewerCommit,
    Closed,
    HourlyLimit,
}

impl Skip {
    /// The names of the reasons that a run from a listing can have. `not_failed` occurs only with `--run`.
    pub const NAMES: [&str; 16] = [
        "not_opted_in",
        "not_complete",
        "event",
        "too_old",
        "no_lost_job",
        "real_failure",
        "out_of_memory",
        "out_of_disk",
        "cancelled_by_a_person",
        "cancelled",
        "attempt_limit",
        "lost_twice",
        "deployment",
        "superseded",
        "closed",
        "hourly_limit",
    ];

    pub fn name(&self) -> &'static str {
        match self {
            Self::NotOptedIn => "not_opted_in",
            Self::NotComplete => "not_complete",
            Self::NotFailed => "not_failed",
            Self::Event { .. } => "event",
            Self::TooOld => "too_old",
            Self::NoLostJob => "no_lost_job",
            Self::RealFailure { .. } => "real_failure",
            Self::OverItsLimit { cause, .. } => cause.name(),
            Self::CancelledByAPerson => "cancelled_by_a_person",
            Self::Cancelled => "cancelled",
            Self::AttemptLimit => "attempt_limit",
            Self::LostTwice { .. } => "lost_twice",
            Self::Deployment { .. } => "deployment",
            Self::Superseded { .. } | Self::NewerCommit | Self::CancelledByItsGroup => "superseded",
            Self::Closed => "closed",
            Self::HourlyLimit => "hourly_limit",
        }
    }

    /// Whether the reason can cease to hold for the same attempt. GitHub's list of jobs can lag behind a run's end, and
    /// a newer run can still end with all its jobs skipped.
    pub fn can_cease(&self) -> bool {
        matches!(self, Self::HourlyLimit | Self::NotComplete | Self::Superseded { .. })
    }

    /// Explains the reason. `escape` is applied to each name that comes from a workflow or from GitHub.
    pub fn explain(&self, run: &Run, escape: fn(&str) -> String) -> String {
        match self {
            Self::NotOptedIn => "--workflow does not include its file".into(),
            Self::NotComplete => "it or one of its jobs has not ended".into(),
            Self::NotFailed => "it has not failed".into(),
            Self::Event { name } => format!("--event does not include {}", escape(name)),
            Self::TooOld => "it ended longer ago than --max-age".into(),
            Self::NoLostJob => "no job has the mark of a lost runner".into(),
            Self::RealFailure { job, is_beside_a_loss } => {
                let remedy =
                    if *is_beside_a_loss { "; if it is allowed to fail, name it with --ignore-job" } else { "" };
                format!("job \"{}\" failed by itself{remedy}", escape(job))
            }
            Self::OverItsLimit { job, .. } => format!("job \"{}\" outgrew its runner, and would again", escape(job)),
            Self::CancelledByAPerson => "somebody cancelled it".into(),
            Self::CancelledByItsGroup => "a newer run in its concurrency group cancelled it".into(),
            Self::Cancelled => "it was cancelled, and nothing shows that the loss was why".into(),
            Self::AttemptLimit => format!("this was attempt {}, and --max-attempts allows no other", run.run_attempt),
            Self::LostTwice { job } => {
                format!("the runner of job \"{}\" fell silent twice, so the job probably kills it", escape(job))
            }
            Self::Deployment { job, environment } => {
                format!("job \"{}\" had begun a deployment to \"{}\"", escape(job), escape(environment))
            }
            Self::Superseded { by } => format!("run {by} came later"),
            Self::NewerCommit => "its commit is no longer the newest".into(),
            Self::Closed if run.is_for_a_pull_request() => "its pull request is not open".into(),
            Self::Closed => "its branch or tag is gone".into(),
            Self::HourlyLimit => "--max-per-hour allows no other re-run for now".into(),
        }
    }
}
