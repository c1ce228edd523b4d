//! `sweep`: removes the registrations of runners whose node vanished before they could deregister.

use std::collections::BTreeMap;
use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use super::retry::with_retry;
use crate::clients::github::{Api, ApiError, ListedRunner};
use crate::lifecycle::retry::Backoff;
use crate::os::duration::human;

/// `sweep` assumes an outage, and gives up, after transient errors for this many runners in a row. One runner that
/// always fails must not block the removal of the runners after it.
const FAILURES_IN_A_ROW: u32 = 3;

/// `sweep` has no deadline to meet, so it can retry patiently.
const SWEEP_BACKOFF: Backoff = Backoff { max_attempts: 6, delays: [Duration::from_secs(1), Duration::from_secs(16)] };
/// `sweep` checks a runner again before removing it if the runner was listed longer ago than this. Under a rate limit,
/// working through a long list takes hours.
const SWEEP_FRESHNESS: Duration = Duration::from_secs(10);
/// The pause after each removal. GitHub allows 900 points a minute. A DELETE costs 5, and the GET before it costs 1.
const SWEEP_PACE: Duration = Duration::from_millis(450);

pub struct Sweep {
    pub api: Api,
    pub prefixes: Vec<String>,
    pub labels: Vec<String>,
    pub interval: Duration,
    pub delete: bool,
}

impl Sweep {
    /// Lists the runners twice, `interval` apart, and with `delete` removes the runners that were dead both times.
    /// `report` is called with the verdict on each. Returns how many runners GitHub refused to remove.
    pub async fn run(&self, report: impl Fn(&str, &ListedRunner)) -> Result<usize, ApiError> {
        let first = self.list_dead().await?;
        if first.is_empty() {
            info!("no matching runner is offline");
            return Ok(0);
        }
        info!("{} matching runners are offline; looking again in {}", first.len(), human(self.interval));
        sleep(self.interval).await;
        let mut dead = self.list_dead().await?;
        dead.retain(|id, _| first.contains_key(id));
        let (mut removed, mut refused, mut failures) = (0, 0, 0);
        for (runner, seen) in dead.values() {
            if !self.delete {
                report("would-remove", runner);
                continue;
            }
            let result = with_retry(&self.api, SWEEP_BACKOFF, async || self.remove_if_dead(runner, *seen).await).await;
            failures = if matches!(result, Err(ApiError::Transient { .. })) { failures + 1 } else { 0 };
            match result {
                Ok(true) => {
                    removed += 1;
                    report("removed", runner);
                }
                Ok(false) => report("kept", runner),
                Err(error @ (ApiError::Rejected(_) | ApiError::NotFound(_))) => return Err(error),
                Err(error) if failures >= FAILURES_IN_A_ROW => return Err(error),
                // A runner that died in mid-job counts as busy until its job times out.
                Err(cause) => {
                    refused += 1;
                    warn!("GitHub refuses to remove runner {:?}: {cause}", runner.name);
                    report("refused", runner);
                }
            }
            if !self.api.target.is_self_hosted() {
                sleep(SWEEP_PACE).await;
            }
        }
        match self.delete {
            true => info!("{removed} removed, {refused} refused"),
            false => info!("{} would be removed; --delete does it", dead.len()),
        }
        Ok(refused)
    }

    /// Returns the dead runners by id, each with the time at which it was listed. The whole list is read before
    /// anything is removed, because a removal would shift the pages.
    async fn list_dead(&self) -> Result<BTreeMap<u64, (ListedRunner, Instant)>, ApiError> {
        let mut found = BTreeMap::new();
        for page in 1.. {
            let (runners, more) =
                with_retry(&self.api, SWEEP_BACKOFF, async || self.api.runners(None, page).await).await?;
            found.extend(
                runners
                    .into_iter()
                    .filter(|runner| self.is_dead(runner))
                    .map(|runner| (runner.id, (runner, Instant::now()))),
            );
            if !more {
                break;
            }
        }
        Ok(found)
    }

    async fn remove_if_dead(
        &self,
        ListedRunner { id, name, .. }: &ListedRunner,
        seen: Instant,
    ) -> Result<bool, ApiError> {
        if seen.elapsed() > SWEEP_FRESHNESS.min(self.interval)
            && self.api.runner(*id).await?.is_some_and(|runner| !self.is_dead(&runner))
        {
            return Ok(false);
        }
        self.api.remove(*id, name).await.map(|_| true)
    }

    fn is_dead(&self, runner: &ListedRunner) -> bool {
        let named = self.prefixes.is_empty() || self.prefixes.iter().any(|prefix| runner.name.starts_with(prefix));
        let labelled =
            self.labels.iter().all(|wanted| runner.labels.iter().any(|label| label.name.eq_ignore_ascii_case(wanted)));
        named && labelled && runner.is_offline() && !runner.busy
    }
}
