//! Lists the repositories of an organisation.

use std::fmt;

use serde::Deserialize;

use super::client::{Api, Call, MAX_PAGES};
use super::response::{ApiError, Tagged};
use super::target::Scope;

const PAGE_SIZE: usize = 100;

/// A repository's `owner/name`. It holds no character that is special in a URL's path or to a terminal.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository(String);

impl Repository {
    pub fn of(scope: &Scope) -> Option<Self> {
        matches!(scope, Scope::Repository { .. }).then(|| Self(scope.to_string()))
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

impl fmt::Display for Repository {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(&self.0)
    }
}

#[derive(Clone)]
pub struct RepositoryPage {
    /// The page's repositories, without the archived and disabled ones, in which no workflow can run.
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
    /// Returns one page of the organisation's repositories, counted from 1, or None if `etag` still matches. For an App
    /// the installation's own list is used, which omits public repositories that the App can read but not act on.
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
            // A full page keeps its ETag when a new page is added after it, so assume that a full page has a successor.
            let more = (reply.has_next_page() || listed.len() == PAGE_SIZE) && page < MAX_PAGES;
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
