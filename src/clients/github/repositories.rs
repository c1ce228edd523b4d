//! The repositories of a scope.

use std::fmt;

use serde::Deserialize;

use super::client::{Api, Call, MOST_PAGES};
use super::response::{ApiError, Tagged};
use super::target::Scope;

const PAGE_SIZE: usize = 100;

/// `owner/name`, with nothing in it that a path or a terminal would take for more than text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository(String);

impl Repository {
    pub fn of(scope: &Scope) -> Option<Self> {
        matches!(scope, Scope::Repository { .. }).then(|| Self(scope.to_string()))
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Clone)]
pub struct RepositoryPage {
    /// Only those in which a workflow can run.
    pub repositories: Vec<Repository>,
    pub more: bool,
}

#[derive(Deserialize)]
struct Listed {
    full_name: String,
    #[serde(default)]
    archived: bool,
    #[serde(default)]
    disabled: bool,
}

impl Api {
    /// One page of the organisation's, counted from 1, or None if `etag` still holds. An App's installation has a
    /// list of its own, without the public repositories that it can read and not act on.
    pub async fn repositories(
        &self,
        page: u32,
        etag: Option<&str>,
    ) -> Result<Option<Tagged<RepositoryPage>>, ApiError> {
        #[derive(Deserialize)]
        struct Installation {
            repositories: Vec<Listed>,
        }
        let list = if self.is_app() { "/installation/repositories".into() } else { self.target.path() + "/repos" };
        let path = format!("{list}?per_page={PAGE_SIZE}&page={page}");
        let reply = self.request(&Call { etag, ..Call::get(&path, "read access to Metadata") }).await?;
        reply.if_changed(|reply| {
            let listed = if self.is_app() { reply.json::<Installation>()?.repositories } else { reply.json()? };
            // A full page keeps its ETag when another page comes to follow it.
            let more = (reply.has_next_page() || listed.len() == PAGE_SIZE) && page < MOST_PAGES;
            let live = listed.into_iter().filter(|listed| !listed.archived && !listed.disabled);
            let scopes = live.filter_map(|listed| Scope::from_path(&Vec::from_iter(listed.full_name.split('/').map(String::from))));
            let is_ours = |scope: &Scope| {
                matches!(scope, Scope::Repository { owner, .. } if owner.eq_ignore_ascii_case(&self.target.scope.to_string()))
            };
            let repositories = scopes.filter(|scope| !self.is_app() || is_ours(scope)).filter_map(|scope| Repository::of(&scope));
            Ok(RepositoryPage { repositories: repositories.collect(), more })
        })
    }
}
