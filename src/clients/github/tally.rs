//! Counts this process's calls to GitHub by outcome, for the metric `github_calls_total`.

use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;

const OUTCOMES: [&str; 4] = ["success", "client_error", "server_error", "no_answer"];
static CALLS: [AtomicU64; 4] = [const { AtomicU64::new(0) }; 4];

pub(super) fn count(response: &reqwest::Result<reqwest::Response>) {
    let outcome = match response.as_ref().map(|response| response.status().as_u16()) {
        Ok(..400) => 0,
        Ok(400..500) => 1,
        Ok(_) => 2,
        Err(_) => 3,
    };
    CALLS[outcome].fetch_add(1, Relaxed);
}

pub fn read() -> impl Iterator<Item = (&'static str, u64)> {
    OUTCOMES.into_iter().zip(CALLS.iter().map(|calls| calls.load(Relaxed)))
}
