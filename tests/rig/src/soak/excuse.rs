//! The reasons that may excuse a breach. An excuse stands only if `run.sh` does no better with the same plan.

use super::jobs::FIRST;
use super::judge::Breach;
use super::life::Life;
use super::plan::Plan;
use crate::Outcome::*;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Excuse {
    /// The job filled the disk of the runner's logs, took every pid, or signalled every process.
    JobCrashedTheRunner,
    GitHubRefusedTheReport,
    /// The job's last step ended before the deadline, but with no time to spare.
    EndedAtItsDeadline,
    /// The Worker was left to make its own report until only the time for a fast report remained.
    OwnReportDidNotFit,
    /// The step would count as passed if it were ended, its log was emptied, or the disk has no room for the next
    /// step's script.
    StepCannotBeEnded,
    /// The step's writer was killed with half a line sent, and the runner does not mask half a secret.
    WriterWasKilled,
    /// The registration went under a step that takes no annotation, and a Listener that has cancelled its job makes no
    /// report that could carry one.
    NoReportToCarryIt,
    /// On GHES the Worker's annotation may already have arrived when a fast report adds the Listener's.
    TwoReportsOnGhes,
    /// GitHub got the report or the removal too late for its answer to reach the closing record.
    AnswerCameTooLate,
    /// The stop interrupted the registration, and nothing in the pod can know that GitHub never completed it.
    RegistrationWasCutShort,
    NoCredential,
    /// GitHub refuses to remove a runner whose job is unreported, or to which it has just sent a job.
    StillBusy,
    RemoveCannotRun,
    ScriptHadNoRunnerYet,
    ScriptWasRefused,
    NoTimeToRemove,
}

/// Whether `run.sh` avoided the breach. `ours` is the life that has the breach, and `theirs` is the same plan under
/// `run.sh`.
pub fn run_sh_does_better(breach: Breach, plan: &Plan, ours: &Life, theirs: &Life) -> bool {
    match breach {
        // A job that `run.sh` never took proves nothing, and a falsely green job is worse than an unreported one.
        Breach::JobStranded => {
            let stranded = || ours.jobs().filter(|job| job.outcome == Stranded);
            stranded().any(|job| theirs.outcome(&job.name).is_reported()) && !theirs.is_falsely_green(plan)
        }
        Breach::JobWithTimeFailed => theirs.is_truly_green(plan),
        Breach::CleanupSkipped => theirs.ran_its_cleanup() && !theirs.passed_over_its_work(plan),
        Breach::SecretShown => theirs.letters_of_secrets_shown() < ours.letters_of_secrets_shown(),
        // `run.sh` gets rid of a runner only by taking a job. That is no better if the supervisor left the job for
        // another runner.
        Breach::RunnerLeftRegistered => !theirs.left_a_runner() && ours.outcome(FIRST).is_reported(),
        Breach::EndedBeforeItsStop => theirs.reached_its_moment,
        Breach::WrongExit => theirs.runner.as_ref().is_some_and(|exit| exit.code == 0) && !theirs.has_unreported(),
        // `run.sh` has no annotation, closing record or probe to compare.
        Breach::WrongAnnotation | Breach::RecordDisagrees | Breach::ProbeFailed => false,
        _ => true,
    }
}
