//! The `relay` command: tells a node's pods of its stop notices and of their own deletions, until it is stopped.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;

use tracing::{error, info};

use super::common::{Init, accept, listen};
use super::settings::{self, Environment};
use crate::fleet::{OomGroups, PodWatch, Relay};
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};

pub(super) async fn run(
    mut init: Init,
    address: SocketAddr,
    node: Option<String>,
    cgroups: Option<PathBuf>,
    environment: &Environment,
) -> io::Result<u8> {
    let Some(notices) = accept(settings::relay(environment, node.is_some()), environment) else {
        return Ok(EXIT_BAD_SETUP);
    };
    let oom_groups = cgroups.and_then(OomGroups::start);
    let pod_watch = node.map(|node| PodWatch { account: settings::own_pod(environment), node, oom_groups });
    if pod_watch.as_ref().is_some_and(|watch| watch.account.server.is_none()) {
        error!("--pods needs the Kubernetes API, but KUBERNETES_SERVICE_HOST is not set; run the relay in a pod");
        return Ok(EXIT_BAD_SETUP);
    }
    let Some(listener) = listen(address).await else { return Ok(EXIT_FAILED) };
    match &notices {
        Some(notices) => info!("passing on the stop notices of {} at {}", notices.source, listener.local_addr()?),
        None => info!("this machine has no source of stop notices; answering pods at {}", listener.local_addr()?),
    }
    let relay = Relay::start(notices, pod_watch, listener).map_err(io::Error::other)?;
    if init.stop_signal().await == libc::SIGTERM {
        info!("stopping once no pod listens any more; a second signal stops it at once");
        tokio::select! { () = relay.wait_until_idle() => {}, _ = init.stop_signal() => {} }
    }
    Ok(EXIT_DONE)
}
