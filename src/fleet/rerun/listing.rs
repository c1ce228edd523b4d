//! Finds the runs of one repository that have changed since the last round.
//!
//! GitHub lists runs only by creation time, and a run can end weeks after that, if it waits for an approval or somebody
//! starts it again. So there are two lists. That of all runs is never stale, and is read in every round, back to the
//! oldest run that was still in progress. That of failed runs reaches much further, and is read now and then.
//!
//! Each page keeps its URL from round to round, because an ETag is valid for one URL only.

use std::time::Duration;

use super::policy::LONGEST_AGE;
use crate::clients::github::{Api, ApiError, Cursor, Page, Repository, Run, RunList, Tagged, Timestamp};
use crate::fleet::retry::{RERUN_BACKOFF, with_retry};

/// The list of all runs is read back far enough for a run that takes this long.
const LONG_RUN: Duration = Duration::from_secs(3 * 3600);
/// GitHub cuts a filtered list off after this many runs.
const LONGEST_FILTERED_LIST: u32 = 1000;

/// What is kept of a page, for as long as its ETag matches.
#[derive(Clone)]
struct PageSummary {
    cursor: Cursor,
    next: Option<Cursor>,
    etag: Option<String>,
    /// The creation time of the page's oldest run.
    oldest: Option<Timestamp>,
    /// The creation times of its newest run, and of its oldest run that is in progress.
    newest: Option<Timestamp>,
    in_progress: Option<Timestamp>,
}

impl PageSummary {
    fn of(Tagged { content: Page { entries, cursor, next, .. }, etag }: &Tagged<Page<Run>>) -> Self {
        let created = || entries.iter().map(|run| run.created_at);
        let in_progress = entries.iter().filter(|run| run.result().is_none()).map(|run| run.created_at).min();
        Self {
            cursor: *cursor,
            next: *next,
            etag: etag.clone(),
            oldest: created().min(),
            newest: created().max(),
            in_progress,
        }
    }

    fn goes_back_past(&self, time: Timestamp) -> bool {
        self.next.is_none() || self.oldest.is_some_and(|oldest| oldest < time)
    }
}

/// The runs on the pages that have changed, and the first error. A page that fails hides no other.
#[derive(Default)]
pub struct Changes {
    pub runs: Vec<Run>,
    pub problem: Option<ApiError>,
}

#[derive(Default)]
pub struct Listing {
    /// The pages that were last read of each list. These are not maps, because most repositories have one page, for
    /// which a map would take 2 kB.
    all: Vec<PageSummary>,
    failed: Vec<PageSummary>,
    /// The creation time of the oldest run in the list of all runs that can still change. None before the first round.
    open_since: Option<Timestamp>,
}

impl Listing {
    /// Reads the list of all runs. With `looks_far`, also reads that of failed runs, unless the first list has
    /// shown every run that GitHub would start again.
    pub async fn changes(&mut self, api: &Api, repository: &Repository, max_age: Duration, looks_far: bool) -> Changes {
        let (now, mut changes) = (Timestamp::now(), Changes::default());
        let back_to = self.open_since.max(Some(now.minus(max_age + LONG_RUN))).unwrap_or(now);
        let is_complete = read(api, repository, (RunList::All, &mut self.all), back_to, &mut changes).await;
        if is_complete {
            let in_progress = self.all.iter().filter_map(|page| page.in_progress);
            self.open_since = in_progress.chain(self.all.first().and_then(|page| page.newest)).min();
        }
        let oldest_to_restart = now.minus(LONGEST_AGE);
        if looks_far && self.all.last().is_some_and(|page| !page.goes_back_past(oldest_to_restart)) {
            read(api, repository, (RunList::Failed, &mut self.failed), oldest_to_restart, &mut changes).await;
        }
        changes
    }

    /// Makes the next rounds read back to a run that has just been started again.
    pub fn follow(&mut self, run: &Run) {
        self.open_since = self.open_since.map(|since| since.min(run.created_at));
    }
}

/// Reads a list back to the runs that were created at `back_to`. Returns whether every page has answered.
async fn read(
    api: &Api,
    repository: &Repository,
    (list, pages): (RunList, &mut Vec<PageSummary>),
    back_to: Timestamp,
    changes: &mut Changes,
) -> bool {
    let known_pages = std::mem::take(pages);
    let (mut next, mut is_complete) = (Some(Cursor::START), true);
    while let Some(cursor) = next.filter(|cursor| list == RunList::All || cursor.offset < LONGEST_FILTERED_LIST) {
        // A page that was too large is known by its smaller size.
        let known = known_pages.iter().find(|page| page.cursor.offset == cursor.offset);
        let (cursor, etag) = known.map_or((cursor, None), |page| (page.cursor, page.etag.as_deref()));
        let page = match with_retry(api, RERUN_BACKOFF, async || api.runs(repository, list, cursor, etag).await).await {
            Ok(None) => known.cloned().ok_or_else(ApiError::unexpected_304),
            Ok(Some(page)) => {
                let summary = PageSummary::of(&page);
                changes.runs.extend(page.content.entries);
                changes.problem = changes.problem.take().or(page.content.unreadable);
                Ok(summary)
            }
            Err(error) => Err(error),
        };
        match page {
            Ok(page) => {
                next = page.next.filter(|_| !page.goes_back_past(back_to));
                pages.push(page);
            }
            // An error for the first page, or for a second one, is likely to be the whole list's.
            Err(error) => {
                next = cursor.next().filter(|_| is_complete && cursor.offset > 0);
                changes.problem.get_or_insert(error);
                is_complete = false;
            }
        }
    }
    pages.shrink_to_fit();
    is_complete
}
