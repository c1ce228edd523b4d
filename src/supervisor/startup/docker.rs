//! The docker daemon that jobs use. It is started or waited for before the runner takes a job, watched while the runner
//! lives, and stopped at the end if the supervisor started it.

use std::cell::RefCell;
use std::time::Duration;

use tokio::sync::{Mutex, mpsc};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::plan::{DockerWait, StartupPlan};
use crate::clients::docker::{Daemon, Endpoint, Socket};
use crate::lifecycle::DockerState;
use crate::os::duration::human;
use crate::os::{Tools, wait};
use crate::runner::home::Home;

/// The time between two pings of a daemon that does not answer, or whose event stream keeps ending.
const DOCKER_RECHECK: Duration = Duration::from_secs(1);
/// A Listener that has just started needs longer than this to get a session.
const PROMPT_ANSWER: Duration = Duration::from_millis(200);
const REMEDY: &str = "check the dind container's log and DOCKER_HOST";

pub struct Docker {
    daemon: RefCell<Option<Daemon>>,
    changes: (mpsc::Sender<DockerState>, Mutex<mpsc::Receiver<DockerState>>),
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
        let Some(wait) = &plan.docker_wait else {
            spawn_local(watch_if_up(endpoint.clone(), self.changes.0.clone()));
            return Ok(());
        };
        let daemon = self.daemon.borrow().clone();
        let answered = tokio::select! {
            answered = await_answer(endpoint, wait) => answered,
            status = wait::or_never(daemon.as_ref().map(|daemon| daemon.child.exited())) => Err(format!("dockerd ended at once ({status}); its output is above, and it needs a privileged container")),
        };
        match answered {
            Ok(()) => _ = spawn_local(watch(endpoint.clone(), true, self.changes.0.clone())),
            Err(_) if endpoint.socket().await == Socket::Forbidden => warn_of_forbidden(endpoint),
            Err(failure) => return Err(failure),
        }
        if let (Some(dockerd), Some(_)) = (&plan.dockerd, daemon) {
            dockerd.set_bridge_mtu(tools).await;
        }
        Ok(())
    }

    /// Takes over from a wrapped command, which has started its first Listener `waited` after its own start. The wait
    /// cannot come before the command, since that may be what starts the daemon. `is_named` says that `DOCKER_HOST` is
    /// set.
    pub fn take_over(&self, endpoint: Endpoint, wait: Option<DockerWait>, is_named: bool, waited: Duration) {
        let changes = self.changes.0.clone();
        spawn_local(async move {
            let Some(wait) = wait else { return watch_if_up(endpoint, changes).await };
            let left = wait.limit.map_or(Duration::MAX, |limit| limit.saturating_sub(waited));
            // `run.sh` ends its wait early only once `docker ps` has worked, which may have been through a docker
            // context that we do not read. `DOCKER_HOST` overrides any context.
            let is_absent = match endpoint.socket().await {
                Socket::Forbidden => return warn_of_forbidden(&endpoint),
                Socket::Missing | Socket::Refused => is_named || left.is_zero(),
                Socket::Listening { .. } | Socket::Remote => {
                    left.is_zero() && timeout(PROMPT_ANSWER, endpoint.ping()).await != Ok(Ok(()))
                }
            };
            if !is_absent {
                return watch_if_up(endpoint, changes).await;
            }
            warn!("docker at {} does not answer yet, so the runner is kept from taking a job", endpoint.address);
            let failure = format!("docker at {} did not answer in time; {REMEDY}", endpoint.address);
            if changes.send(DockerState::Awaited { left, failure }).await.is_ok() {
                watch(endpoint, false, changes).await;
            }
        });
    }

    /// Waits until the daemon's state changes.
    pub async fn change(&self) -> DockerState {
        // `self` keeps a sender, so the channel never closes.
        self.changes.1.lock().await.recv().await.unwrap_or(DockerState::Answers)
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
            "docker at {} did not answer in {} ({cause}); {REMEDY}",
            endpoint.address,
            human(wait.limit.unwrap_or_default())
        )
    })
}

fn warn_of_forbidden(endpoint: &Endpoint) {
    warn!(
        "this user may not connect to docker at {}, so the runner will not retire if it goes; \
         start dockerd with --group set to a group of this user",
        endpoint.address
    );
}

async fn watch_if_up(endpoint: Endpoint, changes: mpsc::Sender<DockerState>) {
    if endpoint.ping().await.is_ok() {
        watch(endpoint, true, changes).await;
    }
}

async fn watch(endpoint: Endpoint, mut answered: bool, changes: mpsc::Sender<DockerState>) {
    loop {
        if answered {
            endpoint.wait_for_disconnect().await;
        }
        let answer = endpoint.ping().await;
        if std::mem::replace(&mut answered, answer.is_ok()) == answer.is_ok() {
            sleep(DOCKER_RECHECK).await;
            continue;
        }
        match &answer {
            Ok(()) => info!("docker at {} answers", endpoint.address),
            Err(cause) => warn!("docker at {} has gone ({cause})", endpoint.address),
        }
        if changes.send(if answered { DockerState::Answers } else { DockerState::Gone }).await.is_err() {
            return;
        }
    }
}
