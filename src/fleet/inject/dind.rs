//! Tells a runner that it has a dind, as ARC's chart does for the one that it adds. Without that, the runner may take a
//! job before the daemon answers, or though it never does.

use super::container::{self, on_volume};
use super::pod::RunnerPod;
use super::sidecars::is_dind;
use crate::clients::docker::Address;

const WAIT: &str = "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS";
const HOST: &str = "DOCKER_HOST";

/// Legacy ARC tells its runners itself. Where `envFrom` may hold `DOCKER_HOST`, nothing is known.
pub fn announce(pod: &mut RunnerPod) {
    let runner = pod.runner();
    let has_chosen = container::variable_names(runner).iter().any(|name| [WAIT, "DOCKER_ENABLED"].contains(name));
    let is_hidden = container::variable_is_hidden(runner, HOST)
        || !container::has_variable(runner, HOST) && !runner.get("envFrom").items().is_empty();
    if pod.legacy.is_none() && !has_chosen && !is_hidden && reaches_a_dind(pod) {
        container::set_variable(pod.runner_mut(), WAIT, "120");
    }
}

/// Whether the runner's docker command leads to a sidecar. A socket on a hostPath is the node's.
fn reaches_a_dind(pod: &RunnerPod) -> bool {
    let mut dinds = pod.sidecars().into_iter().map(|slot| pod.container(slot)).filter(|sidecar| is_dind(sidecar));
    match container::variable(pod.runner(), HOST).map_or(Some(Address::default()), Address::parse) {
        Some(Address::Unix(socket)) => on_volume(pod.runner(), &socket.to_string_lossy()).is_some_and(|(volume, _)| {
            pod.volume(volume).get("hostPath").is_null()
                && dinds.any(|dind| !dind.get("volumeMounts").named(volume).is_null())
        }),
        Some(address) => address.is_local() && dinds.next().is_some(),
        None => false,
    }
}
