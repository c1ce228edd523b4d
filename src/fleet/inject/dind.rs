//! Makes a plain (not native) dind sidecar wait for the runner. Such a sidecar gets SIGTERM at the same time as the
//! runner, and dockerd then stops the job's containers.

use std::path::PathBuf;

use serde_json::json;

use super::container::{self, call};
use super::pod::{RunnerPod, Volume};
use super::workload::Controller;
use super::{binary, hook, legacy};
use crate::fleet::manifest::{Node, Remark};

const STATE_DIR: &str = "RUNNER_STATE_DIR";
const USUAL_STATE_DIR: &str = "/run/runner-supervisor";
const ADDED_STATE_DIR: &str = "/opt/runner-supervisor-state";

/// Gives the hook `sidecar-prestop` to each dind sidecar that does not wait for the runner yet. A hook works without
/// knowing the image's entrypoint, and on a Kubernetes that has no native sidecars. In a Job the daemon also runs under
/// `sidecar` if its entrypoint is known, so that the Job can complete.
pub fn add_hooks(pod: &mut RunnerPod) {
    let ends_with_its_containers =
        pod.controller == Controller::Job && pod.spec().get("restartPolicy").text() != "OnFailure";
    for index in daemons_that_do_not_wait(pod) {
        let daemon = pod.container_mut(index);
        // Our command runs first, since the user's hook may stop the daemon.
        hook::set(daemon, &[binary::PATH, "sidecar-prestop"], |ours| format!("{ours}; exec \"$@\""));
        if ends_with_its_containers && let Some(entrypoint) = entrypoint_to_wrap(daemon) {
            container::prefix_command(daemon, &[&[binary::PATH, "sidecar", "--"], entrypoint].concat());
        }
    }
}

pub fn share_state_dir(pod: &mut RunnerPod) -> Result<(), Remark> {
    if without_shared_state_dir(pod).is_empty() {
        return Ok(());
    }
    let source = ("emptyDir", json!({}));
    let volume = Volume { name: "runner-supervisor-state", path: ADDED_STATE_DIR, read_only: false, source };
    for index in [pod.runner_index].into_iter().chain(pod.sidecars(runs_the_supervisor)) {
        pod.mount(index, &volume)?;
        container::set_variable(pod.container_mut(index), STATE_DIR, ADDED_STATE_DIR);
    }
    Ok(())
}

pub fn faults(pod: &RunnerPod) -> Vec<String> {
    let unheld = daemons_that_do_not_wait(pod).into_iter().map(|index| {
        let daemon = &pod.containers()[index];
        let remedy = match hook::is_network_hook(daemon) {
            true => "make it a native sidecar, or its preStop hook an exec hook, to which `inject` can add ours",
            false => "`inject` gives it the preStop hook `runner-supervisor sidecar-prestop`",
        };
        format!(
            "the dind sidecar {:?} has no hook that waits for the runner, so docker can stop under the job; {remedy}",
            daemon.name()
        )
    });
    let apart = without_shared_state_dir(pod).into_iter().map(|index| {
        format!(
            "the sidecar {:?} does not share the supervisor's state dir, so it cannot wait for the runner; mount one \
             volume on /run in both containers, or on the path that {STATE_DIR} names in both",
            pod.containers()[index].name()
        )
    });
    unheld.chain(apart).collect()
}

fn daemons_that_do_not_wait(pod: &RunnerPod) -> Vec<usize> {
    pod.sidecars(|sidecar| {
        let waits = call(&container::hook_words(sidecar), "sidecar-prestop").is_some();
        is_dind(sidecar) && !waits && flocked_dir(sidecar).is_none() && !legacy::has_arcs_hook(pod, sidecar)
    })
}

fn is_dind(sidecar: &Node) -> bool {
    matches!(sidecar.name(), "dind" | "docker")
        || sidecar.get("image").text().contains("dind")
        || container::command_line(sidecar).iter().any(|word| word.contains("dockerd"))
}

/// Returns the words to put between `sidecar --` and the daemon's `command`: the image's entrypoint if the manifest has
/// no command, and otherwise no words. Returns None if the entrypoint is unknown, or if the daemon already runs under
/// `sidecar`.
fn entrypoint_to_wrap(daemon: &Node) -> Option<&'static [&'static str]> {
    let image = daemon.get("image").text();
    match daemon.get("command").items() {
        _ if call(&container::command_line(daemon), "sidecar").is_some() => None,
        [] => (container::image_name(image) == "docker").then_some(&["dockerd-entrypoint.sh"]),
        _ => Some(&[]),
    }
}

fn runs_the_supervisor(sidecar: &Node) -> bool {
    call(&container::hook_words(sidecar), "sidecar-prestop").is_some()
        || call(&container::script_words(&container::command_line(sidecar)), "sidecar").is_some()
}

/// Returns DIR if the sidecar has the preStop hook `flock -s DIR/hold true`.
fn flocked_dir(sidecar: &Node) -> Option<&str> {
    let words = container::hook_words(sidecar);
    words.iter().skip_while(|word| container::file_name(word) != "flock").find_map(|word| word.strip_suffix("/hold"))
}

/// Returns the indices of the sidecars that wait for the runner, but do not share its state dir.
fn without_shared_state_dir(pod: &RunnerPod) -> Vec<usize> {
    let runners = state_dir(pod.runner());
    pod.sidecars(|sidecar| {
        let own = match flocked_dir(sidecar) {
            Some(dir) => container::on_volume(sidecar, dir),
            None if runs_the_supervisor(sidecar) => state_dir(sidecar),
            None => return false,
        };
        own.is_none() || own != runners
    })
}

fn state_dir(container: &Node) -> Option<(&str, PathBuf)> {
    container::on_volume(container, container::variable(container, STATE_DIR).unwrap_or(USUAL_STATE_DIR))
}
