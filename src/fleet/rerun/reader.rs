//! Reads the evidence about one run from GitHub.

use super::decision::LastCheck;
use super::deployments::repeated_deployer;
use super::jobs::Jobs;
use super::marks::{Loss, Marks};
use super::newest::{Head, NewerRuns};
use crate::clients::github::{Api, ApiError, Conclusion, Cursor, Job, Page, Repository, Run};
use crate::fleet::retry::{RERUN_BACKOFF, with_retry};

pub struct Reader<'a> {
    pub api: &'a Api,
    pub repository: &'a Repository,
    pub run: &'a Run,
}

/// Reads a list from `start` on, up to its end or to the first page that has an entry for which `is_enough` holds.
async fn read_pages<T>(
    start: Cursor,
    read: impl AsyncFn(Cursor) -> Result<Page<T>, ApiError>,
    is_enough: impl Fn(&T) -> bool,
) -> Result<Vec<T>, ApiError> {
    let (mut entries, mut next) = (Vec::new(), Some(start));
    while let Some(cursor) = next {
        let page = read(cursor).await?;
        next = page.next.filter(|_| !page.entries.iter().any(&is_enough));
        entries.extend(page.entries);
    }
    Ok(entries)
}

impl Reader<'_> {
    /// Reads a list as `read_pages` does, and retries each page.
    async fn list<T>(
        &self,
        read: impl AsyncFn(Cursor) -> Result<Page<T>, ApiError>,
        is_enough: impl Fn(&T) -> bool,
    ) -> Result<Vec<T>, ApiError> {
        let read = async |cursor| with_retry(self.api, RERUN_BACKOFF, async || read(cursor).await).await;
        read_pages(Cursor::START, read, is_enough).await
    }

    pub async fn jobs(&self, attempt: u32) -> Result<Vec<Job>, ApiError> {
        self.list(async |cursor| self.api.jobs(self.repository, (self.run.id, attempt), cursor).await, |_| false).await
    }

    pub async fn marks(&self, job: &Job) -> Result<Marks, ApiError> {
        let read = async |cursor| self.api.annotations(self.repository, job, cursor).await;
        Ok(Marks::of(&self.list(read, |_| false).await?))
    }

    /// Returns one of `names` whose job was lost in silence in an earlier attempt.
    pub async fn silent_before(&self, names: &[String]) -> Result<Option<String>, ApiError> {
        let is_wanted = |job: &Job| names.contains(&job.name) && !job.conclusion.is_none_or(Conclusion::passed);
        for attempt in (1..self.run.run_attempt).rev() {
            for job in self.jobs(attempt).await?.into_iter().filter(is_wanted) {
                if self.marks(&job).await?.loss == Some(Loss::LostCommunication) {
                    return Ok(Some(job.name));
                }
            }
        }
        Ok(None)
    }

    /// Returns the name of a job that would be repeated and has begun a deployment, and the deployment's environment.
    pub async fn deployment(&self, jobs: &Jobs) -> Result<Option<(String, String)>, ApiError> {
        let (api, repository, run) = (self.api, self.repository, self.run);
        let first_job = jobs.0.iter().filter_map(|each| each.job.created_at).min();
        let began = run.run_started_at.into_iter().chain(first_job).min().unwrap_or(run.created_at);
        let read = async |cursor| api.deployments(repository, cursor).await;
        let deployments = self.list(read, |deployment| deployment.created_at < began).await?;
        for deployment in deployments.iter().filter(|each| (began..=run.updated_at).contains(&each.created_at)) {
            let read = async |cursor| api.deployment_statuses(repository, deployment.id, cursor).await;
            let statuses = self.list(read, |_| false).await?;
            if let Some(job) = repeated_deployer(deployment, &statuses, run, jobs) {
                return Ok(Some((job.name.clone(), deployment.environment.clone())));
            }
        }
        Ok(None)
    }

    /// Reads the workflow's runs back to this run, which can take many calls.
    pub async fn newer_runs(&self, known: NewerRuns) -> Result<NewerRuns, ApiError> {
        let read = async |cursor| self.api.workflow_runs(self.repository, self.run.workflow_id, cursor).await;
        let runs = self.list(read, |other| other.created_at < self.run.created_at).await?;
        Ok(known.after_reading(self.run, &runs))
    }

    /// Reads what can change at any moment, in a few calls. None is retried, because the others would grow old during
    /// the wait. A push is the likeliest change, so the newest commit is read last.
    pub async fn last_check(&self, newer: &mut NewerRuns) -> Result<LastCheck, ApiError> {
        let (api, repository, run) = (self.api, self.repository, self.run);
        let read = async |cursor| api.workflow_runs(repository, run.workflow_id, cursor).await;
        let read_until = newer.read_until.unwrap_or(run.created_at);
        *newer = newer
            .after_reading(run, &read_pages(Cursor::SHORT_START, read, |other| other.created_at < read_until).await?);
        let latest = api.run(repository, run.id).await?;
        let head = match (run.is_for_a_pull_request(), &run.head_repository, &run.head_branch) {
            (true, Some(fork), Some(branch)) => {
                Head::PullRequest(api.pull_request_commit(repository, fork, branch).await?)
            }
            (true, ..) => Head::PullRequest(None),
            (false, _, Some(name)) => Head::Ref {
                tag: api.git_ref(repository, &format!("tags/{name}")).await?,
                branch: api.git_ref(repository, &format!("heads/{name}")).await?,
            },
            (false, _, None) => Head::Ref { tag: None, branch: None },
        };
        Ok(LastCheck { latest, head })
    }
}
