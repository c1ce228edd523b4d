//! The `watch` command: counts what becomes of the jobs in a cluster's runner pods, until it is stopped.

use std::io;

use tracing::{error, info};

use super::arguments::WatchOptions;
use super::common::{Init, listen};
use super::settings::{self, Environment};
use crate::fleet::{Watch, WatchConfig};
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};

pub(super) async fn run(mut init: Init, options: WatchOptions, environment: &Environment) -> io::Result<u8> {
    let WatchOptions { listen: address, namespace: mut namespaces, lease } = options;
    let account = settings::own_pod(environment);
    if account.server.is_none() {
        error!("KUBERNETES_SERVICE_HOST is not set; run `watch` in a pod, as the chart does");
        return Ok(EXIT_BAD_SETUP);
    }
    let instance = match account.api(None).await {
        Ok(api) => api.own_name,
        Err(cause) => {
            error!("cannot use the pod's service account: {cause}");
            return Ok(EXIT_BAD_SETUP);
        }
    };
    let Some(listener) = listen(address).await else { return Ok(EXIT_FAILED) };
    info!("serving probes and metrics on {}", listener.local_addr()?);
    namespaces.sort();
    namespaces.dedup();
    let watch =
        Watch::start(WatchConfig { account, instance, namespaces, lease }, listener).map_err(io::Error::other)?;
    let outputs = watch.run(init.stop_signal()).await;
    info!("stopping once the last counts have been scraped; a second signal stops it at once");
    tokio::select! { () = watch.finish(outputs) => {}, _ = init.stop_signal() => {} }
    Ok(EXIT_DONE)
}
