//! Which steps of the start-up the settings have asked for.

use std::path::PathBuf;
use std::time::Duration;

use super::mesh::Mesh;
use crate::clients::docker::{DaemonPlan, Endpoint};

#[derive(Clone, Debug)]
pub struct StartupPlan {
    pub delay: Duration,
    pub update_ca_certs: bool,
    /// Set on legacy ARC's layout, and for a read-only root: the runner is copied from here into the home.
    pub assets: Option<PathBuf>,
    pub status_hook: bool,
    /// Set if there is a daemon to start or to wait for.
    pub docker: Option<Endpoint>,
    pub dockerd: Option<DaemonPlan>,
    pub docker_wait: Option<DockerWait>,
    pub mesh: Mesh,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DockerWait {
    pub limit: Option<Duration>,
    /// ARC's wait fails when the time is up; that of `run.sh` goes on.
    pub required: bool,
}
