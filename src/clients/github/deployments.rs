//! The API calls that read a repository's deployments and their statuses.

use serde::Deserialize;

use super::client::Api;
use super::pages::{Cursor, List, Page};
use super::repositories::Repository;
use super::response::ApiError;
use super::runs::Timestamp;

const READ_DEPLOYMENTS: &str =
    "read access to Deployments (`deployments: read` in a workflow), or the classic scope repo";

#[derive(Clone, Debug, Deserialize)]
pub struct Deployment {
    pub id: u64,
    pub sha: String,
    /// The branch, tag or commit, as whoever made the deployment named it.
    #[serde(rename = "ref")]
    pub git_ref: String,
    pub environment: String,
    pub creator: Option<Creator>,
    pub created_at: Timestamp,
}

#[derive(Clone, Debug, Deserialize)]
pub struct Creator {
    pub login: String,
}

#[derive(Clone, Debug, Deserialize)]
pub struct DeploymentStatus {
    pub state: String,
    pub log_url: Option<String>,
    /// The older name of `log_url`.
    pub target_url: Option<String>,
    pub created_at: Timestamp,
}

impl Api {
    /// GitHub sorts the list from the newest deployment to the oldest.
    pub async fn deployments(&self, repository: &Repository, cursor: Cursor) -> Result<Page<Deployment>, ApiError> {
        let path = format!("/repos/{repository}/deployments");
        self.page(&List { path, key: None, needs: READ_DEPLOYMENTS }, cursor).await
    }

    pub async fn deployment_statuses(
        &self,
        repository: &Repository,
        deployment: u64,
        cursor: Cursor,
    ) -> Result<Page<DeploymentStatus>, ApiError> {
        let path = format!("/repos/{repository}/deployments/{deployment}/statuses");
        self.page(&List { path, key: None, needs: READ_DEPLOYMENTS }, cursor).await
    }
}
