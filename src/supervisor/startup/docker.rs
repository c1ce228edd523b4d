//! The docker daemon that jobs use. It is started or waited for before the runner registers, watched while the runner
//! lives, and stopped at the end if the supervisor started it.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tracing::{info, warn};

use super::plan::{DockerWait, StartupPlan};
use crate::clients::docker::{Daemon, Endpoint};
use crate::os::duration::human;
use crate::os::{Tools, wait};
use crate::runner::home::Home;

/// The shortest time between two pings of a daemon that has been up.
const DOCKER_RECHECK: Duration = Duration::from_secs(1);

pub struct Docker {
    daemon: RefCell<Option<Daemon>>,
    changes: (mpsc::Sender<bool>, Mutex<mpsc::Receiver<bool>>),
}

impl Docker {
    pub fn new() -> Self {
        let (sender, receiver) = mpsc::channel(1);
        Self { daemon: RefCell::default(), changes: (sender, Mutex::new(receiver)) }
    }

    pub async fn bring_up(&self, plan: &StartupPlan, home: &Home, tools: &Tools) -> Result<(), String> {
        let Some(endpoint) = &plan.docker else { return Ok(()) };
        // The user's own script may have started a daemon before it started the supervisor.
        if let Some(dockerd) = &plan.dockerd
            && endpoint.ping().await.is_err()
        {
            let daemon = dockerd.start(tools, home.path()).await?;
            self.daemon.replace(Some(daemon));
        }
        let Some(wait) = &plan.docker_wait else { return Ok(()) };
        let daemon = self.daemon.borrow().clone();
        let answered = tokio::select! {
            answered = await_answer(endpoint, wait) => answered,
            status = wait::or_never(daemon.as_ref().map(|daemon| daemon.child.exited())) => Err(format!("dockerd ended at once ({status}); its output is above, and it needs a privileged container")),
        };
        match answered {
            Ok(()) => _ = tokio::task::spawn_local(watch(endpoint.clone(), self.changes.0.clone())),
            Err(failure) if wait.required => return Err(failure),
            Err(failure) => warn!("{failure}; going on without it"),
        }
        if let (Some(dockerd), Some(_)) = (&plan.dockerd, daemon) {
            dockerd.set_bridge_mtu(tools).await;
        }
        Ok(())
    }

    /// Begins to watch a daemon that something else has waited for, if it answers.
    pub fn watch_if_up(&self, endpoint: Endpoint) {
        let changes = self.changes.0.clone();
        tokio::task::spawn_local(async move {
            if endpoint.ping().await.is_ok() {
                watch(endpoint, changes).await;
            }
        });
    }

    /// Waits until the daemon stops or starts answering, and returns whether it now answers.
    pub async fn change(&self) -> bool {
        // `self` keeps a sender, so the channel never closes.
        self.changes.1.lock().await.recv().await.unwrap_or(true)
    }

    pub async fn stop(&self) {
        if let Some(daemon) = self.daemon.take() {
            daemon.stop().await;
        }
    }
}

async fn await_answer(endpoint: &Endpoint, wait: &DockerWait) -> Result<(), String> {
    info!("waiting for docker at {}", endpoint.address);
    wait::until_ok(wait.limit, || endpoint.ping()).await.map_err(|cause| {
        format!(
            "docker at {} did not answer in {} ({cause}); check the dind container's log and DOCKER_HOST",
            endpoint.address,
            human(wait.limit.unwrap_or_default())
        )
    })
}

async fn watch(endpoint: Endpoint, changes: mpsc::Sender<bool>) {
    let mut answered = true;
    loop {
        if answered {
            endpoint.wait_for_disconnect().await;
        }
        let answers = endpoint.ping().await.is_ok();
        if std::mem::replace(&mut answered, answers) != answers && changes.send(answers).await.is_err() {
            return;
        }
        tokio::time::sleep(DOCKER_RECHECK).await;
    }
}
