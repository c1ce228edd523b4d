//! The `stop-job-pods` command: a sidecar for kubernetes mode, which ends a job's own pods whenever the runner has ended.

use std::io;

use super::common::Init;
use super::settings::{self, Environment};
use crate::lifecycle::EXIT_DONE;
use crate::state_dir::Location;
use crate::supervisor::{Sidecar, stop_job_pods};

/// Always succeeds, since any other exit code would mark the runner's pod as failed.
pub(super) async fn run(init: Init, location: Location, stay: bool, environment: &Environment) -> io::Result<u8> {
    let job_pods = settings::job_pods(environment);
    let mut sidecar = Sidecar { location: location.clone(), stay, signals: init.signals };
    sidecar.until_stop(drop, async || stop_job_pods(&job_pods, &location).await).await;
    Ok(EXIT_DONE)
}
