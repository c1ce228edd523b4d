//! The steps before registration, in order. Dropping the future cancels them at any point.

use std::time::Duration;

use tokio::time::{Instant, sleep};
use tracing::{info, warn};

use crate::report::human;
use crate::settings::{DockerWait, Startup};

const ASK_AGAIN: Duration = Duration::from_millis(100);

pub async fn run(startup: &Startup) -> Result<(), String> {
    if !startup.delay.is_zero() {
        info!("delaying the start by {}", human(startup.delay));
        sleep(startup.delay).await;
    }
    match &startup.docker {
        Some(wait) => await_docker(wait).await,
        None => Ok(()),
    }
}

async fn await_docker(wait: &DockerWait) -> Result<(), String> {
    info!("waiting for docker at {}", wait.address);
    let start = Instant::now();
    while let Err(cause) = wait.address.ping().await {
        if let Some(limit) = wait.limit.filter(|&limit| start.elapsed() >= limit) {
            let failure = format!(
                "docker at {} did not answer in {} ({cause}); check the dind container's log and DOCKER_HOST",
                wait.address,
                human(limit)
            );
            if wait.required {
                return Err(failure);
            }
            warn!("{failure}; going on without it");
            break;
        }
        sleep(ASK_AGAIN).await;
    }
    Ok(())
}
