//! The changes and checks for legacy ARC. Its controller completes the pod: it adds the containers that are not listed,
//! and gives the `docker` container a preStop hook of ARC's own.

use super::legacy_spec::DOCKER;
use super::pod::{RunnerPod, Slot};
use super::{container, grace, images};
use crate::fleet::manifest::Node;
use crate::runner::container_hooks;

/// The variable, in the docker container, that says how long ARC's hook waits for the runner.
const HOOK_TIMEOUT: &str = "RUNNER_GRACEFUL_STOP_TIMEOUT";
const USUAL_HOOK_TIMEOUT: u64 = 15;

impl RunnerPod {
    /// Whether this is one of legacy ARC's resources, or a pod that its controller has created.
    pub fn is_of_legacy_arc(&self) -> bool {
        self.legacy.is_some() || ["actions-runner", "runnerset-name"].iter().any(|name| !self.label(name).is_null())
    }

    pub fn image(&self) -> &str {
        let overriding = self.legacy.as_ref().map(|legacy| legacy.image.as_str()).filter(|image| !image.is_empty());
        match overriding.unwrap_or(self.runner().get("image").text()) {
            "" if self.is_of_legacy_arc() => images::LEGACY_DEFAULT,
            image => image,
        }
    }
}

pub fn has_arcs_hook(pod: &RunnerPod, sidecar: &Node) -> bool {
    let will_get_it = pod.legacy.as_ref().is_some_and(|legacy| legacy.has_docker_sidecar);
    sidecar.name() == DOCKER
        && (will_get_it || container::hook_words(sidecar).iter().any(|word| word.contains(HOOK_TIMEOUT)))
}

pub fn add(pod: &mut RunnerPod, grace_seconds: u64) {
    if let Some((slot, _)) = docker_with_short_timeout(pod) {
        container::set_variable(pod.container_mut(slot), HOOK_TIMEOUT, &grace_seconds.to_string());
    }
}

pub fn faults(pod: &RunnerPod) -> Vec<String> {
    let docker = docker_with_short_timeout(pod).map(|(_, waits)| {
        format!(
            "ARC's hook on the docker container waits only {waits} s for the runner, so docker stops under the job; set \
             {HOOK_TIMEOUT} to {} in dockerEnv, or in the env of a container named docker (once containers are listed, \
             dockerEnv reaches only a listed one with no env)",
            grace::seconds(pod)
        )
    });
    let job_pods = in_kubernetes_mode(pod).then(|| {
        "in legacy ARC's kubernetes mode the controller deletes the job's pods as the runner's stop begins, so no job \
         can be drained; move to a scale set"
            .to_owned()
    });
    docker.into_iter().chain(job_pods).collect()
}

pub fn in_kubernetes_mode(pod: &RunnerPod) -> bool {
    pod.legacy.as_ref().is_some_and(|legacy| legacy.in_kubernetes_mode)
        || pod.is_of_legacy_arc() && container::has_variable(pod.runner(), container_hooks::POD_NAME)
}

/// Returns the docker container and the seconds that its hook waits, if a job may run for longer than that.
fn docker_with_short_timeout(pod: &RunnerPod) -> Option<(Slot, u64)> {
    let slot = pod.sidecars().into_iter().find(|slot| has_arcs_hook(pod, pod.container(*slot)))?;
    let docker = Some(pod.container(slot)).filter(|docker| !container::variable_is_hidden(docker, HOOK_TIMEOUT))?;
    let waits = container::variable(docker, HOOK_TIMEOUT).map_or(USUAL_HOOK_TIMEOUT, |text| {
        // The hook passes the value to `timeout`, which accepts one number with at most one unit, and fails at once on
        // anything else.
        let is_one_number = text.strip_suffix(['s', 'm', 'h', 'd']).unwrap_or(text).parse::<f64>().is_ok();
        crate::os::duration::parse(text).ok().filter(|_| is_one_number).map_or(0, |duration| duration.as_secs())
    });
    let timing = grace::timing(pod);
    (waits < (timing.timeout + timing.cleanup).as_secs()).then_some((slot, waits))
}
