//! Lists the repositories in which `rerun` looks.

use std::collections::BTreeSet;

use tracing::warn;

use super::patterns::Patterns;
use crate::clients::github::{Api, ApiError, Repository, RepositoryPage, Tagged};
use crate::fleet::retry::{RERUN_BACKOFF, with_retry};

/// The pages of the organisation's list, as they were last read.
#[derive(Default)]
pub struct RepositoryList(Vec<Tagged<RepositoryPage>>);

impl RepositoryList {
    /// Returns the repositories that `patterns` choose, and the error for a page that has failed. That page stays as it
    /// was last read. Fails if the first page does, since the error is then likely to be that of the whole list.
    pub async fn read(
        &mut self,
        api: &Api,
        patterns: &Patterns,
    ) -> Result<(BTreeSet<Repository>, Option<ApiError>), ApiError> {
        let (is_first, mut problem) = (self.0.is_empty(), None);
        let mut pages: Vec<Tagged<RepositoryPage>> = Vec::new();
        let page_of = |repositories, more| Tagged { content: RepositoryPage { repositories, more }, etag: None };
        pages.extend(Repository::of(&api.target.scope).map(|only| page_of(vec![only], false)));
        while pages.last().is_none_or(|page| page.content.more) {
            let (known, number) = (self.0.get(pages.len()), pages.len() as u32 + 1);
            let etag = known.and_then(|known| known.etag.as_deref());
            match with_retry(api, RERUN_BACKOFF, async || api.repositories(number, etag).await).await {
                Ok(changed) => pages.push(changed.or_else(|| known.cloned()).ok_or_else(ApiError::unexpected_304)?),
                Err(error) if pages.is_empty() => return Err(error),
                Err(error) => {
                    let known = known.map_or(Vec::new(), |known| known.content.repositories.clone());
                    pages.push(page_of(known, problem.is_none() || pages.len() + 1 < self.0.len()));
                    problem = Some(error);
                }
            }
        }
        self.0 = pages;
        let all = || self.0.iter().flat_map(|page| &page.content.repositories);
        if is_first && all().next().is_none() {
            warn!("the credential sees no repository of {}, so nothing runs again; give it access", api.target.scope);
        } else if is_first {
            for unused in
                patterns.0.iter().filter(|pattern| !all().any(|name| pattern.matches_repository(name.as_str())))
            {
                warn!("--repo {unused} matches no repository that the credential sees; check its spelling");
            }
        }
        Ok((all().filter(|name| patterns.choose_repository(name.as_str())).cloned().collect(), problem))
    }
}
