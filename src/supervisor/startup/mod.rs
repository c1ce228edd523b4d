//! What managed mode sets up before the runner registers, and takes down at the end: CA certificates, the home's files
//! and their owner, docker, a mesh proxy, and the runner's status in legacy ARC.

mod assets;
mod docker;
mod mesh;
mod plan;
mod wrapped;

use std::time::Duration;

pub use mesh::Mesh;
use nix::unistd::{Group, getegid, geteuid};
pub use plan::{DockerWait, StartupPlan};
use tokio::time::sleep;
use tracing::{debug, info, warn};
pub use wrapped::{WrapStartup, WrapStartupPlan};

use crate::lifecycle::DockerState;
use crate::os::duration::human;
use crate::os::{Tools, off_loop};
use crate::runner::home::Home;

/// ARC's `update-status` is killed after this long.
const ARC_STATUS_TIMEOUT: Duration = Duration::from_secs(5);
/// The update of the certificate store is killed after this long.
const CA_UPDATE_TIMEOUT: Duration = Duration::from_secs(120);
/// The `chown` of the home is given up after this long. A work volume may hold a great many files.
const CHOWN_TIMEOUT: Duration = Duration::from_secs(600);

pub struct Startup {
    plan: StartupPlan,
    home: Home,
    tools: Tools,
    docker: docker::Docker,
}

impl Startup {
    pub fn new(plan: StartupPlan, home: Home, tools: Tools) -> Self {
        Self { plan, home, tools, docker: docker::Docker::new() }
    }

    /// Runs every step that comes before the registration. Dropping the future cancels the work at any point.
    pub async fn prepare(&self) -> Result<(), String> {
        let Self { plan, home, tools, .. } = self;
        if !plan.delay.is_zero() {
            info!("delaying the start by {}", human(plan.delay));
            sleep(plan.delay).await;
        }
        if plan.update_ca_certs {
            update_ca_certs(tools).await;
        }
        if plan.assets.is_some() {
            take_ownership(home, tools).await;
        }
        tokio::try_join!(
            assets::fill(plan.assets.as_deref(), home),
            self.docker.bring_up(plan, home, tools),
            plan.mesh.await_ready()
        )?;
        self.tell_arc("Registering").await;
        Ok(())
    }

    pub async fn registered(&self) {
        self.tell_arc("Idle").await;
    }

    /// Waits until docker stops or starts answering. Safe to cancel.
    pub async fn docker_change(&self) -> DockerState {
        self.docker.change().await
    }

    /// Stops the docker daemon that the supervisor started, and asks the mesh proxy to quit. The caller must set a
    /// timeout.
    pub async fn take_down(&self) {
        tokio::join!(self.docker.stop(), self.plan.mesh.quit());
    }

    /// Sets the phase of the Runner resource by running ARC's own `update-status` script, if the status hook is on.
    async fn tell_arc(&self, phase: &str) {
        if self.plan.status_hook
            && let Err(cause) = async {
                self.tools.run(self.tools.command("update-status").await?.args([phase]), ARC_STATUS_TIMEOUT).await
            }
            .await
        {
            warn!("cannot update the runner's status in ARC: {cause}");
        }
    }
}

async fn update_ca_certs(tools: &Tools) {
    let name = if tools.find("update-ca-certificates").await.is_none() && tools.find("update-ca-trust").await.is_some()
    {
        "update-ca-trust"
    } else {
        "update-ca-certificates"
    };
    match async { tools.run(tools.as_root(name).await?, CA_UPDATE_TIMEOUT).await }.await {
        Ok(()) => info!("updated the certificate store"),
        Err(cause) => warn!(
            "cannot update the certificate store: {cause}; a private CA will not be trusted unless SSL_CERT_FILE names it"
        ),
    }
}

/// Makes the supervisor's user the owner of everything in the home. Volumes are mounted with root as their owner, and
/// container jobs leave files that root owns in the work directory.
async fn take_ownership(home: &Home, tools: &Tools) {
    let has_docker_group = off_loop(|| matches!(Group::from_name("docker"), Ok(Some(_)))).await;
    let owner = format!("{}:{}", geteuid(), if has_docker_group { "docker".into() } else { getegid().to_string() });
    // A read-only mount below the home makes `chown` fail in part, which is harmless.
    if let Err(cause) =
        async { tools.run(tools.as_root("chown").await?.args(["-R", &owner]).args([home.path()]), CHOWN_TIMEOUT).await }
            .await
    {
        debug!("cannot take over {}: {cause}", home.path().display());
    }
}
