//! The API calls that read a run's jobs, with their steps, and the jobs' annotations.

use serde::Deserialize;

use super::client::Api;
use super::pages::{Cursor, List, Page};
use super::repositories::Repository;
use super::response::ApiError;
use super::runs::{Conclusion, READ_RUNS, Timestamp};

const READ_ANNOTATIONS: &str = "read access to Checks (`checks: read` in a workflow), or the classic scope repo. \
                                A fine-grained token cannot have that, so use an App";

#[derive(Clone, Debug, Deserialize)]
pub struct Job {
    pub id: u64,
    pub name: String,
    pub conclusion: Option<Conclusion>,
    /// When the job was queued, which is after the jobs that it needs have ended.
    pub created_at: Option<Timestamp>,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
    pub steps: Option<Vec<Step>>,
    check_run_url: Option<String>,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Step {
    /// None for a step whose end GitHub has not heard of. A step that `continue-on-error` forgives is a success.
    pub conclusion: Option<Conclusion>,
    pub started_at: Option<Timestamp>,
    pub completed_at: Option<Timestamp>,
}

#[derive(Debug, Deserialize)]
pub struct Annotation {
    /// The file that the annotation is about, or `.github` if it names none.
    pub path: Option<String>,
    pub annotation_level: Option<String>,
    pub message: Option<String>,
}

impl Api {
    pub async fn jobs(
        &self,
        repository: &Repository,
        (run, attempt): (u64, u32),
        cursor: Cursor,
    ) -> Result<Page<Job>, ApiError> {
        let path = format!("/repos/{repository}/actions/runs/{run}/attempts/{attempt}/jobs");
        self.page(&List { path, key: Some("jobs"), needs: READ_RUNS }, cursor).await
    }

    /// Only the id is taken from the job's `check_run_url`, so that the credential is never sent to another host.
    pub async fn annotations(
        &self,
        repository: &Repository,
        job: &Job,
        cursor: Cursor,
    ) -> Result<Page<Annotation>, ApiError> {
        let check_run =
            job.check_run_url.as_ref().and_then(|url| url.rsplit('/').next()?.parse().ok()).unwrap_or(job.id);
        let path = format!("/repos/{repository}/check-runs/{check_run}/annotations");
        self.page(&List { path, key: None, needs: READ_ANNOTATIONS }, cursor).await
    }
}
