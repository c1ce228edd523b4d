//! Judges a run by its jobs: whether a loss accounts for every job that did not pass, going by their endings and times.

use std::time::Duration;

use super::ending::{Ending, JudgedJob};
use super::marks::{Canceller, Loss};
use super::patterns::Patterns;
use super::reasons::Skip;
use crate::clients::github::{Conclusion, Job, Timestamp};

/// The longest that a job may run and still be taken for one that only passes a loss on, such as a required check that
/// sums up the others.
const LONGEST_SUMMARY: Duration = Duration::from_secs(30);
/// The same where the job provably needs one that did not pass. Such a job may first fetch results that are not there.
const LONGEST_DEPENDENT: Duration = Duration::from_secs(120);

/// Why the jobs do not yet allow a re-run.
pub enum Objection {
    /// The annotations of the job at this index are needed.
    Unread(usize),
    Skip(Skip),
}

/// The jobs of one attempt.
pub struct Jobs(pub Vec<JudgedJob>);

impl Jobs {
    pub fn new(jobs: Vec<Job>, ignored: &Patterns) -> Self {
        let judged = |job: Job| JudgedJob { is_ignored: ignored.choose_name(&job.name), job, marks: None };
        Self(jobs.into_iter().map(judged).collect())
    }

    /// The jobs that the infrastructure has ended, among those that have been read.
    pub fn losses(&self) -> impl Iterator<Item = (Loss, &str)> {
        self.0.iter().filter_map(|each| match each.ending()? {
            Ending::Lost(loss) => Some((loss, each.job.name.as_str())),
            Ending::OverItsLimit(cause) => Some((Loss::Told(cause), each.job.name.as_str())),
            Ending::Failed | Ending::Cancelled => None,
        })
    }

    pub fn last_end(&self) -> Option<Timestamp> {
        self.0.iter().filter_map(|each| each.job.completed_at).max()
    }

    /// The jobs that a re-run may repeat: those that did not pass, and those that ran late enough to need one of them.
    pub fn repeated(&self) -> Vec<&Job> {
        let first_break =
            self.0.iter().filter(|each| !each.has_passed()).filter_map(|each| each.job.completed_at).min();
        let may_need_one =
            |job: &Job| job.conclusion == Some(Conclusion::Success) && job.created_at.or(job.started_at) >= first_break;
        self.0.iter().filter(|each| !each.has_passed() || may_need_one(&each.job)).map(|each| &each.job).collect()
    }

    /// Passes if a job was lost, and the loss accounts for every other job that did not pass. Annotations cost a call
    /// for each job, so they are asked for one at a time, and only while nothing speaks against the run.
    pub fn check(&self, is_run_cancelled: bool) -> Result<(), Objection> {
        if self.0.iter().any(|each| each.job.conclusion.is_none()) {
            return Err(Objection::Skip(Skip::NotComplete));
        }
        let first_loss = self.first_loss();
        if let Some(reason) = self.0.iter().find_map(|each| self.reason_against(each, first_loss)) {
            return Err(Objection::Skip(reason));
        }
        if !self.0.iter().any(JudgedJob::may_be_lost) {
            return Err(Objection::Skip(Skip::NoLostJob));
        }
        // A cancel that no annotation explains is put down to the loss only if it came later, and the run as a whole
        // failed.
        let is_unexplained = |each: &JudgedJob| {
            each.ending() == Some(Ending::Cancelled)
                && each.marks.is_some_and(|marks| marks.canceller.is_none())
                && (is_run_cancelled || first_loss.is_none_or(|loss| each.job.completed_at < Some(loss)))
        };
        if self.0.iter().any(is_unexplained) {
            return Err(Objection::Skip(Skip::Cancelled));
        }
        // A job with a failed step is the likeliest real failure, and a cancelled job the least likely.
        let is_cancelled = |each: &JudgedJob| each.job.conclusion == Some(Conclusion::Cancelled);
        let rank =
            |each: &JudgedJob| (each.is_ignored, !each.has_a_failed_step(), is_cancelled(each), each.job.completed_at);
        let unread = self.0.iter().enumerate().filter(|(_, each)| each.is_unread());
        match unread.min_by_key(|(_, each)| rank(each)) {
            Some((index, _)) => Err(Objection::Unread(index)),
            // The run was cancelled between its jobs.
            None if is_run_cancelled && !self.0.iter().any(is_cancelled) => Err(Objection::Skip(Skip::Cancelled)),
            None => Ok(()),
        }
    }

    /// The earliest end of a job that may have been lost in this attempt. A job that was carried over from an earlier
    /// attempt has ended before it was created.
    fn first_loss(&self) -> Option<Timestamp> {
        let maybe_lost =
            self.0.iter().filter(|each| each.may_be_lost() && each.job.completed_at >= each.job.created_at);
        maybe_lost.filter_map(|each| each.job.completed_at).min()
    }

    fn reason_against(&self, each: &JudgedJob, first_loss: Option<Timestamp>) -> Option<Skip> {
        let job = || each.job.name.clone();
        match (each.marks?.canceller, each.ending()) {
            (Some(Canceller::Person), _) => Some(Skip::CancelledByAPerson),
            (Some(Canceller::ConcurrencyGroup), _) => Some(Skip::CancelledByItsGroup),
            (_, Some(Ending::OverItsLimit(cause))) => Some(Skip::OverItsLimit { job: job(), cause }),
            (_, Some(Ending::Failed)) if !self.only_passes_a_loss_on(each, first_loss) => {
                Some(Skip::RealFailure { job: job(), is_beside_a_loss: self.0.iter().any(JudgedJob::may_be_lost) })
            }
            _ => None,
        }
    }

    /// Whether a failed job was queued only after a loss, and was over too soon to have done work of its own. The API
    /// does not say which jobs a job needs. A leg of a matrix with `max-parallel` is queued late too, though it needs
    /// no other leg.
    fn only_passes_a_loss_on(&self, failed: &JudgedJob, first_loss: Option<Timestamp>) -> bool {
        let Some((queued, loss)) = failed.job.created_at.zip(first_loss) else { return false };
        let is_an_earlier_leg = |other: &JudgedJob| {
            other.matrix() == failed.matrix() && other.job.created_at.is_none_or(|other| other < loss)
        };
        // A job is queued when the last job that it needs has ended. If none has succeeded since the loss,
        // that one did not pass.
        let succeeded = self.0.iter().filter(|each| each.job.conclusion == Some(Conclusion::Success));
        let may_need_a_success =
            succeeded.filter_map(|each| each.job.completed_at).any(|end| (loss..=queued).contains(&end));
        let longest = if may_need_a_success { LONGEST_SUMMARY } else { LONGEST_DEPENDENT };
        queued >= loss
            && failed.running_time().is_some_and(|time| time <= longest)
            && !(failed.matrix().is_some() && self.0.iter().any(is_an_earlier_leg))
    }
}
