//! Decides when enough is known of a run's end, and sees to it that an EphemeralRunner's job is counted only once.

use std::rc::Rc;
use std::time::Duration;

use super::ephemeral_runner::{Counted, Registration};
use super::pod::{Identity, RunnerPod};
use super::scale_set::ScaleSet;
use super::verdict::{Assignment, End};
use crate::lifecycle::{Cause, ClosedJob, Outcome};

/// The wait after a run's end for what the other watches and the kubelet have to add.
pub const SETTLING: Duration = Duration::from_secs(3);
/// The longest wait for what may come late: the job on an EphemeralRunner, or the kubelet's reason for a stop.
pub const LATE_NEWS: Duration = Duration::from_secs(60);

/// A job, and what became of it.
#[derive(Clone, Debug)]
pub struct Settled {
    pub scale_set: Rc<ScaleSet>,
    /// Its fields are empty if the pod was never seen.
    pub pod: Identity,
    /// The number of the container's run.
    pub run: u32,
    pub job: ClosedJob,
}

/// What the tracker knows beside the pod and its EphemeralRunner.
#[derive(Clone, Copy)]
pub struct News {
    /// The cause in the kubelet's `Evicted` Event.
    pub eviction: Option<Cause>,
    pub runners_are_current: bool,
    /// No more news will come, since `watch` is stopping.
    pub is_last: bool,
}

/// Settles the pod's ended runs in their order, up to the first that must still wait.
pub fn settle_endings(
    pod: &mut RunnerPod,
    mut owner: Option<&mut Registration>,
    news: News,
    now: Duration,
    settled: &mut Vec<Settled>,
) {
    while let Some(ending) = pod.endings.front() {
        let may_get_job = owner.as_ref().is_some_and(|owner| owner.may_get_job());
        let assignment = match &owner {
            Some(owner) if news.runners_are_current || !may_get_job => owner.assignment(ending.start),
            _ => Assignment::Unknown,
        };
        let facts = pod.facts(ending, assignment, owner.as_deref(), news.eviction);
        let (job, has_record) = (facts.verdict(), facts.record().is_some_and(|record| record.job.is_some()));
        let due = match &job {
            _ if news.is_last || ending.predates_us && !may_get_job => now,
            Some(job) if has_record && matches!(job.outcome, Outcome::Finished | Outcome::Saved) && !is_vague(job) => {
                now
            }
            _ if may_get_job && !has_record => ending.seen_at + LATE_NEWS,
            Some(job) if is_vague(job) && pod.awaits_final_status() => ending.seen_at + LATE_NEWS,
            _ if has_record => ending.seen_at + SETTLING,
            // A job that has only just shown may be that of a later pod, whose start has yet to arrive.
            _ => owner.iter().flat_map(|it| &it.job).fold(ending.seen_at, |at, job| at.max(job.seen_at)) + SETTLING,
        };
        if now < due {
            return;
        }
        let is_unassigned = facts.assignment == Assignment::Unknown;
        // A pod that vanished in a gap is counted only if its EphemeralRunner showed a job.
        let is_owners_matter = owner.as_ref().is_some_and(|owner| {
            owner.counted == Some(Counted::FromAssignment) || is_unassigned && matches!(facts.end, End::Missed)
        });
        if let Some(job) = job.filter(|_| !is_owners_matter) {
            if let Some(owner) = &mut owner {
                owner.counted =
                    Some(if has_record || is_unassigned { Counted::Otherwise } else { Counted::FromAssignment });
            }
            let is_protected = pod.identity.is_protected || has_record;
            let (scale_set, pod) = (pod.scale_set.clone(), Identity { is_protected, ..pod.identity.clone() });
            settled.extend((!ending.predates_us).then_some(Settled { scale_set, pod, run: ending.run, job }));
        }
        pod.endings.pop_front();
    }
}

/// Whether the reason in the pod's final status could say more.
fn is_vague(job: &ClosedJob) -> bool {
    match job.cause {
        None => job.outcome == Outcome::Unknown,
        Some(Cause::RunnerFailed) => job.outcome != Outcome::Lost,
        Some(cause) => cause == Cause::Stopped,
    }
}

/// Settles the job of an EphemeralRunner that has gone, if no pod was seen to end it.
pub fn settle_unseen(runner: &mut Registration) -> Option<Settled> {
    let job = runner.job.as_ref().filter(|_| runner.counted.is_none() && !runner.predates_us)?;
    let (outcome, repository, run_id) = (Outcome::Unknown, job.repository.clone(), job.run_id);
    let job = ClosedJob { outcome, cause: None, drain_seconds: None, repository, run_id, run_attempt: None };
    runner.counted = Some(Counted::FromAssignment);
    Some(Settled { scale_set: runner.scale_set.clone(), pod: Identity::default(), run: 0, job })
}
