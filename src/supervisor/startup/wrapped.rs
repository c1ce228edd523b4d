//! What wrap mode sets up round its command: the home's files, a mesh proxy, and a watch on docker. Everything else is
//! the command's own work. No failure here keeps the command from starting.

use std::path::PathBuf;
use std::time::Duration;

use tracing::warn;

use super::assets;
use super::docker::Docker;
use super::mesh::Mesh;
use super::plan::DockerWait;
use crate::clients::docker::Endpoint;
use crate::lifecycle::DockerState;
use crate::runner::home::Home;

pub struct WrapStartupPlan {
    /// The directory from which the runner is copied into the home, as for a read-only root file system.
    pub assets: Option<PathBuf>,
    /// The docker daemon to watch.
    pub docker: Option<Endpoint>,
    pub docker_wait: Option<DockerWait>,
    /// `DOCKER_HOST` is set.
    pub docker_is_named: bool,
    pub mesh: Mesh,
}

pub struct WrapStartup {
    plan: WrapStartupPlan,
    home: Home,
    docker: Docker,
}

impl WrapStartup {
    pub fn new(plan: WrapStartupPlan, home: Home) -> Self {
        Self { plan, home, docker: Docker::new() }
    }

    pub fn has_to_prepare(&self) -> bool {
        self.plan.assets.is_some() || self.plan.mesh.ready.is_some()
    }

    /// Runs the steps that come before the command. Dropping the future cancels the work at any point.
    pub async fn prepare(&self) {
        let fill = async {
            if self.plan.assets.is_some() {
                assets::fill(self.plan.assets.as_deref(), &self.home).await
            } else {
                Ok(())
            }
        };
        let (filled, ready) = tokio::join!(fill, self.plan.mesh.await_ready());
        for cause in [filled.err(), ready.err()].into_iter().flatten() {
            warn!("{cause}; starting the command all the same");
        }
    }

    /// Begins to watch docker. Call this once there is a Listener, with the time since the command's start.
    pub fn listener_appeared(&self, after: Duration) {
        let WrapStartupPlan { docker, docker_wait, docker_is_named, .. } = &self.plan;
        if let Some(endpoint) = docker {
            self.docker.take_over(endpoint.clone(), docker_wait.clone(), *docker_is_named, after);
        }
    }

    /// Waits until docker stops or starts answering. Safe to cancel.
    pub async fn docker_change(&self) -> DockerState {
        self.docker.change().await
    }

    /// Asks the mesh proxy to quit.
    pub async fn take_down(&self) {
        self.plan.mesh.quit().await;
    }
}
