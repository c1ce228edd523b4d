//! Finding the runs of one repository that have failed lately, and later only the pages that have changed.
//!
//! GitHub lists runs by when they were created, and one can wait for weeks before it ends. So the lists go back as
//! far as a run can be started again. Each keeps its address from round to round, since an ETag belongs to one.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::clients::github::{Api, ApiError, Repository, Run, RunQuery, Tagged, Timestamp};
use crate::fleet::retry::{RERUN_BACKOFF, with_retry};

/// Runs are listed that were created this long ago, since GitHub starts no older one again.
const RERUN_CREATED_WITHIN: Duration = Duration::from_secs(30 * 24 * 3600);
/// A run that ended longer ago than this is left: its author has moved on. It covers a day's outage of `rerun` itself.
const RERUN_ENDED_WITHIN: Duration = Duration::from_secs(24 * 3600);
/// A busy repository's runs of this long have a list of their own, and its lists are planned anew this often.
const RERUN_RECENT: Duration = Duration::from_secs(24 * 3600);

pub struct Listing {
    planned: SystemTime,
    /// The first page of each list.
    lists: Vec<RunQuery>,
    /// Each page that was read, with the page after it. Most repositories have one, for which a map would take 2 kB.
    pages: Vec<(RunQuery, Tagged<Option<RunQuery>>)>,
}

/// By id.
pub type FailedRuns = BTreeMap<u64, Run>;

pub fn has_ended_lately(end: Timestamp) -> bool {
    !end.0.elapsed().is_ok_and(|age| age > RERUN_ENDED_WITHIN)
}

impl Listing {
    /// One list is enough for a repository with few runs, so that a round takes one call for it.
    pub fn new() -> Self {
        let planned = SystemTime::now();
        let completed = RunQuery::created_from(ago(RERUN_CREATED_WITHIN)).with_status("completed");
        Self { planned, lists: vec![completed], pages: Vec::new() }
    }

    /// Returns the listing to go by once those runs have been dealt with.
    pub async fn changes(&self, api: &Api, repository: &Repository) -> Result<(Self, FailedRuns), ApiError> {
        let (listing, failed) = self.read(api, repository).await?;
        // New addresses have no ETags, so the lists move on only in a round that is not free anyway.
        match failed {
            Some(_) if self.planned.elapsed().is_ok_and(|age| age > RERUN_RECENT) => {
                Self::new().read(api, repository).await.map(|(listing, failed)| (listing, failed.unwrap_or_default()))
            }
            _ => Ok((listing, failed.unwrap_or_default())),
        }
    }

    /// The runs are None if no page has changed.
    async fn read(&self, api: &Api, repository: &Repository) -> Result<(Self, Option<FailedRuns>), ApiError> {
        let mut new = Self { planned: self.planned, lists: Vec::new(), pages: Vec::new() };
        let (mut unread, mut failed) = (self.lists.clone(), None);
        while let Some(list) = unread.pop() {
            let mut page = self.page(api, repository, &list, &mut failed).await?;
            if let Some(parts) = page.content.as_ref().and_then(|_| narrower(&list)) {
                unread.extend(parts);
                continue;
            }
            new.lists.push(list.clone());
            let mut query = list;
            while let Some(next) = page.content.clone() {
                new.pages.push((query, page));
                (page, query) = (self.page(api, repository, &next, &mut failed).await?, next);
            }
            new.pages.push((query, page));
        }
        new.lists.shrink_to_fit();
        new.pages.shrink_to_fit();
        Ok((new, failed))
    }

    async fn page(
        &self,
        api: &Api,
        repository: &Repository,
        query: &RunQuery,
        failed: &mut Option<FailedRuns>,
    ) -> Result<Tagged<Option<RunQuery>>, ApiError> {
        let known = self.pages.iter().find(|(read, _)| read == query).map(|(_, page)| page);
        let etag = known.and_then(|known| known.etag.as_deref());
        let Some(Tagged { content, etag }) =
            with_retry(api, RERUN_BACKOFF, async || api.runs(repository, query, etag).await).await?
        else {
            return known.cloned().ok_or_else(unasked_304);
        };
        let wanted =
            |run: &Run| run.result().is_some_and(|result| !result.passed()) && has_ended_lately(run.updated_at);
        failed.get_or_insert_default().extend(content.runs.into_iter().filter(wanted).map(|run| (run.id, run)));
        Ok(Tagged { content: content.next, etag })
    }
}

/// A new run shifts every page of its list. So a list of several pages first loses the runs that passed, and then is
/// cut in two, of which the long, old part seldom changes.
fn narrower(list: &RunQuery) -> Option<[RunQuery; 2]> {
    if list.status == Some("completed") {
        return Some(["failure", "cancelled"].map(|conclusion| list.with_status(conclusion)));
    }
    let cut = ago(RERUN_RECENT);
    (list.created_until.is_none() && list.created_from < ago(RERUN_CREATED_WITHIN / 2))
        .then(|| [list.created(list.created_from, Some(cut)), list.created(cut, None)])
}

fn ago(time: std::time::Duration) -> Timestamp {
    Timestamp(SystemTime::UNIX_EPOCH + SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().saturating_sub(time))
}

pub(super) fn unasked_304() -> ApiError {
    ApiError::Permanent("GitHub answered 304 to a call without an ETag; check the proxy".into())
}
