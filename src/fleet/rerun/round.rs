//! One round of `rerun`: lists the runs of each repository, and settles those that have failed lately.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

use futures_util::future::{join, join_all};
use tokio::sync::{Mutex, mpsc};
use tracing::{error, info};

use super::case::{Case, Context};
use super::listing::{Changes, Listing};
use super::outcome::{Outcome, Verdict};
use super::policy::RerunPolicy;
use super::repositories::RepositoryList;
use crate::clients::github::{Api, ApiError, Repository, Timestamp};
use crate::fleet::retry::{RERUN_BACKOFF, with_retry};
use crate::os::off_loop;

/// How many repositories are listed at once, and how many have their runs settled at once, so that a slow one does not
/// hold up the rest. Each may keep a page of up to 4 MiB in memory.
const CONCURRENT_REPOSITORIES: usize = 4;
/// A repository's list of failed runs is read in one round out of so many. A larger share of the repositories in each
/// round would make every lost run wait longer.
const MOST_ROUNDS_BETWEEN_FAR_LOOKS: u64 = 8;
/// That list is read at least this many times within `--max-age`, if the rounds allow it.
const FAR_LOOKS_WITHIN_MAX_AGE: u32 = 4;

pub struct Rerun {
    pub(super) context: Context,
    /// The function that prints a line of output. It is called off the event loop, so it may block.
    print: fn(&str),
}

/// The state that one round keeps for the next. The state only saves calls and keeps lines from being printed twice.
#[derive(Default)]
pub(super) struct RoundCache {
    list: RepositoryList,
    repositories: BTreeMap<Repository, RepositoryCache>,
    rounds: u64,
    rounds_between_far_looks: u64,
}

impl RoundCache {
    /// Notes the time from the start of one round to that of the next.
    pub fn set_period(&mut self, period: Duration, max_age: Duration) {
        let rounds = (max_age / FAR_LOOKS_WITHIN_MAX_AGE).div_duration_f64(period) as u64;
        self.rounds_between_far_looks = rounds.min(MOST_ROUNDS_BETWEEN_FAR_LOOKS);
    }
}

#[derive(Default)]
struct RepositoryCache {
    listing: Listing,
    /// The attempts that await a final verdict, in the order of their runs' ids.
    open: Vec<Case>,
    /// The attempts that have been seen, by run id and attempt number, each with the time at which the attempt ended.
    seen: BTreeMap<(u64, u32), Timestamp>,
    /// The error of the last listing, kept so that the same error is not logged again.
    problem: Option<ApiError>,
}

#[derive(Clone, Copy, Default)]
pub struct Tally {
    pub repositories: usize,
    /// How many repositories had a list or a run that could not be handled.
    pub failed: usize,
    /// Whether a page of the list of repositories could not be read.
    pub is_partial: bool,
    pub runs: usize,
    lost_runs: usize,
    refused: usize,
}

impl Tally {
    pub fn is_clean(self) -> bool {
        self.failed == 0 && self.refused == 0 && !self.is_partial
    }

    fn count(&mut self, outcome: &Outcome) {
        self.runs += 1;
        match outcome.verdict {
            Verdict::Rerun | Verdict::WouldRerun | Verdict::AlreadyRunning => self.lost_runs += 1,
            Verdict::Refused(_) => self.refused += 1,
            Verdict::Skipped(_) => {}
        }
    }
}

impl Rerun {
    pub fn new(api: Api, policy: RerunPolicy, apply: bool, print: fn(&str)) -> Self {
        Self { context: Context::new(api, policy, apply), print }
    }

    /// Handles a single run, for `--run`.
    pub async fn one_run(&self, repository: &Repository, id: u64) -> Result<Tally, ApiError> {
        let api = &self.context.api;
        let run = with_retry(api, RERUN_BACKOFF, async || api.run(repository, id).await).await?;
        let mut tally = Tally { repositories: 1, ..Tally::default() };
        self.settle(repository, &mut Case::new(run, &[])).await?.inspect(|outcome| tally.count(outcome));
        info!("{}", self.describe(tally));
        Ok(tally)
    }

    pub async fn one_pass(&self) -> Result<Tally, ApiError> {
        let tally = self.round(&mut RoundCache::default(), &|_| {}, &|| {}).await?;
        info!("{}", self.describe(tally));
        Ok(tally)
    }

    pub(super) fn describe(&self, Tally { repositories, failed, runs, lost_runs, refused, .. }: Tally) -> String {
        let action = match self.context.apply {
            true => format!("run again, {refused} refused"),
            false => "would run again with --apply".into(),
        };
        format!("{} of {repositories} repositories read; of {runs} runs, {lost_runs} {action}", repositories - failed)
    }

    /// Runs one round over all repositories. Fails only if the repositories cannot be listed. `on_repository` is called
    /// for each repository that was handled without an error.
    pub(super) async fn round(
        &self,
        cache: &mut RoundCache,
        on_outcome: &dyn Fn(&Outcome),
        on_repository: &dyn Fn(),
    ) -> Result<Tally, ApiError> {
        let (names, problem) = cache.list.read(&self.context.api, &self.context.policy.repositories).await?;
        problem.iter().for_each(|cause| error!("cannot list all the repositories, so some may be left out: {cause}"));
        cache.repositories.retain(|name, _| names.contains(name));
        names.into_iter().for_each(|name| _ = cache.repositories.entry(name).or_default());
        let tally = Tally { repositories: cache.repositories.len(), is_partial: problem.is_some(), ..Tally::default() };
        let tally = RefCell::new(tally);
        let note = |outcome: &Outcome| {
            tally.borrow_mut().count(outcome);
            on_outcome(outcome);
        };
        let finish = |known: &RepositoryCache, is_settled: bool| match is_settled && known.problem.is_none() {
            true => on_repository(),
            false => tally.borrow_mut().failed += 1,
        };

        let (is_first, between_far_looks) = (cache.rounds == 0, cache.rounds_between_far_looks.max(1));
        // The turns count from the number of the round, so that each round reads the lists of failed runs in
        // another share of the repositories.
        let unlisted = RefCell::new(cache.repositories.iter_mut().zip(cache.rounds..));
        let next_to_list = || unlisted.borrow_mut().next();
        let (to_settle, listed) = mpsc::unbounded_channel::<(&Repository, &mut RepositoryCache)>();
        let list_some = async |to_settle: mpsc::UnboundedSender<_>| {
            while let Some(((repository, known), turn)) = next_to_list() {
                self.list(repository, known, is_first || turn % between_far_looks == 0, is_first).await;
                if known.open.is_empty() { finish(known, true) } else { _ = to_settle.send((repository, known)) }
            }
        };
        let listed = Mutex::new(listed);
        let next_to_settle = async || listed.lock().await.recv().await;
        let settle_some = async || {
            while let Some((repository, known)) = next_to_settle().await {
                let is_settled = self.settle_all(repository, known, &note).await;
                finish(known, is_settled);
            }
        };
        let listing = join_all(vec![to_settle; CONCURRENT_REPOSITORIES].into_iter().map(&list_some));
        let settling = join_all((0..CONCURRENT_REPOSITORIES).map(|_| settle_some()));
        if is_first {
            // Only once every list has been read is it known how much of `--max-per-hour` is spent.
            listing.await;
            settling.await;
        } else {
            join(listing, settling).await;
        }
        cache.rounds += 1;
        Ok(tally.take())
    }

    /// Opens a case for each attempt that has failed lately and is seen for the first time.
    async fn list(&self, repository: &Repository, known: &mut RepositoryCache, looks_far: bool, is_first: bool) {
        let Context { api, policy, allowance, .. } = &self.context;
        let Changes { runs, problem } = known.listing.changes(api, repository, policy.max_age, looks_far).await;
        problem.iter().filter(|_| problem != known.problem).for_each(|cause| error!("{repository}: {cause}"));
        known.problem = problem;
        let now = Timestamp::now();
        known.seen.retain(|_, end| policy.is_recent(*end, now));
        known.open.iter_mut().for_each(|case| case.note(&runs));
        for run in &runs {
            if is_first && policy.has_opted_in(run) {
                allowance.borrow_mut().note_earlier(run);
            }
            let has_failed_lately =
                run.result().is_some_and(|end| !end.passed()) && policy.is_recent(run.updated_at, now);
            if has_failed_lately && known.seen.insert((run.id, run.run_attempt), run.updated_at).is_none() {
                known.open.push(Case::new(run.clone(), &runs));
            }
        }
        known.open.sort_by_key(|case| case.run.id);
    }

    /// Tries each open case of a repository, whatever becomes of the others. Returns whether none met an error.
    async fn settle_all(&self, repository: &Repository, known: &mut RepositoryCache, note: &dyn Fn(&Outcome)) -> bool {
        let mut is_clean = true;
        for mut case in std::mem::take(&mut known.open) {
            let result = self.settle(repository, &mut case).await;
            if let Ok(Some(outcome)) = &result {
                note(outcome);
                if matches!(outcome.verdict, Verdict::Rerun | Verdict::AlreadyRunning) {
                    known.listing.follow(&case.run);
                }
            }
            let problem = result.err();
            if let Some(cause) = problem.as_ref().filter(|_| problem != case.problem) {
                error!("{repository}: run {}: {cause}", case.run.id);
            }
            is_clean &= problem.is_none();
            // After an error the next round tries again, but a run that two rounds have not found has been deleted.
            let is_deleted = matches!(problem, Some(ApiError::NotFound(_))) && problem == case.problem;
            if !is_deleted && (problem.is_some() || case.is_open(&self.context.policy)) {
                case.problem = problem;
                known.open.push(case);
            }
        }
        is_clean
    }

    async fn settle(&self, repository: &Repository, case: &mut Case) -> Result<Option<Outcome>, ApiError> {
        let Some(outcome) = case.settle(&self.context, repository).await? else { return Ok(None) };
        let (print, line) = (self.print, outcome.line(repository, &case.run));
        off_loop(move || print(&line)).await;
        Ok(Some(outcome))
    }
}
