//! The API calls that read workflow runs, and that re-run their failed jobs.

use std::time::{Duration, SystemTime};

use reqwest::Method;
use serde::{Deserialize, Deserializer};

use super::client::{Api, Call, Checked};
use super::pages::{Cursor, List, Page};
use super::repositories::Repository;
use super::response::{ApiError, Tagged};

pub(super) const READ_RUNS: &str = "read access to Actions (`actions: read` in a workflow), or the classic scope repo";
const START_RUNS: &str = "write access to Actions (`actions: write` in a workflow), or the classic scope repo";
/// Phrases which show that a 403 is about the credential. Any other is taken to be about the one run, since GitHub
/// documents none of the reasons for which it refuses a re-run.
const REFUSALS_OF_THE_CREDENTIAL: [&str; 3] =
    ["resource not accessible", "must have admin rights", "resource protected"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Timestamp(pub SystemTime);

impl Timestamp {
    pub fn now() -> Self {
        Self(SystemTime::now())
    }

    pub fn minus(self, time: Duration) -> Self {
        Self(self.0.checked_sub(time).unwrap_or(SystemTime::UNIX_EPOCH))
    }
}

impl<'de> Deserialize<'de> for Timestamp {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        // GitHub has given the times of steps with an offset from UTC.
        let time: jiff::Timestamp = String::deserialize(from)?.parse().map_err(serde::de::Error::custom)?;
        Ok(Self(time.into()))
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
    /// The name of the branch or the tag. Nothing in a run says which of the two it is.
    pub head_branch: Option<String>,
    #[serde(default)]
    pub head_sha: String,
    /// The repository that holds the head branch. None if that was a fork which has been deleted.
    pub head_repository: Option<HeadRepository>,
    /// The open pull requests whose head is the run's head. The list is empty for a run from a fork.
    pub pull_requests: Option<Vec<PullRequest>>,
    /// When the run was created. A re-run does not change this time.
    pub created_at: Timestamp,
    /// When the current attempt began.
    pub run_started_at: Option<Timestamp>,
    /// When the run last changed. The API gives a run no completion time, and this is the nearest substitute.
    pub updated_at: Timestamp,
}

impl Run {
    /// Returns the run's conclusion, or None until the run is complete.
    pub fn result(&self) -> Option<Conclusion> {
        self.conclusion.filter(|_| self.status.as_deref() == Some("completed"))
    }

    pub fn is_for_a_pull_request(&self) -> bool {
        self.event.starts_with("pull_request")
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

/// A list of a repository's runs. GitHub sorts each from the newest run to the oldest, by creation time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RunList {
    All,
    /// The newest 1,000 runs whose conclusion is `failure`. Like every list with a filter, this one comes from a search
    /// index that can lag by minutes, so it may find a run but can never prove that there is none.
    Failed,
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
        list: RunList,
        cursor: Cursor,
        etag: Option<&str>,
    ) -> Result<Option<Tagged<Page<Run>>>, ApiError> {
        let filter = if list == RunList::Failed { "?status=failure" } else { "" };
        self.poll_page(&list_of_runs(repository, &format!("runs{filter}")), cursor, etag).await
    }

    /// Returns one page of a workflow's runs. The list has no filter, so it is never stale.
    pub async fn workflow_runs(
        &self,
        repository: &Repository,
        workflow: u64,
        cursor: Cursor,
    ) -> Result<Page<Run>, ApiError> {
        self.page(&list_of_runs(repository, &format!("workflows/{workflow}/runs")), cursor).await
    }

    pub async fn run(&self, repository: &Repository, id: u64) -> Result<Run, ApiError> {
        self.request(&Call::get(&format!("/repos/{repository}/actions/runs/{id}"), READ_RUNS)).await?.json()
    }

    /// Asks GitHub to re-run the failed jobs of a run. The call is not sent once `checked` is out of date.
    pub async fn rerun_failed_jobs(
        &self,
        repository: &Repository,
        run: &Run,
        checked: Checked,
    ) -> Result<Restart, ApiError> {
        let path = format!("/repos/{repository}/actions/runs/{}/rerun-failed-jobs", run.id);
        let call = Call { method: Method::POST, checked: Some(checked), ..Call::get(&path, START_RUNS) };
        let reply = self.exchange(&call).await?;
        let (status, message) = (reply.status.as_u16(), reply.message());
        let says = |words: &str| message.to_lowercase().contains(words);
        match reply.error_for_status(START_RUNS) {
            Ok(_) => Ok(Restart::Started),
            Err(error @ ApiError::Transient { .. }) => Err(error),
            Err(error) if !matches!(status, 403 | 409 | 422) || REFUSALS_OF_THE_CREDENTIAL.into_iter().any(says) => {
                Err(error)
            }
            Err(_) if says("already running") => Ok(Restart::AlreadyRunning),
            Err(_) => Ok(Restart::Refused(message)),
        }
    }
}

fn list_of_runs(repository: &Repository, path: &str) -> List<'static> {
    List { path: format!("/repos/{repository}/actions/{path}"), key: Some("workflow_runs"), needs: READ_RUNS }
}
