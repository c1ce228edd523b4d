//! Makes sure that the runner and the sidecars that wait for it see the same state dir.

use std::path::PathBuf;

use serde_json::json;

use super::pod::{RunnerPod, Slot};
use super::volume::Volume;
use super::{container, sidecars};
use crate::fleet::manifest::{Node, Remark};

const STATE_DIR: &str = "RUNNER_STATE_DIR";
const USUAL: &str = "/run/runner-supervisor";
const ADDED: &str = "/opt/runner-supervisor-state";

pub fn share(pod: &mut RunnerPod) -> Result<(), Remark> {
    if apart(pod).is_empty() {
        return Ok(());
    }
    let volume =
        Volume { name: "runner-supervisor-state", path: ADDED, read_only: false, source: ("emptyDir", json!({})) };
    let mut users = pod.sidecars();
    users.retain(|slot| sidecars::runs_the_supervisor(pod.container(*slot)));
    for slot in [pod.runner_slot].into_iter().chain(users) {
        pod.mount(slot, &volume)?;
        container::set_variable(pod.container_mut(slot), STATE_DIR, ADDED);
    }
    Ok(())
}

pub fn faults(pod: &RunnerPod) -> impl Iterator<Item = String> {
    apart(pod).into_iter().map(|slot| {
        format!(
            "the sidecar {:?} does not share the supervisor's state dir, so it cannot wait for the runner; mount one \
             volume on /run in both containers, or on the path that {STATE_DIR} names in both",
            pod.container(slot).name()
        )
    })
}

/// Returns the sidecars that wait for the runner, but do not share its state dir. A hostPath does not count, since
/// other pods' supervisors would be in it too.
fn apart(pod: &RunnerPod) -> Vec<Slot> {
    let runners = place(pod.runner()).filter(|(volume, _)| pod.volume(volume).get("hostPath").is_null());
    let is_apart = |sidecar| {
        let own = match sidecars::flocked_dir(sidecar) {
            Some(dir) => container::on_volume(sidecar, dir),
            None if sidecars::runs_the_supervisor(sidecar) => place(sidecar),
            None => return false,
        };
        own.is_none() || own != runners
    };
    pod.sidecars().into_iter().filter(|slot| is_apart(pod.container(*slot))).collect()
}

fn place(container: &Node) -> Option<(&str, PathBuf)> {
    container::on_volume(container, container::variable(container, STATE_DIR).unwrap_or(USUAL))
}
