//! What is set up around the runner before it registers, and taken down after it.

mod assets;
mod docker;
mod mesh;
mod system;

use std::path::PathBuf;
use std::time::Duration;

pub use mesh::Mesh;
use tokio::time::sleep;
use tracing::{info, warn};

use crate::clients::docker::{DaemonPlan, Endpoint};
use crate::os::Tools;
use crate::os::duration::human;
use crate::runner::home::Home;

/// ARC's `update-status` is killed after this long.
const ARC_STATUS_TIMEOUT: Duration = Duration::from_secs(5);

#[derive(Clone, Debug)]
pub struct Startup {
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

pub struct Surroundings {
    startup: Startup,
    home: Home,
    tools: Tools,
    docker: docker::Docker,
}

impl Surroundings {
    pub fn new(startup: Startup, home: Home, tools: Tools) -> Self {
        Self { startup, home, tools, docker: docker::Docker::new() }
    }

    /// Dropping the future cancels it at any point.
    pub async fn prepare(&self) -> Result<(), String> {
        let Self { startup, home, tools, .. } = self;
        if !startup.delay.is_zero() {
            info!("delaying the start by {}", human(startup.delay));
            sleep(startup.delay).await;
        }
        if startup.update_ca_certs {
            system::update_ca_certs(tools).await;
        }
        if startup.assets.is_some() {
            system::own(home, tools).await;
        }
        tokio::try_join!(
            assets::fill(startup.assets.as_deref(), home),
            self.docker.bring_up(startup, home, tools),
            startup.mesh.await_ready()
        )?;
        self.tell_arc("Registering").await;
        Ok(())
    }

    pub async fn registered(&self) {
        self.tell_arc("Idle").await;
    }

    /// Whether docker now answers, each time that changes. Safe to cancel.
    pub async fn docker_change(&self) -> bool {
        self.docker.change().await
    }

    /// The caller bounds the wait.
    pub async fn take_down(&self) {
        tokio::join!(self.docker.stop(), self.startup.mesh.quit());
    }

    /// ARC's own script, which updates the Runner resource's phase.
    async fn tell_arc(&self, phase: &str) {
        if self.startup.status_hook
            && let Err(cause) = async {
                self.tools.run(self.tools.command("update-status").await?.args([phase]), ARC_STATUS_TIMEOUT).await
            }
            .await
        {
            warn!("cannot update the runner's status in ARC: {cause}");
        }
    }
}
