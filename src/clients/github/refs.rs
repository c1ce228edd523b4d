//! The API calls that read where a branch, a tag or a pull request stands now.

use serde::Deserialize;
use url::form_urlencoded::byte_serialize;

use super::client::{Api, Call};
use super::pages::{Cursor, List};
use super::repositories::Repository;
use super::response::ApiError;
use super::runs::HeadRepository;

const READ_REFS: &str = "read access to Contents (`contents: read` in a workflow), or the classic scope repo";
const READ_PULL_REQUESTS: &str =
    "read access to Pull requests (`pull-requests: read` in a workflow), or the classic scope repo";

/// What a ref points at.
#[derive(Clone, Debug, Deserialize)]
pub struct GitObject {
    /// `commit`, or `tag` for an annotated tag, whose `sha` is then not that of a commit.
    #[serde(rename = "type")]
    pub kind: String,
    pub sha: String,
}

/// A ref's name has no space, which is the one character that a form and a path escape differently.
fn escape(name: &str) -> String {
    byte_serialize(name.as_bytes()).collect()
}

impl Api {
    /// Returns what a ref such as `heads/main` points at, or None if there is no such ref.
    pub async fn git_ref(&self, repository: &Repository, name: &str) -> Result<Option<GitObject>, ApiError> {
        #[derive(Deserialize)]
        struct Ref {
            object: GitObject,
        }
        let path = format!("/repos/{repository}/git/ref/{}", Vec::from_iter(name.split('/').map(escape)).join("/"));
        match self.request(&Call::get(&path, READ_REFS)).await {
            Err(ApiError::NotFound(_)) => Ok(None),
            reply => Ok(Some(reply?.json::<Ref>()?.object)),
        }
    }

    /// Returns the newest commit of an open pull request from this branch of `head`, or None if none is open.
    pub async fn pull_request_commit(
        &self,
        repository: &Repository,
        head: &HeadRepository,
        branch: &str,
    ) -> Result<Option<String>, ApiError> {
        #[derive(Deserialize)]
        struct PullRequest {
            head: Branch,
        }
        #[derive(Deserialize)]
        struct Branch {
            #[serde(rename = "ref")]
            name: String,
            sha: String,
            repo: Option<HeadRepository>,
        }
        let owner = head.full_name.as_deref().and_then(|name| name.split('/').next()).unwrap_or_default();
        let path = format!("/repos/{repository}/pulls?state=open&head={}", escape(&format!("{owner}:{branch}")));
        let list = List { path, key: None, needs: READ_PULL_REQUESTS };
        // The filter names only the owner, who may have several forks.
        let is_ours =
            |theirs: &Branch| theirs.name == branch && theirs.repo.as_ref().is_some_and(|repo| repo.id == head.id);
        let open = self.page::<PullRequest>(&list, Cursor::START).await?.entries;
        Ok(open.into_iter().map(|request| request.head).find(is_ours).map(|head| head.sha))
    }
}
