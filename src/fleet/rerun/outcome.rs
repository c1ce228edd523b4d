//! The outcome for one run, and its line of output. The names of verdicts must never change.

use super::marks::Loss;
use super::patterns::file_name;
use super::reasons::Skip;
use crate::clients::github::{Repository, Run};

/// The most lost jobs that one line of output names.
const MAX_NAMED_JOBS: usize = 3;

pub struct Outcome {
    pub verdict: Verdict,
    /// The lost jobs that were seen on the way to the verdict, with their names.
    pub lost: Vec<(Loss, String)>,
    /// Whether an earlier outcome, for which the run was held back, has had the lost jobs too.
    pub are_losses_counted: bool,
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

impl Outcome {
    pub fn line(&self, repository: &Repository, run: &Run) -> String {
        let why = match &self.verdict {
            Verdict::Skipped(reason) => format!("{}: {}", reason.name(), reason.explain(run, escape_name)),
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
