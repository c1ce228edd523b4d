//! The API calls that read workflow runs, their jobs and the jobs' annotations, and that re-run failed jobs.

use std::time::SystemTime;

use reqwest::Method;
use serde::{Deserialize, Deserializer};
use tokio::time::Instant;
use url::form_urlencoded::Serializer;

use super::client::{Api, Call, MAX_PAGES};
use super::repositories::Repository;
use super::response::{ApiError, Tagged};

const READ_RUNS: &str = "read access to Actions (`actions: read` in a workflow), or the classic scope repo";
const START_RUNS: &str = "write access to Actions (`actions: write` in a workflow), or the classic scope repo";
const READ_ANNOTATIONS: &str = "read access to Checks (`checks: read` in a workflow), or the classic scope repo. \
                                A fine-grained token cannot have that, so use an App";
/// GitHub cuts a filtered list of runs off after this many runs, however many match.
const LONGEST_LIST: usize = 1000;
/// Phrases which show that a 403 is about the run, and not about the credential. GitHub documents none of these
/// messages.
const REFUSALS_OF_A_RUN: [&str; 4] = ["cannot be re", "unable to re", "current attempt", "archived"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub SystemTime);

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        humantime::parse_rfc3339(&String::deserialize(from)?).map(Self).map_err(serde::de::Error::custom)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Success,
    Neutral,
    Skipped,
    Cancelled,
    /// `failure`, and also `timed_out`, `startup_failure` and any conclusion that GitHub adds later.
    #[serde(other)]
    Failure,
}

impl Conclusion {
    pub fn passed(self) -> bool {
        !matches!(self, Self::Cancelled | Self::Failure)
    }
}

#[derive(Clone, Debug, Deserialize)]
pub struct Run {
    pub id: u64,
    pub workflow_id: u64,
    pub path: String,
    pub event: String,
    pub status: Option<String>,
    pub conclusion: Option<Conclusion>,
    pub run_attempt: u32,
    pub head_branch: Option<String>,
    #[serde(default)]
    pub head_sha: String,
    /// The repository that holds the head branch. None if that was a fork which has been deleted.
    pub head_repository: Option<HeadRepository>,
    /// The open pull requests whose head is the run's head. The list is empty for a run from a fork.
    pub pull_requests: Option<Vec<PullRequest>>,
    /// When the run was created. A re-run does not change this time.
    pub created_at: Timestamp,
    /// When the run last changed. The API gives a run no completion time, and this is the nearest substitute.
    pub updated_at: Timestamp,
}

impl Run {
    /// Returns the run's conclusion, or None until the run is complete.
    pub fn result(&self) -> Option<Conclusion> {
        self.conclusion.filter(|_| self.status.as_deref() == Some("completed"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct HeadRepository {
    pub id: Option<u64>,
    pub full_name: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Deserialize)]
pub struct PullRequest {
    pub number: u64,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub conclusion: Option<Conclusion>,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    pub check_run_url: Option<String>,
}

#[derive(Debug, Deserialize)]
pub struct Annotation {
    pub annotation_level: Option<String>,
    pub message: Option<String>,
}

/// A query for one page of a list of runs. GitHub sorts the list from the newest run to the oldest.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct RunQuery {
    pub workflow: Option<u64>,
    pub branch: Option<String>,
    /// The status or the conclusion to filter by.
    pub status: Option<&'static str>,
    pub created_from: Timestamp,
    pub created_until: Option<Timestamp>,
    /// The page number, counted from 1.
    page: u32,
    on_earlier_pages: usize,
}

pub struct RunPage {
    pub runs: Vec<Run>,
    pub next: Option<RunQuery>,
}

impl RunQuery {
    pub fn created_from(created_from: Timestamp) -> Self {
        Self {
            workflow: None,
            branch: None,
            status: None,
            created_from,
            created_until: None,
            page: 1,
            on_earlier_pages: 0,
        }
    }

    pub fn with_status(&self, status: &'static str) -> Self {
        Self { status: Some(status), ..self.clone() }
    }

    pub fn created(&self, created_from: Timestamp, created_until: Option<Timestamp>) -> Self {
        Self { created_from, created_until, page: 1, on_earlier_pages: 0, ..self.clone() }
    }

    /// Returns a query for the runs that have the workflow and the branch name of `run`, and were created no earlier.
    pub fn since(run: &Run) -> Self {
        Self { workflow: Some(run.workflow_id), branch: run.head_branch.clone(), ..Self::created_from(run.created_at) }
    }

    fn path(&self) -> String {
        let time = |time: Timestamp| humantime::format_rfc3339_seconds(time.0);
        let created = match self.created_until {
            Some(until) => format!("{}..{}", time(self.created_from), time(until)),
            None => format!(">={}", time(self.created_from)),
        };
        let filters = [("branch", self.branch.as_deref()), ("status", self.status), ("created", Some(&created))];
        let mut query = Serializer::new(String::new());
        query.extend_pairs(filters.into_iter().filter_map(|(name, value)| Some((name, value?))));
        let list = self.workflow.map_or("runs".into(), |workflow| format!("workflows/{workflow}/runs"));
        format!("{list}?{}&per_page=100&page={}", query.finish(), self.page)
    }

    /// Returns the query for the page after `runs`, if there is one. Where GitHub cuts a list off at `LONGEST_LIST`,
    /// the query begins a new list that goes back from the creation time of the oldest run so far.
    fn after(&self, runs: &[Run], has_next_page: bool) -> Result<Option<Self>, ApiError> {
        let on_earlier_pages = self.on_earlier_pages + runs.len();
        let next_page = (has_next_page && self.page < MAX_PAGES).then(|| Self {
            page: self.page + 1,
            on_earlier_pages,
            ..self.clone()
        });
        match runs.iter().map(|run| run.created_at).min() {
            None => Ok(None),
            Some(_) if on_earlier_pages != LONGEST_LIST => Ok(next_page),
            Some(oldest) if self.created_until.is_none_or(|until| oldest < until) => {
                Ok(Some(self.created(self.created_from, Some(oldest))))
            }
            Some(_) => next_page.map(Some).ok_or_else(|| {
                ApiError::Permanent(format!("GitHub lists only {LONGEST_LIST} of the runs of one second; use --run"))
            }),
        }
    }
}

/// GitHub's answer to a request for a re-run.
#[derive(Debug)]
pub enum Restart {
    Started,
    AlreadyRunning,
    /// GitHub refused the re-run, with this message.
    Refused(String),
}

impl Api {
    /// Returns one page of runs, or None if `etag` still matches.
    pub async fn runs(
        &self,
        repository: &Repository,
        query: &RunQuery,
        etag: Option<&str>,
    ) -> Result<Option<Tagged<RunPage>>, ApiError> {
        #[derive(Deserialize)]
        struct Page {
            workflow_runs: Vec<Run>,
        }
        let path = format!("/repos/{repository}/actions/{}", query.path());
        self.request(&Call { etag, ..Call::get(&path, READ_RUNS) }).await?.if_changed(|reply| {
            let runs = reply.json::<Page>()?.workflow_runs;
            Ok(RunPage { next: query.after(&runs, reply.has_next_page())?, runs })
        })
    }

    pub async fn run(&self, repository: &Repository, id: u64) -> Result<Run, ApiError> {
        self.request(&Call::get(&format!("/repos/{repository}/actions/runs/{id}"), READ_RUNS)).await?.json()
    }

    /// Returns one page of the jobs of the run's attempt, counted from 1, and whether another page follows.
    pub async fn jobs(&self, repository: &Repository, run: &Run, page: u32) -> Result<(Vec<Job>, bool), ApiError> {
        #[derive(Deserialize)]
        struct Page {
            jobs: Vec<Job>,
        }
        let attempt = format!("/repos/{repository}/actions/runs/{}/attempts/{}", run.id, run.run_attempt);
        let reply = self.request(&Call::get(&format!("{attempt}/jobs?per_page=100&page={page}"), READ_RUNS)).await?;
        Ok((reply.json::<Page>()?.jobs, reply.has_next_page() && page < MAX_PAGES))
    }

    /// Returns one page of a job's annotations, counted from 1, and whether another page follows. Only the id is taken
    /// from the job's `check_run_url`, so that the credential is never sent to another host.
    pub async fn annotations(
        &self,
        repository: &Repository,
        job: &Job,
        page: u32,
    ) -> Result<(Vec<Annotation>, bool), ApiError> {
        let check_run =
            job.check_run_url.as_ref().and_then(|url| url.rsplit('/').next()?.parse().ok()).unwrap_or(job.id);
        let path = format!("/repos/{repository}/check-runs/{check_run}/annotations?per_page=100&page={page}");
        let reply = self.request(&Call::get(&path, READ_ANNOTATIONS)).await?;
        Ok((reply.json()?, reply.has_next_page() && page < MAX_PAGES))
    }

    /// Asks GitHub to re-run the failed jobs of a run. The call is not sent if a rate limit delays it beyond
    /// `not_after`.
    pub async fn rerun_failed_jobs(
        &self,
        repository: &Repository,
        run: &Run,
        not_after: Instant,
    ) -> Result<Restart, ApiError> {
        let path = format!("/repos/{repository}/actions/runs/{}/rerun-failed-jobs", run.id);
        let call = Call { method: Method::POST, not_after: Some(not_after), ..Call::get(&path, START_RUNS) };
        let reply = self.exchange(&call).await?;
        let (message, is_refusal) = (reply.message(), matches!(reply.status.as_u16(), 403 | 409 | 422));
        let says = |words: &str| is_refusal && message.to_lowercase().contains(words);
        if says("already running") {
            Ok(Restart::AlreadyRunning)
        } else if matches!(reply.status.as_u16(), 409 | 422) || REFUSALS_OF_A_RUN.into_iter().any(says) {
            Ok(Restart::Refused(message))
        } else {
            reply.error_for_status(START_RUNS).map(|_| Restart::Started)
        }
    }
}
