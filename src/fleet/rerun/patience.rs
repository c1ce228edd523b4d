//! Trying a call again.

use tokio::time::sleep;
use tracing::warn;

use crate::duration::human;
use crate::github::{Api, ApiError};
use crate::lifecycle::{retry, timeouts};

/// The failures of one call so far.
#[derive(Default)]
pub struct Failures {
    limited: u32,
    other: u32,
}

impl Failures {
    /// Returns once the call may be tried again, or with the error if it is not to be. A rate limit holds for the
    /// whole credential, so it keeps every call back.
    pub async fn outwait(&mut self, api: &Api, error: ApiError) -> Result<(), ApiError> {
        let ApiError::Transient { cause, wait } = &error else { return Err(error) };
        let named = wait.map(|wait| wait + timeouts::RATE_LIMIT_ROUNDING);
        named.inspect(|wait| api.hold_back(*wait));
        let (backoff, failed) =
            if named.is_some() { (retry::RATE_LIMIT, &mut self.limited) } else { (retry::RERUN, &mut self.other) };
        *failed += 1;
        let Some(delay) = backoff.delay(*failed, None, None, &mut fastrand::Rng::new()) else { return Err(error) };
        let delay = named.unwrap_or(delay);
        warn!("{cause}; trying again in {}", human(delay));
        sleep(delay).await;
        Ok(())
    }
}

pub async fn patiently<T>(api: &Api, call: impl AsyncFn() -> Result<T, ApiError>) -> Result<T, ApiError> {
    let mut failures = Failures::default();
    loop {
        match call().await {
            Err(error) => failures.outwait(api, error).await?,
            answer => return answer,
        }
    }
}
