//! Small ways to wait.

use std::time::Duration;

/// For a `select!` branch that may have nothing to wait for.
pub async fn or_never<F: Future>(future: Option<F>) -> F::Output {
    match future {
        Some(future) => future.await,
        None => std::future::pending().await,
    }
}

/// Polls, often at first, for something that no event announces. The caller bounds the wait.
pub async fn until(mut done: impl FnMut() -> bool) {
    let mut pause = Duration::ZERO;
    while !done() {
        tokio::time::sleep(pause).await;
        pause = (pause + Duration::from_millis(1)).min(Duration::from_millis(50));
    }
}
