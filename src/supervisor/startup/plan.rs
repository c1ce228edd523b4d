//! Which steps of the start-up the settings have asked for.

use std::path::PathBuf;
use std::time::Duration;

use super::mesh::Mesh;
use crate::clients::docker::{DaemonPlan, Endpoint};

#[derive(Clone, Debug)]
pub struct StartupPlan {
    pub delay: Duration,
    pub update_ca_certs: bool,
    /// The directory from which the runner is copied into the home. Set for legacy ARC's layout, and for a read-only
    /// root file system.
    pub assets: Option<PathBuf>,
    pub status_hook: bool,
    /// The docker daemon's endpoint. Set if there is a daemon to start, to wait for or to watch.
    pub docker: Option<Endpoint>,
    pub dockerd: Option<DaemonPlan>,
    pub docker_wait: Option<DockerWait>,
    pub mesh: Mesh,
}

/// A setting says that the runner has a docker daemon, so no job is taken without it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DockerWait {
    pub limit: Option<Duration>,
}
