//! What may excuse a breach. An excuse stands only if `run.sh` does no better in the same life.

use super::jobs::FIRST;
use super::judge::Breach;
use super::life::Life;
use super::plan::Plan;
use crate::Outcome::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// It filled the disk of the runner's logs, took every pid, or signalled every process.
    JobCrashedTheRunner,
    GitHubRefusedTheReport,
    /// Its last step ended before the deadline, but with no time to spare.
    EndedAtItsDeadline,
    /// The Worker was left to make its own report until only the time for a fast one remained.
    OwnReportDidNotFit,
    /// The step would count as passed, its log was emptied, or the disk has no room for the next one's script.
    StepCannotBeEnded,
    /// A writer that dies with half a line sent leaves that half unmasked.
    WriterWasKilled,
    /// On GHES the Worker's annotation may have arrived when a fast report brings the Listener's.
    TwoReportsOnGhes,
    AnswerCameTooLate,
    /// Nobody in the pod can know that it did not go through.
    RegistrationWasCutShort,
    NoCredential,
    /// GitHub refuses to remove a runner whose job is unreported, or to which it has just sent one.
    StillBusy,
    RemoveCannotRun,
    ScriptHadNoRunnerYet,
    ScriptWasRefused,
    NoTimeToRemove,
}

/// `ours` has the breach, and `theirs` is the same plan under `run.sh`.
pub fn run_sh_does_better(breach: Breach, plan: &Plan, ours: &Life, theirs: &Life) -> bool {
    match breach {
        // A job that it never took says nothing, and a false green is worse than no report.
        Breach::JobStranded => {
            let stranded = || ours.jobs().filter(|job| job.outcome == Stranded);
            stranded().any(|job| theirs.outcome(&job.name).is_reported()) && !theirs.is_falsely_green(plan)
        }
        Breach::JobWithTimeFailed => theirs.is_truly_green(plan),
        Breach::CleanupSkipped => theirs.ran_its_cleanup() && !theirs.passed_over_its_work(plan),
        Breach::SecretShown => theirs.letters_of_secrets_shown() < ours.letters_of_secrets_shown(),
        // It gets rid of a runner only by taking a job, which is no gain where the supervisor left that job to another.
        Breach::RunnerLeftRegistered => !theirs.left_a_runner() && ours.outcome(FIRST).is_reported(),
        Breach::EndedBeforeItsStop => theirs.reached_its_moment,
        Breach::WrongExit => theirs.runner.as_ref().is_some_and(|exit| exit.code == 0) && !theirs.has_unreported(),
        // It has no annotation, no record and no probe.
        Breach::WrongAnnotation | Breach::RecordDisagrees | Breach::ProbeFailed => false,
        _ => true,
    }
}
