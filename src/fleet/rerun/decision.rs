//! Decides whether a run is restarted. A wrong re-run costs far more than a missed one, so each rule needs its proof.
//!
//! Each piece of evidence costs API calls, so the decision asks for one piece at a time, and only when it needs the
//! piece. What cannot change once the run has ended comes first, and what can change at any moment comes last.

use super::jobs::{Jobs, Objection};
use super::marks::Loss;
use super::newest::{Head, NewerRuns};
use super::outcome::Verdict;
use super::patterns::TAG;
use super::policy::RerunPolicy;
use super::reasons::Skip;
use crate::clients::github::{Conclusion, Run, Timestamp};

/// What has been read about a run so far. Where there are two Options, the outer None means "not read yet".
#[derive(Default)]
pub struct Evidence {
    pub jobs: Option<Jobs>,
    /// The name of a job that was lost in silence both in this attempt and in an earlier one.
    pub silent_before: Option<Option<String>>,
    /// The name of a job that would be repeated and has begun a deployment, and the deployment's environment.
    pub deployment: Option<Option<(String, String)>>,
    pub newer: NewerRuns,
}

/// What is read just before a re-run, together with the newest runs of the workflow.
pub struct LastCheck {
    /// The run itself, which a person or another instance of `rerun` may have restarted meanwhile.
    pub latest: Run,
    pub head: Head,
}

/// Why a run is not, or not yet, restarted.
pub enum Obstacle {
    Needs(Missing),
    Final(Verdict),
}

/// The piece of evidence that the decision needs next.
pub enum Missing {
    Jobs,
    /// The annotations of the job at this index.
    Annotations(usize),
    /// How the jobs of these names have ended in the earlier attempts.
    EarlierAttempts(Vec<String>),
    Deployments,
    NewerRuns,
}

impl From<Skip> for Obstacle {
    fn from(reason: Skip) -> Self {
        Self::Final(Verdict::Skipped(reason))
    }
}

fn require(holds: bool, reason: Skip) -> Result<(), Skip> {
    if holds { Ok(()) } else { Err(reason) }
}

/// Returns Ok if the run may be restarted, provided that `confirm` then agrees.
pub fn decide(policy: &RerunPolicy, run: &Run, evidence: &Evidence, now: Timestamp) -> Result<(), Obstacle> {
    let is_cancelled = check_the_run(policy, run, now)? == Conclusion::Cancelled;
    let check_successor = || evidence.newer.successor.map_or(Ok(()), |by| Err(Skip::Superseded { by }));
    // Most cancelled runs were cancelled by a newer run, which the list that showed them has shown too.
    if is_cancelled {
        check_successor()?;
    }
    let jobs = evidence.jobs.as_ref().ok_or(Obstacle::Needs(Missing::Jobs))?;
    // A run is also updated long after its end, as when its logs are deleted.
    require(jobs.last_end().is_none_or(|end| policy.is_recent(end, now)), Skip::TooOld)?;
    jobs.check(is_cancelled).map_err(|objection| match objection {
        Objection::Unread(index) => Obstacle::Needs(Missing::Annotations(index)),
        Objection::Skip(reason) => reason.into(),
    })?;
    require(run.run_attempt < policy.max_attempts, Skip::AttemptLimit)?;
    check_successor()?;

    let silent = jobs.losses().filter(|(loss, _)| *loss == Loss::LostCommunication).map(|(_, job)| job.to_owned());
    let silent = Vec::from_iter(silent);
    if run.run_attempt > 1 && !silent.is_empty() {
        let twice = evidence.silent_before.clone().ok_or(Obstacle::Needs(Missing::EarlierAttempts(silent)))?;
        twice.map_or(Ok(()), |job| Err(Skip::LostTwice { job }))?;
    }
    let deployment = evidence.deployment.clone().ok_or(Obstacle::Needs(Missing::Deployments))?;
    deployment.map_or(Ok(()), |(job, environment)| Err(Skip::Deployment { job, environment }))?;

    evidence.newer.read_until.map(drop).ok_or(Obstacle::Needs(Missing::NewerRuns))
}

/// Returns Ok if the run may be restarted at this moment.
pub fn confirm(
    policy: &RerunPolicy,
    run: &Run,
    evidence: &Evidence,
    LastCheck { latest, head }: &LastCheck,
    now: Timestamp,
) -> Result<(), Obstacle> {
    if latest.run_attempt != run.run_attempt || latest.result().is_none() {
        return Err(Obstacle::Final(Verdict::AlreadyRunning));
    }
    decide(policy, run, evidence, now)?;
    Ok(head.check(run, evidence.newer, &policy.events)?)
}

/// Checks what the run says of itself, and returns its conclusion.
fn check_the_run(policy: &RerunPolicy, run: &Run, now: Timestamp) -> Result<Conclusion, Obstacle> {
    require(policy.has_opted_in(run), Skip::NotOptedIn)?;
    let conclusion = match run.result() {
        None if run.run_attempt > 1 => return Err(Obstacle::Final(Verdict::AlreadyRunning)),
        result => result.ok_or(Skip::NotComplete)?,
    };
    require(!conclusion.passed(), Skip::NotFailed)?;
    // Only the last check shows whether a push was to a branch or to a tag.
    let may_be_a_tag = run.event == "push" && policy.events.choose_event(TAG);
    require(may_be_a_tag || policy.events.choose_event(&run.event), Skip::Event { name: run.event.clone() })?;
    require(policy.is_recent(run.updated_at, now), Skip::TooOld)?;
    Ok(conclusion)
}
