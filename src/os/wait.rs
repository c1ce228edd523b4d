//! Helpers for waiting and polling in async code, and the intervals and timeouts that several modules share.

use std::os::fd::OwnedFd;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// How often `until_ok` checks a neighbouring service that is not up yet.
const NEIGHBOUR_POLL: Duration = Duration::from_millis(100);
/// A client of the control socket or of the HTTP server is dropped after this long.
pub const SLOW_CLIENT: Duration = Duration::from_secs(5);
/// The pause before a failed `accept` is retried. When descriptors run out the socket stays readable, so an immediate
/// retry would spin.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// The longest pause between polls for a condition that no event announces. Without pidfd, that includes a process's
/// exit.
pub const LONGEST_POLL: Duration = Duration::from_millis(50);

/// Awaits `future`, or never completes if it is None. This is for a `select!` branch that may have nothing to wait for.
pub async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

/// Waits for a new value, and never completes once the sender has gone.
pub async fn changed<T>(values: &mut tokio::sync::watch::Receiver<T>) {
    if values.changed().await.is_err() {
        std::future::pending().await
    }
}

/// Awaits `work`, or completes at once if it is None.
pub async fn if_any(work: Option<impl Future<Output = ()>>) {
    if let Some(work) = work {
        work.await;
    }
}

/// Polls until `done` returns true, with pauses that grow up to `LONGEST_POLL`. The caller must apply a timeout.
pub async fn until(mut done: impl AsyncFnMut() -> bool) {
    let mut pause = Duration::ZERO;
    while !done().await {
        tokio::time::sleep(pause).await;
        pause = (pause + Duration::from_millis(1)).min(LONGEST_POLL);
    }
}

/// Calls `ask` repeatedly until it succeeds or `limit` has passed, and returns its last result.
pub async fn until_ok<F: Future<Output = Result<(), String>>>(
    limit: Option<Duration>,
    ask: impl Fn() -> F,
) -> Result<(), String> {
    let start = tokio::time::Instant::now();
    loop {
        match ask().await {
            Err(_) if limit.is_none_or(|limit| start.elapsed() < limit) => tokio::time::sleep(NEIGHBOUR_POLL).await,
            result => return result,
        }
    }
}

/// Registers `fd` with tokio, so that a task can wait until `fd` is readable.
pub fn pollable(fd: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, until the `AsyncFd` that owns it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}
