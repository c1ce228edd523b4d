//! Trying a call to GitHub again, for `sweep` and `rerun`.

use tokio::time::sleep;
use tracing::warn;

use crate::duration::human;
use crate::github::{Api, ApiError};
use crate::lifecycle::retry::{self, Backoff};
use crate::lifecycle::timeouts;

/// The failures of one call so far.
pub struct Failures {
    /// For failures other than a rate limit.
    backoff: Backoff,
    limited: u32,
    other: u32,
}

impl Failures {
    pub fn new(backoff: Backoff) -> Self {
        Self { backoff, limited: 0, other: 0 }
    }

    /// Returns once the call may be tried again, or with the error if it is not to be. A rate limit holds for the
    /// whole credential, so it keeps every call back.
    pub async fn outwait(&mut self, api: &Api, error: ApiError) -> Result<(), ApiError> {
        let ApiError::Transient { cause, wait } = &error else { return Err(error) };
        let named = wait.map(|wait| wait + timeouts::RATE_LIMIT_ROUNDING);
        named.inspect(|wait| api.hold_back(*wait));
        let (backoff, failed) =
            if named.is_some() { (retry::RATE_LIMIT, &mut self.limited) } else { (self.backoff, &mut self.other) };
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
            Err(error) => failures.outwait(api, error).await?,
            answer => return answer,
        }
    }
}
