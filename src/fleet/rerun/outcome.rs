//! The outcome for one run, and its line of output. The names of verdicts and reasons must never change.

use super::decision::Skip;
use super::marks::Loss;
use super::workflows::file_name;
use crate::clients::github::{Repository, Run};

/// The most lost jobs that one line of output names.
const MAX_NAMED_JOBS: usize = 3;

pub struct Outcome {
    pub verdict: Verdict,
    /// The lost jobs that were seen on the way to the verdict, with their names.
    pub lost: Vec<(Loss, String)>,
}

pub enum Verdict {
    Rerun,
    WouldRerun,
    AlreadyRunning,
    /// GitHub refused the re-run, with this message.
    Refused(String),
    Skipped(Skip),
}

impl Verdict {
    pub const OF_A_LOST_RUN: [&str; 4] = ["rerun", "would-rerun", "already-running", "refused"];

    pub fn name(&self) -> &'static str {
        match self {
            Self::Rerun => "rerun",
            Self::WouldRerun => "would-rerun",
            Self::AlreadyRunning => "already-running",
            Self::Refused(_) => "refused",
            Self::Skipped(_) => "skipped",
        }
    }
}

impl Skip {
    /// The names of the reasons that a run from a listing can have. The other two reasons occur only with `--run`.
    pub const NAMES: [&str; 6] =
        ["not_opted_in", "no_lost_job", "real_failure", "cancelled_by_a_person", "attempt_limit", "superseded"];

    pub fn name(&self) -> &'static str {
        match self {
            Self::NotOptedIn => "not_opted_in",
            Self::NotComplete => "not_complete",
            Self::NotFailed => "not_failed",
            Self::NoLostJob => "no_lost_job",
            Self::RealFailure { .. } => "real_failure",
            Self::CancelledByAPerson => "cancelled_by_a_person",
            Self::AttemptLimit => "attempt_limit",
            Self::Superseded { .. } => "superseded",
        }
    }

    fn explain(&self, run: &Run) -> String {
        match self {
            Self::NotOptedIn => "no --workflow matches its file".into(),
            Self::NotComplete => "it is still running".into(),
            Self::NotFailed => "it has not failed".into(),
            Self::NoLostJob => "no job has the mark of a lost runner".into(),
            Self::RealFailure { job } => format!("job \"{}\" failed by itself", escape_name(job)),
            Self::CancelledByAPerson => "somebody cancelled it".into(),
            Self::AttemptLimit => format!("this was attempt {}, and --max-attempts allows no other", run.run_attempt),
            Self::Superseded { by } => format!("run {by} is newer"),
        }
    }
}

impl Outcome {
    pub fn line(&self, repository: &Repository, run: &Run) -> String {
        let why = match &self.verdict {
            Verdict::Skipped(reason) => format!("{}: {}", reason.name(), reason.explain(run)),
            Verdict::Refused(message) => escape_name(message),
            Verdict::AlreadyRunning => "it has been started again already".into(),
            Verdict::Rerun | Verdict::WouldRerun => {
                let named = self.lost.iter().take(MAX_NAMED_JOBS);
                let named =
                    Vec::from_iter(named.map(|(loss, job)| format!("\"{}\" ({})", escape_name(job), loss.name())));
                let others = self.lost.len() - named.len();
                let others = if others > 0 { format!(" and {others} more") } else { String::new() };
                format!("attempt {} lost {}{others}", run.run_attempt, named.join(", "))
            }
        };
        format!("{}\t{}\t{repository}\t{}\t{why}", self.verdict.name(), run.id, escape_name(file_name(&run.path)))
    }
}

/// Escapes a name for the output, so that it cannot inject a workflow command. A fork chooses the names of its jobs and
/// workflows, and the line may be printed in a step whose token has write access. The runner treats `##[` as the start
/// of a command anywhere in a line.
fn escape_name(name: &str) -> String {
    name.escape_debug().to_string().replace("\\'", "'").replace("##[", "##\\u{5b}")
}
