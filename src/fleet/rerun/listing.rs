//! Finds the runs of one repository that have failed recently. Later rounds download only the pages that have changed.
//!
//! GitHub lists runs by creation time, and a run can wait for weeks before it ends. So the lists go back as far as a
//! run can be restarted. Each list keeps its URL from round to round, because an ETag is valid for one URL only.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use crate::clients::github::{Api, ApiError, Repository, Run, RunQuery, Tagged, Timestamp};
use crate::fleet::retry::{RERUN_BACKOFF, with_retry};

/// How far back the lists go, by creation time. GitHub does not restart an older run.
const RERUN_CREATED_WITHIN: Duration = Duration::from_secs(30 * 24 * 3600);
/// A run that ended longer ago than this is ignored, because its author has moved on. The period is long enough to
/// cover a day's outage of `rerun` itself.
const RERUN_ENDED_WITHIN: Duration = Duration::from_secs(24 * 3600);
/// In a busy repository, the runs that were created within this period get a list of their own. The lists' time ranges
/// are also recomputed this often.
const RERUN_RECENT: Duration = Duration::from_secs(24 * 3600);

/// The queries that list one repository's runs, and the ETags of their pages.
pub struct Listing {
    planned: SystemTime,
    /// The query for the first page of each list.
    lists: Vec<RunQuery>,
    /// The query for each page that was read, with the page's ETag and the query for the next page. This is not a map,
    /// because most repositories have one page, for which a map would take 2 kB.
    pages: Vec<(RunQuery, Tagged<Option<RunQuery>>)>,
}

/// Failed runs, by id.
pub type FailedRuns = BTreeMap<u64, Run>;

pub fn has_ended_lately(end: Timestamp) -> bool {
    !end.0.elapsed().is_ok_and(|age| age > RERUN_ENDED_WITHIN)
}

impl Listing {
    /// Starts with a single list of all completed runs, so that a repository with few runs costs one call a round.
    pub fn new() -> Self {
        let planned = SystemTime::now();
        let completed = RunQuery::created_from(ago(RERUN_CREATED_WITHIN)).with_status("completed");
        Self { planned, lists: vec![completed], pages: Vec::new() }
    }

    /// Returns an updated listing, and the failed runs on the pages that have changed. The caller should switch to the
    /// updated listing only once it has handled those runs.
    pub async fn changes(&self, api: &Api, repository: &Repository) -> Result<(Self, FailedRuns), ApiError> {
        let (listing, failed) = self.read(api, repository).await?;
        // New time ranges mean new URLs, which have no ETags. So the ranges are recomputed only in a round in which a
        // page has changed, and which therefore counts against the rate limit anyway.
        match failed {
            Some(_) if self.planned.elapsed().is_ok_and(|age| age > RERUN_RECENT) => {
                Self::new().read(api, repository).await.map(|(listing, failed)| (listing, failed.unwrap_or_default()))
            }
            _ => Ok((listing, failed.unwrap_or_default())),
        }
    }

    /// Reads every page of every list. Returns the updated listing and the failed runs, which are None if no page has
    /// changed.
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
            return known.cloned().ok_or_else(unexpected_304);
        };
        let wanted =
            |run: &Run| run.result().is_some_and(|result| !result.passed()) && has_ended_lately(run.updated_at);
        failed.get_or_insert_default().extend(content.runs.into_iter().filter(wanted).map(|run| (run.id, run)));
        Ok(Tagged { content: content.next, etag })
    }
}

/// Splits a list of several pages into two narrower lists, if possible, because a new run shifts every page of its list
/// and so changes every ETag. The first split drops the runs that passed. The second split is by creation time, and the
/// long, older part seldom changes.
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

pub(super) fn unexpected_304() -> ApiError {
    ApiError::Permanent("GitHub answered 304 to a call without an ETag; check the proxy".into())
}
