//! Small ways to wait.

use std::os::fd::OwnedFd;
use std::time::Duration;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

/// A neighbour that is not up yet is asked this often.
const NEIGHBOUR_POLL: Duration = Duration::from_millis(100);
/// A client of the control socket or of the HTTP server is dropped after this long.
pub const SLOW_CLIENT: Duration = Duration::from_secs(5);
/// An `accept` that failed is tried again after this long. Out of descriptors, the socket stays readable.
pub const ACCEPT_RETRY: Duration = Duration::from_millis(100);
/// What no event announces is polled for at most this far apart: without pidfd, a process's exit too.
pub const LONGEST_POLL: Duration = Duration::from_millis(50);

/// For a `select!` branch that may have nothing to wait for.
pub async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

/// For work that there may be none of.
pub async fn if_any(work: Option<impl Future<Output = ()>>) {
    if let Some(work) = work {
        work.await;
    }
}

/// Polls, often at first, for something that no event announces. The caller bounds the wait.
pub async fn until(mut done: impl AsyncFnMut() -> bool) {
    let mut pause = Duration::ZERO;
    while !done().await {
        tokio::time::sleep(pause).await;
        pause = (pause + Duration::from_millis(1)).min(LONGEST_POLL);
    }
}

/// Asks a neighbour until it says yes or `limit` has passed, and then returns its last error.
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

/// Lets the runtime wait until `fd` can be read.
pub fn pollable(fd: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, until the `AsyncFd` that owns it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}
