//! Retries calls to GitHub, for `sweep` and `rerun`.

use std::time::Duration;

use tokio::time::sleep;
use tracing::warn;

use crate::clients::github::{Api, ApiError, RATE_LIMIT_ROUNDING};
use crate::lifecycle::retry::Backoff;
use crate::os::duration::human;

/// `rerun` gives up on a repository quickly, because other repositories are waiting and the next round will try again.
pub const RERUN_BACKOFF: Backoff =
    Backoff { max_attempts: 3, delays: [Duration::from_secs(1), Duration::from_secs(2)] };
/// The retries after a rate limit. Only the number of attempts is used, since GitHub names the wait.
const RATE_LIMIT_BACKOFF: Backoff =
    Backoff { max_attempts: 10, delays: [Duration::from_secs(1), Duration::from_secs(2)] };

/// The failures of one call so far.
pub struct Failures {
    /// The backoff for failures other than a rate limit.
    backoff: Backoff,
    limited: u32,
    other: u32,
}

impl Failures {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, limited: 0, other: 0 }
    }

    /// Sleeps until the call may be retried, or returns the error if there is to be no retry. A rate limit applies to
    /// the whole credential, so it also delays every other call through `api`.
    pub async fn wait_to_retry(&mut self, api: &Api, error: ApiError) -> Result<(), ApiError> {
        let ApiError::Transient { cause, wait } = &error else { return Err(error) };
        let named = wait.map(|wait| wait + RATE_LIMIT_ROUNDING);
        named.inspect(|wait| api.hold_back(*wait));
        let (backoff, failed) =
            if named.is_some() { (RATE_LIMIT_BACKOFF, &mut self.limited) } else { (self.backoff, &mut self.other) };
        *failed += 1;
        let Some(delay) = backoff.delay(*failed, None, None, &mut fastrand::Rng::new()) else { return Err(error) };
        let delay = named.unwrap_or(delay);
        warn!("{cause}; trying again in {}", human(delay));
        sleep(delay).await;
        Ok(())
    }
}

pub async fn with_retry<T>(
    api: &Api,
    backoff: Backoff,
    call: impl AsyncFn() -> Result<T, ApiError>,
) -> Result<T, ApiError> {
    let mut failures = Failures::new(backoff);
    loop {
        match call().await {
            Err(error) => failures.wait_to_retry(api, error).await?,
            answer => return answer,
        }
    }
}
