//! Decides whether a run is restarted. This module does no I/O and reads no clock.
//!
//! Each piece of evidence costs API calls, so the decision asks for one piece at a time, and only when it needs the
//! piece.

use super::marks::{Loss, Marks};
use super::workflows::WorkflowGlob;
use crate::clients::github::{Conclusion, Job, Run};

pub struct RerunPolicy {
    pub workflows: Vec<WorkflowGlob>,
    pub max_attempts: u32,
}

/// A job that failed or was cancelled.
#[derive(Clone, Debug)]
pub struct FailedJob {
    pub job: Job,
    /// What the job's annotations say. None until the annotations have been read.
    pub marks: Option<Marks>,
}

impl FailedJob {
    pub fn loss(&self) -> Option<Loss> {
        self.marks?.loss()
    }

    fn is_cancelled(&self) -> bool {
        self.job.conclusion == Some(Conclusion::Cancelled) && !self.marks.is_some_and(|marks| marks.timed_out)
    }
}

/// What has been read about a run so far.
#[derive(Clone, Debug, Default)]
pub struct Evidence {
    pub jobs: Option<Vec<FailedJob>>,
    /// The id of a newer run that supersedes this run. The outer None means "not checked yet", and `Some(None)` that
    /// there is no such run.
    pub successor: Option<Option<u64>>,
    /// The run, freshly read. A list can be out of date, and another instance of `rerun` may have restarted the run
    /// already.
    pub latest: Option<Run>,
}

#[derive(Debug, PartialEq, Eq)]
pub enum Decision {
    Needs(Missing),
    Rerun,
    AlreadyRunning,
    Skip(Skip),
}

/// The piece of evidence that the decision needs next.
#[derive(Debug, PartialEq, Eq)]
pub enum Missing {
    Jobs,
    /// The annotations of the job at this index in `Evidence::jobs`.
    Annotations(usize),
    Successor,
    Latest,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Skip {
    NotOptedIn,
    NotComplete,
    NotFailed,
    NoLostJob,
    RealFailure { job: String },
    CancelledByAPerson,
    AttemptLimit,
    Superseded { by: u64 },
}

pub fn decide(policy: &RerunPolicy, run: &Run, evidence: &Evidence) -> Decision {
    check(policy, run, evidence).err().unwrap_or(Decision::Rerun)
}

fn check(policy: &RerunPolicy, run: &Run, evidence: &Evidence) -> Result<(), Decision> {
    let skip = |reason| Err(Decision::Skip(reason));
    if !policy.workflows.iter().any(|glob| glob.matches(&run.path)) {
        return skip(Skip::NotOptedIn);
    }
    match run.result() {
        None if run.run_attempt > 1 => return Err(Decision::AlreadyRunning),
        None => return skip(Skip::NotComplete),
        Some(Conclusion::Success | Conclusion::Neutral | Conclusion::Skipped) => return skip(Skip::NotFailed),
        // Most cancelled runs were cancelled by a newer run. Check for that first, since it takes one call, whereas the
        // annotations take a call for each job.
        Some(Conclusion::Cancelled) => check_successor(evidence)?,
        Some(Conclusion::Failure) => {}
    }
    check_jobs(evidence.jobs.as_ref().ok_or(Decision::Needs(Missing::Jobs))?)?;
    if run.run_attempt >= policy.max_attempts {
        return skip(Skip::AttemptLimit);
    }
    check_successor(evidence)?;
    let latest = evidence.latest.as_ref().ok_or(Decision::Needs(Missing::Latest))?;
    if latest.run_attempt != run.run_attempt || latest.result().is_none() {
        return Err(Decision::AlreadyRunning);
    }
    Ok(())
}

/// Skips a run that has been superseded. If such a run were restarted, it would join its concurrency group and cancel
/// the newer run.
fn check_successor(evidence: &Evidence) -> Result<(), Decision> {
    match evidence.successor.ok_or(Decision::Needs(Missing::Successor))? {
        Some(by) => Err(Decision::Skip(Skip::Superseded { by })),
        None => Ok(()),
    }
}

/// Passes if a job was lost, and every other failed job was lost too, was cancelled, or began only after the first
/// loss.
fn check_jobs(jobs: &[FailedJob]) -> Result<(), Decision> {
    let read = |wanted: fn(&FailedJob) -> bool| match jobs.iter().position(|job| job.marks.is_none() && wanted(job)) {
        Some(index) => Err(Decision::Needs(Missing::Annotations(index))),
        None => Ok(()),
    };
    read(|job| !job.is_cancelled())?;
    // Count every job whose annotations are unread as possibly lost. A real failure then shows without reading the
    // annotations of a whole matrix of cancelled jobs.
    let maybe_lost = jobs.iter().filter(|job| job.marks.is_none() || job.loss().is_some());
    let first_loss = maybe_lost.filter_map(|lost| lost.job.completed_at).min();
    let followed_it = |job: &Job| job.started_at.zip(first_loss).is_some_and(|(started, loss)| started >= loss);
    if let Some(real) = jobs.iter().find(|job| !job.is_cancelled() && job.loss().is_none() && !followed_it(&job.job)) {
        return Err(Decision::Skip(Skip::RealFailure { job: real.job.name.clone() }));
    }
    if jobs.iter().filter_map(|job| job.marks).any(|marks| marks.cancelled_by_a_person) {
        return Err(Decision::Skip(Skip::CancelledByAPerson));
    }
    read(|_| true)?;
    jobs.iter().find_map(FailedJob::loss).map(drop).ok_or(Decision::Skip(Skip::NoLostJob))
}

/// Whether `other` is a newer run of the same workflow, for the same branch or pull request.
pub fn supersedes(other: &Run, run: &Run) -> bool {
    let for_a_pull_request = |run: &Run| run.event.starts_with("pull_request");
    let same_branch = other.head_branch == run.head_branch && other.head_repository == run.head_repository;
    let same_subject = match (for_a_pull_request(run), for_a_pull_request(other)) {
        (true, true) => match (run.pull_requests.as_deref(), other.pull_requests.as_deref()) {
            (Some(ours @ [_, ..]), Some(theirs @ [_, ..])) => ours.iter().any(|request| theirs.contains(request)),
            _ => true,
        },
        (false, false) => true,
        // One push starts a run for its branch and another for its pull request. Neither replaces the other.
        (true, false) | (false, true) => other.head_sha != run.head_sha,
    };
    let is_newer = (other.created_at, other.id) > (run.created_at, run.id);
    is_newer && other.workflow_id == run.workflow_id && same_branch && same_subject
}
