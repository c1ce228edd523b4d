//! Handles one attempt of one run: fetches the evidence that `decide` asks for, and carries the decision out.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use super::allowance::Allowance;
use super::decision::{Evidence, Missing, Obstacle, confirm, decide};
use super::jobs::Jobs;
use super::newest::NewerRuns;
use super::outcome::{Outcome, Verdict};
use super::policy::RerunPolicy;
use super::reader::Reader;
use super::reasons::Skip;
use crate::clients::github::{Api, ApiError, Checked, Conclusion, Repository, Restart, Run, Timestamp};
use crate::fleet::retry::{Failures, RERUN_BACKOFF};

/// How old the start of the last check may be when a re-run is requested. A check that took longer is made again, and
/// then gets the longer time, so that a slow GitHub does not prevent every re-run.
const CHECK_IS_GOOD_FOR: [Duration; 2] = [Duration::from_secs(5), Duration::from_secs(30)];

/// What all cases share.
pub struct Context {
    pub api: Api,
    pub policy: RerunPolicy,
    pub apply: bool,
    pub allowance: RefCell<Allowance>,
    /// Held from a last check to its re-run, so that no re-run waits behind another once its check has been made.
    restarting: Mutex<()>,
}

impl Context {
    pub fn new(api: Api, policy: RerunPolicy, apply: bool) -> Self {
        Self { api: api.for_many_calls(), policy, apply, allowance: RefCell::default(), restarting: Mutex::default() }
    }

    fn has_room_for(&self, run: &Run) -> bool {
        self.allowance.borrow_mut().has_room(run, self.policy.max_per_hour, Timestamp::now())
    }
}

/// A case keeps its evidence, so that a later round need not read it again.
pub struct Case {
    pub run: Run,
    evidence: Evidence,
    /// The reason for which the run was left, if that reason can cease to hold.
    held_back_by: Option<Skip>,
    /// Whether an earlier outcome has had the lost jobs.
    are_losses_counted: bool,
    /// The error from the last round, kept so that the same error is not logged again.
    pub problem: Option<ApiError>,
}

impl Case {
    /// `listed` are the runs that were listed together with this one.
    pub fn new(run: Run, listed: &[Run]) -> Self {
        let mut evidence = Evidence::default();
        evidence.newer.note(&run, listed);
        Self { run, evidence, held_back_by: None, are_losses_counted: false, problem: None }
    }

    /// Takes the run up again if `listed` shows that the run that superseded it has ended with all its jobs skipped.
    pub fn note(&mut self, listed: &[Run]) {
        if let Some(Skip::Superseded { by }) = self.held_back_by
            && listed.iter().any(|other| other.id == by && other.result() == Some(Conclusion::Skipped))
        {
            (self.held_back_by, self.evidence.newer) = (None, NewerRuns::default());
        }
    }

    /// Returns None for a run that is still held back for the same reason.
    pub async fn settle(&mut self, context: &Context, repository: &Repository) -> Result<Option<Outcome>, ApiError> {
        match self.held_back_by {
            Some(Skip::Superseded { .. }) => return Ok(None),
            Some(Skip::NotComplete) => self.evidence.jobs = None,
            _ => {}
        }
        let verdict = self.verdict(context, repository).await?;
        let reason = match &verdict {
            Verdict::Skipped(reason) if reason.can_cease() => Some(reason.clone()),
            _ => None,
        };
        if reason.is_some() && reason == self.held_back_by {
            return Ok(None);
        }
        self.held_back_by = reason;
        let losses = self.evidence.jobs.iter().flat_map(Jobs::losses);
        let lost = Vec::from_iter(losses.map(|(loss, job)| (loss, job.to_owned())));
        let are_losses_counted = self.are_losses_counted;
        self.are_losses_counted |= !lost.is_empty();
        Ok(Some(Outcome { verdict, lost, are_losses_counted }))
    }

    /// Whether a later round may still give the run another verdict.
    pub fn is_open(&self, policy: &RerunPolicy) -> bool {
        match self.held_back_by {
            Some(Skip::Superseded { .. }) => policy.is_recent(self.run.updated_at, Timestamp::now()),
            ref reason => reason.is_some(),
        }
    }

    async fn verdict(&mut self, context: &Context, repository: &Repository) -> Result<Verdict, ApiError> {
        let (reader, evidence) = (Reader { api: &context.api, repository, run: &self.run }, &mut self.evidence);
        let (mut failures, mut good_for) = (Failures::new(RERUN_BACKOFF), CHECK_IS_GOOD_FOR[0]);
        loop {
            match decide(&context.policy, reader.run, evidence, Timestamp::now()) {
                Err(Obstacle::Final(verdict)) => return Ok(verdict),
                Err(Obstacle::Needs(missing)) => fetch(missing, &reader, &context.policy, evidence).await?,
                Ok(()) if self.held_back_by == Some(Skip::HourlyLimit) && !context.has_room_for(reader.run) => {
                    return Ok(Verdict::Skipped(Skip::HourlyLimit));
                }
                Ok(()) => {
                    match check_and_restart(context, &reader, evidence, good_for).await {
                        Ok(Some(verdict)) => return Ok(verdict),
                        Ok(None) if good_for == CHECK_IS_GOOD_FOR[0] => {}
                        Ok(None) => failures.wait_to_retry(reader.api, check_was_overtaken()).await?,
                        // A request that failed may have taken effect, which the next check shows.
                        Err(error) => failures.wait_to_retry(reader.api, error).await?,
                    }
                    good_for = CHECK_IS_GOOD_FOR[1];
                }
            }
        }
    }
}

fn check_was_overtaken() -> ApiError {
    let cause = "the last check before a re-run was slow, or met a rate limit".into();
    ApiError::Transient { cause, wait: Some(Duration::ZERO) }
}

async fn fetch(
    missing: Missing,
    reader: &Reader<'_>,
    policy: &RerunPolicy,
    evidence: &mut Evidence,
) -> Result<(), ApiError> {
    match (missing, &mut evidence.jobs) {
        (Missing::Jobs, jobs) | (_, jobs @ None) => {
            *jobs = Some(Jobs::new(reader.jobs(reader.run.run_attempt).await?, &policy.ignored_jobs));
        }
        (Missing::Annotations(index), Some(jobs)) => {
            if let Some(unread) = jobs.0.get_mut(index) {
                unread.marks = Some(reader.marks(&unread.job).await?);
            }
        }
        (Missing::EarlierAttempts(names), _) => evidence.silent_before = Some(reader.silent_before(&names).await?),
        (Missing::Deployments, Some(jobs)) => evidence.deployment = Some(reader.deployment(jobs).await?),
        (Missing::NewerRuns, _) => evidence.newer = reader.newer_runs(evidence.newer).await?,
    }
    Ok(())
}

/// Makes the last check, and requests the re-run straight after it. Returns None if the check must be made again.
async fn check_and_restart(
    context: &Context,
    reader: &Reader<'_>,
    evidence: &mut Evidence,
    good_for: Duration,
) -> Result<Option<Verdict>, ApiError> {
    let Reader { api, repository, run } = *reader;
    let _alone = context.restarting.lock().await;
    api.await_room_for_a_write().await;
    let checked = Checked { since: Instant::now(), good_for };
    let last_check = reader.last_check(&mut evidence.newer).await?;
    match confirm(&context.policy, run, evidence, &last_check, Timestamp::now()) {
        Err(Obstacle::Final(verdict)) => return Ok(Some(verdict)),
        Ok(()) if !context.has_room_for(run) => return Ok(Some(Verdict::Skipped(Skip::HourlyLimit))),
        Ok(()) if api.is_up_to_date(checked) => {}
        Ok(()) | Err(Obstacle::Needs(_)) => return Ok(None),
    }
    let verdict = match context.apply {
        false => Ok(Verdict::WouldRerun),
        true => api.rerun_failed_jobs(repository, run, checked).await.map(|answer| match answer {
            Restart::Started => Verdict::Rerun,
            Restart::AlreadyRunning => Verdict::AlreadyRunning,
            Restart::Refused(message) => Verdict::Refused(message),
        }),
    };
    if matches!(verdict, Ok(Verdict::Rerun | Verdict::WouldRerun) | Err(ApiError::Transient { .. })) {
        context.allowance.borrow_mut().spend(run, Timestamp::now());
    }
    verdict.map(Some)
}
