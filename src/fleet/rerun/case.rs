//! Handles one run: fetches the evidence that `decide` asks for, and carries the decision out.

use std::time::Duration;

use tokio::time::Instant;

use super::decision::{Decision, Evidence, FailedJob, Missing, RerunPolicy, decide, supersedes};
use super::marks::Marks;
use super::outcome::{Outcome, Verdict};
use crate::clients::github::{Api, ApiError, Conclusion, Job, Repository, Restart, Run, RunQuery};
use crate::fleet::retry::{Failures, RERUN_BACKOFF, with_retry};

/// The check for a newer run must be at most this old when a re-run is requested. Waiting for a rate limit can take
/// longer, and the check is then repeated.
const RERUN_FRESHNESS: Duration = Duration::from_secs(45);

pub struct RunHandler<'a> {
    pub api: &'a Api,
    pub repository: &'a Repository,
    pub run: &'a Run,
}

impl RunHandler<'_> {
    pub async fn settle(&self, policy: &RerunPolicy, apply: bool) -> Result<Outcome, ApiError> {
        let (mut evidence, mut failures) = (Evidence::default(), Failures::new(RERUN_BACKOFF));
        let mut fresh_until = Instant::now();
        let verdict = loop {
            match decide(policy, self.run, &evidence) {
                Decision::Needs(Missing::Jobs) => evidence.jobs = Some(self.failed_jobs().await?),
                Decision::Needs(Missing::Annotations(index)) => {
                    for failed in evidence.jobs.iter_mut().flatten().skip(index).take(1) {
                        failed.marks = Some(self.marks(&failed.job).await?);
                    }
                }
                Decision::Needs(Missing::Successor) => {
                    evidence.successor = Some(self.successor().await?);
                    fresh_until = Instant::now() + RERUN_FRESHNESS;
                }
                Decision::Needs(Missing::Latest) => {
                    let latest =
                        with_retry(self.api, RERUN_BACKOFF, async || self.api.run(self.repository, self.run.id).await);
                    evidence.latest = Some(latest.await?);
                }
                Decision::Skip(reason) => break Verdict::Skipped(reason),
                Decision::AlreadyRunning => break Verdict::AlreadyRunning,
                Decision::Rerun if !apply => break Verdict::WouldRerun,
                Decision::Rerun => match self.api.rerun_failed_jobs(self.repository, self.run, fresh_until).await {
                    Ok(Restart::Started) => break Verdict::Rerun,
                    Ok(Restart::AlreadyRunning) => break Verdict::AlreadyRunning,
                    Ok(Restart::Refused(message)) => break Verdict::Refused(message),
                    // The failed call may have taken effect, and the runs can change during the wait for a rate limit.
                    // So read the run and its successor again before the retry.
                    Err(error) => {
                        failures.wait_to_retry(self.api, error).await?;
                        (evidence.successor, evidence.latest) = (None, None);
                    }
                },
            }
        };
        let jobs = evidence.jobs.into_iter().flatten();
        let lost = jobs.filter_map(|failed| Some((failed.loss()?, failed.job.name))).collect();
        Ok(Outcome { verdict, lost })
    }

    async fn failed_jobs(&self) -> Result<Vec<FailedJob>, ApiError> {
        let mut failed = Vec::new();
        for page in 1.. {
            let (jobs, more) =
                with_retry(self.api, RERUN_BACKOFF, async || self.api.jobs(self.repository, self.run, page).await)
                    .await?;
            let jobs = jobs.into_iter().filter(|job| !job.conclusion.is_none_or(Conclusion::passed));
            failed.extend(jobs.map(|job| FailedJob { job, marks: None }));
            if !more {
                break;
            }
        }
        Ok(failed)
    }

    async fn marks(&self, job: &Job) -> Result<Marks, ApiError> {
        let mut marks = Marks::default();
        for page in 1.. {
            let (annotations, more) =
                with_retry(self.api, RERUN_BACKOFF, async || self.api.annotations(self.repository, job, page).await)
                    .await?;
            annotations.iter().for_each(|annotation| marks.note(annotation));
            if !more {
                break;
            }
        }
        Ok(marks)
    }

    async fn successor(&self) -> Result<Option<u64>, ApiError> {
        let mut next = Some(RunQuery::since(self.run));
        while let Some(query) = next.take() {
            let page = with_retry(self.api, RERUN_BACKOFF, async || self.api.runs(self.repository, &query, None).await)
                .await?;
            let page = page.ok_or_else(super::listing::unexpected_304)?.content;
            if let Some(newer) = page.runs.iter().find(|other| supersedes(other, self.run)) {
                return Ok(Some(newer.id));
            }
            next = page.next;
        }
        Ok(None)
    }
}
