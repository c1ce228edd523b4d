//! One round of `rerun`: lists the repositories, and handles each failed run in them.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use futures_util::future::join_all;
use tracing::{error, info, warn};

use super::case::RunHandler;
use super::decision::RerunPolicy;
use super::listing::{Listing, has_ended_lately, unexpected_304};
use super::outcome::{Outcome, Verdict};
use crate::clients::github::{Api, ApiError, Repository, RepositoryPage, Run, Tagged, Timestamp};
use crate::fleet::retry::{RERUN_BACKOFF, with_retry};
use crate::os::off_loop;

/// How many repositories are read concurrently, so that a slow repository does not hold up the rest. Each may keep a
/// page of up to 4 MiB in memory.
const CONCURRENT_REPOSITORIES: usize = 4;

pub struct Rerun {
    pub api: Api,
    pub policy: RerunPolicy,
    pub apply: bool,
    /// The function that prints a line of output. It is called off the event loop, so it may block.
    pub print: fn(&str),
}

/// The state that one round keeps for the next. The state only saves calls and keeps lines from being printed twice.
#[derive(Default)]
pub(super) struct RoundCache {
    repository_pages: Vec<Tagged<RepositoryPage>>,
    repositories: BTreeMap<Repository, RepositoryCache>,
}

#[derive(Default)]
struct RepositoryCache {
    listing: Option<Listing>,
    /// The attempts that have been handled, by run id and attempt number, each with the time at which the attempt
    /// ended.
    settled: BTreeMap<(u64, u32), Timestamp>,
    /// The error from the last round, kept so that the same error is not logged again.
    problem: Option<ApiError>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub repositories: usize,
    /// How many repositories could not be handled.
    pub failed: usize,
    pub runs: usize,
    lost_runs: usize,
    refused: usize,
}

impl Tally {
    pub fn is_clean(self) -> bool {
        self.failed == 0 && self.refused == 0
    }

    fn count(&mut self, outcome: &Outcome) {
        self.runs += 1;
        match outcome.verdict {
            Verdict::Rerun | Verdict::WouldRerun | Verdict::AlreadyRunning => self.lost_runs += 1,
            Verdict::Refused(_) => self.refused += 1,
            Verdict::Skipped(_) => {}
        }
    }

    pub(super) fn describe(self, apply: bool) -> String {
        let Self { repositories, failed, runs, lost_runs, refused } = self;
        let action =
            if apply { format!("run again, {refused} refused") } else { "would run again with --apply".into() };
        format!("{} of {repositories} repositories read; of {runs} runs, {lost_runs} {action}", repositories - failed)
    }
}

impl Rerun {
    /// Handles a single run, for `--run`, however long ago the run ended.
    pub async fn one_run(&self, repository: &Repository, id: u64) -> Result<Tally, ApiError> {
        let run = with_retry(&self.api, RERUN_BACKOFF, async || self.api.run(repository, id).await).await?;
        let mut tally = Tally { repositories: 1, ..Tally::default() };
        tally.count(&self.settle(repository, &run).await?);
        info!("{}", tally.describe(self.apply));
        Ok(tally)
    }

    pub async fn one_pass(&self) -> Result<Tally, ApiError> {
        let tally = self.round(&mut RoundCache::default(), &|_| {}, &|| {}).await?;
        info!("{}", tally.describe(self.apply));
        Ok(tally)
    }

    /// Runs one round over all repositories. Fails only if the repositories cannot be listed. `on_repository` is called
    /// for each repository that was handled without an error.
    pub(super) async fn round(
        &self,
        cache: &mut RoundCache,
        on_outcome: &dyn Fn(&Outcome),
        on_repository: &dyn Fn(),
    ) -> Result<Tally, ApiError> {
        let names = self.repositories(&mut cache.repository_pages).await?;
        cache.repositories.retain(|name, _| names.contains(name));
        names.into_iter().for_each(|name| _ = cache.repositories.entry(name).or_default());
        let tally = RefCell::new(Tally { repositories: cache.repositories.len(), ..Tally::default() });
        let note = |outcome: &Outcome| {
            tally.borrow_mut().count(outcome);
            on_outcome(outcome);
        };
        let unread = RefCell::new(cache.repositories.iter_mut());
        let next = || unread.borrow_mut().next();
        let read_some = async || {
            while let Some((repository, known)) = next() {
                let problem = self.handle_repository(repository, known, &note).await.err();
                match &problem {
                    None => on_repository(),
                    Some(cause) if problem != known.problem => error!("{repository}: {cause}"),
                    Some(_) => {}
                }
                tally.borrow_mut().failed += usize::from(problem.is_some());
                known.problem = problem;
            }
        };
        join_all((0..CONCURRENT_REPOSITORIES).map(|_| read_some())).await;
        Ok(tally.take())
    }

    async fn repositories(&self, pages: &mut Vec<Tagged<RepositoryPage>>) -> Result<BTreeSet<Repository>, ApiError> {
        if let Some(repository) = Repository::of(&self.api.target.scope) {
            return Ok([repository].into());
        }
        let mut read: Vec<Tagged<RepositoryPage>> = Vec::new();
        while read.last().is_none_or(|page| page.content.more) {
            let (known, number) = (pages.get(read.len()), read.len() as u32 + 1);
            let etag = known.and_then(|known| known.etag.as_deref());
            let changed =
                with_retry(&self.api, RERUN_BACKOFF, async || self.api.repositories(number, etag).await).await?;
            read.push(changed.or_else(|| known.cloned()).ok_or_else(unexpected_304)?);
        }
        if pages.is_empty() && read.iter().all(|page| page.content.repositories.is_empty()) {
            warn!(
                "the credential sees no repository of {}, so nothing runs again; give it access",
                self.api.target.scope
            );
        }
        *pages = read;
        Ok(pages.iter().flat_map(|page| &page.content.repositories).cloned().collect())
    }

    /// Handles the failed runs of one repository. The new ETags are stored only once every run has been handled, so
    /// that the next round sees a run again if handling it failed.
    async fn handle_repository(
        &self,
        repository: &Repository,
        known: &mut RepositoryCache,
        note: &dyn Fn(&Outcome),
    ) -> Result<(), ApiError> {
        let (listing, runs) = known.listing.get_or_insert_with(Listing::new).changes(&self.api, repository).await?;
        let mut result = Ok(());
        for run in runs.values() {
            if known.settled.contains_key(&(run.id, run.run_attempt)) {
                continue;
            }
            match self.settle(repository, run).await {
                Ok(outcome) => {
                    note(&outcome);
                    known.settled.insert((run.id, run.run_attempt), run.updated_at);
                }
                // A permission that is missing for one run is missing for the rest.
                Err(error @ ApiError::Rejected(_)) => return Err(error),
                Err(error) => result = result.and(Err(error)),
            }
        }
        known.settled.retain(|_, end| has_ended_lately(*end));
        result.map(|()| known.listing = Some(listing))
    }

    async fn settle(&self, repository: &Repository, run: &Run) -> Result<Outcome, ApiError> {
        let outcome = RunHandler { api: &self.api, repository, run }.settle(&self.policy, self.apply).await?;
        let (print, line) = (self.print, outcome.line(repository, run));
        off_loop(move || print(&line)).await;
        Ok(outcome)
    }
}
