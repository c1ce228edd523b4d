//! Judges how one job has ended, by what its marks say and what its steps bear out.

use std::time::Duration;

use super::marks::{Canceller, Loss, Marks};
use crate::clients::github::{Conclusion, Job, Step};
use crate::lifecycle::Cause;

/// How a job that did not pass has ended.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    Lost(Loss),
    OverItsLimit(Cause),
    Failed,
    Cancelled,
}

pub struct JudgedJob {
    pub job: Job,
    /// Whether `--ignore-job` names the job. It is then neither a failure nor a loss, but can still show a cancel.
    pub is_ignored: bool,
    /// What the job's annotations say. None until they have been read, which they never are for a job that passed.
    pub marks: Option<Marks>,
}

impl JudgedJob {
    pub fn has_passed(&self) -> bool {
        self.job.conclusion.is_none_or(Conclusion::passed)
    }

    pub fn is_unread(&self) -> bool {
        !self.has_passed() && self.marks.is_none()
    }

    fn steps(&self) -> &[Step] {
        self.job.steps.as_deref().unwrap_or_default()
    }

    /// The steps that began and did not pass, in order.
    fn broken_steps(&self) -> impl Iterator<Item = &Step> {
        self.steps().iter().filter(|step| step.conclusion.map_or(step.started_at.is_some(), |end| !end.passed()))
    }

    /// Whether the first step that did not pass has failed, and was not cancelled or cut off.
    pub fn has_a_failed_step(&self) -> bool {
        self.broken_steps().next().is_some_and(|step| step.conclusion == Some(Conclusion::Failure))
    }

    /// Whether the loss accounts for the failed steps. A loss mostly cancels the running step or leaves it unfinished,
    /// but a signal that reaches the step's own process makes it fail.
    fn loss_explains_failed_steps(&self, loss: Loss, marks: Marks) -> bool {
        let has_failed = |step: &&Step| step.conclusion == Some(Conclusion::Failure);
        let is_the_only_one = self.broken_steps().count() == 1 && !marks.has_own_exit_code;
        let later = self.steps().iter().skip_while(|step| !has_failed(step)).skip(1);
        let not_skipped = later.filter(|step| step.conclusion != Some(Conclusion::Skipped)).count();
        match loss {
            Loss::Told(_) => marks.explains_a_failed_step || is_the_only_one,
            // A runner that is shutting down skips every step but its own "Complete job".
            Loss::ShutdownSignal => is_the_only_one && !marks.has_other_error && not_skipped <= 1,
            Loss::LostCommunication | Loss::NotAcquired => {
                is_the_only_one && !marks.has_other_error && not_skipped == 0
            }
        }
    }

    /// Whether a step was cancelled, and the loss only met a cleanup step that began after that. Background steps are
    /// cancelled together, and a Listener that quits cancels the job itself, whose cleanup steps then run.
    fn was_cancelled_before(&self, loss: Loss) -> bool {
        let mut broken = self.broken_steps();
        let cancelled = broken.next().filter(|step| step.conclusion == Some(Conclusion::Cancelled));
        let Some(Step { started_at: Some(start), completed_at: Some(end), .. }) = cancelled else { return false };
        loss != Loss::Told(Cause::RunnerFailed)
            && broken.filter_map(|step| step.started_at).any(|later| later > *start && later >= *end)
    }

    /// None for a job that passed, is ignored, or has not been read.
    pub fn ending(&self) -> Option<Ending> {
        let marks = self.marks.filter(|_| !self.is_ignored)?;
        Some(match (marks.own_limit, marks.loss) {
            (Some(cause), _) => Ending::OverItsLimit(cause),
            _ if marks.is_doubted || marks.canceller == Some(Canceller::Timeout) => Ending::Failed,
            (_, Some(loss)) if self.has_a_failed_step() && !self.loss_explains_failed_steps(loss, marks) => {
                Ending::Failed
            }
            (_, Some(loss)) if self.was_cancelled_before(loss) => Ending::Cancelled,
            (_, Some(loss)) => Ending::Lost(loss),
            _ if self.job.conclusion == Some(Conclusion::Cancelled) && !self.has_a_failed_step() => Ending::Cancelled,
            _ => Ending::Failed,
        })
    }

    /// Whether the job was lost or, being unread, may have been.
    pub fn may_be_lost(&self) -> bool {
        matches!(self.ending(), Some(Ending::Lost(_))) || (self.is_unread() && !self.is_ignored)
    }

    /// The time from the job's first step to its end. The job's own start can be the time at which it was queued.
    pub fn running_time(&self) -> Option<Duration> {
        let start = self.steps().first().and_then(|step| step.started_at).or(self.job.started_at)?;
        Some(self.job.completed_at?.0.duration_since(start.0).unwrap_or_default())
    }

    /// The name that the legs of a matrix share, unless the workflow names them in a way of its own.
    pub fn matrix(&self) -> Option<&str> {
        self.job.name.split_once(" (").map(|(matrix, _)| matrix)
    }
}
