//! Holds each container beside the runner until the job is over, and has it end soon afterwards.
//!
//! The kubelet sends a plain sidecar SIGTERM at the same time as the runner, and runs the preStop hook of a native one
//! at that time too. It then gives each the pod's whole grace period, which is now long enough for a job. The hook
//! `sidecar-prestop` holds any container. Only `sidecar`, as its PID 1, can be sure to end one that ignores SIGTERM.

use super::container::{self, call, file_name};
use super::pod::{RunnerPod, Slot};
use super::verdict::Review;
use super::workload::Controller;
use super::{binary, exemption, hook, job_pod, legacy, mesh};
use crate::fleet::manifest::Node;

const HOOK: &str = "sidecar-prestop";
const DIND_ENTRYPOINT: &str = "dockerd-entrypoint.sh";

pub fn hold(pod: &mut RunnerPod) {
    let ends_with_its_containers =
        pod.controller == Controller::Job && pod.spec().get("restartPolicy").text() != "OnFailure";
    for slot in needing_care(pod) {
        let sidecar = pod.container_mut(slot);
        if !is_held(sidecar) {
            let own_binary = supervisor_in_command(sidecar).unwrap_or(binary::PATH).to_owned();
            hook::put_in_front(sidecar, &[&own_binary, HOOK]);
        }
        // A Job completes only once its plain containers have exited, and dockerd never does that by itself. Any other
        // sidecar may still have work to do after the runner, so it stays until Kubernetes stops it.
        let leaves = ends_with_its_containers && !slot.is_init() && is_dind(sidecar);
        let stay: &[&str] = if leaves { &[] } else { &["--stay"] };
        let entrypoint: &[&str] = match container::image_name(sidecar.get("image").text()) {
            _ if supervisor_in_command(sidecar).is_some() => continue,
            _ if exemption::init_that_must_be_pid_1(sidecar).is_some() => continue,
            _ if container::has_command(sidecar) => &[],
            "docker" if leaves => &[DIND_ENTRYPOINT],
            _ => continue,
        };
        container::prefix_command(sidecar, &[&[binary::PATH, "sidecar"], stay, &["--"], entrypoint].concat());
    }
}

pub fn review(pod: &RunnerPod, review: &mut Review) {
    for slot in needing_care(pod) {
        let sidecar = pod.container(slot);
        let (name, has_command) = (sidecar.name(), container::has_command(sidecar));
        let may_linger =
            format!("if the sidecar {name:?} ignores SIGTERM, the pod stays for its whole grace period after each job");
        if !is_held(sidecar) && (!slot.is_init() || hook::is_set(sidecar)) {
            let remedy = mesh::remedy(sidecar)
                .unwrap_or(format!("`inject` gives it the preStop hook `runner-supervisor {HOOK}`"));
            review.faults.push(format!(
                "the sidecar {name:?} does not wait for the runner, so it can stop under the job; {remedy}"
            ));
        } else if container::runs_githubs_runner(sidecar) {
            review.doubts.push(format!(
                "the container {name:?} seems to be a second runner, whose job nothing waits for; give it a pod of its own"
            ));
        } else if supervisor_in_command(sidecar).is_some() || ends_on_sigterm(sidecar) {
            continue;
        } else if let Some(reason) = exemption::init_that_must_be_pid_1(sidecar) {
            review.doubts.push(format!("{may_linger}, and `sidecar` cannot end it, since {reason}; see that it stops"));
        } else if has_command {
            review
                .faults
                .push(format!("{may_linger}; `inject` puts `runner-supervisor sidecar` in front of its command"));
        } else {
            review.doubts.push(format!(
                "{may_linger}, and its command is hidden in its image; set its `command` to the image's ENTRYPOINT, \
                 followed by its CMD unless there are args, and run `inject` again"
            ));
        }
    }
}

/// Whether the sidecar uses the state dir through the supervisor's binary.
pub fn runs_the_supervisor(sidecar: &Node) -> bool {
    call(&container::hook_words(sidecar), HOOK).is_some() || supervisor_in_command(sidecar).is_some()
}

/// Returns DIR if the sidecar has the preStop hook `flock -s DIR/hold true`.
pub fn flocked_dir(sidecar: &Node) -> Option<&str> {
    let words = container::hook_words(sidecar);
    words.iter().skip_while(|word| file_name(word) != "flock").find_map(|word| word.strip_suffix("/hold"))
}

/// Returns all sidecars but two kinds. Legacy ARC gives its docker container a hook that waits for the runner. And
/// Kubernetes itself stops a native dockerd or mesh proxy after the runner, and neither ignores that.
fn needing_care(pod: &RunnerPod) -> Vec<Slot> {
    let needs_nothing = |slot: Slot| {
        let sidecar = pod.container(slot);
        let is_stock = is_dockerd(sidecar) && !container::has_command(sidecar) && !hook::is_set(sidecar);
        legacy::has_arcs_hook(pod, sidecar) || slot.is_init() && (is_stock || mesh::remedy(sidecar).is_some())
    };
    pod.sidecars().into_iter().filter(|slot| !needs_nothing(*slot)).collect()
}

/// `sidecar` alone withholds SIGTERM, but cannot hold back a hook of the user's own.
fn is_held(sidecar: &Node) -> bool {
    hook::arguments_of(sidecar, HOOK).is_some()
        || flocked_dir(sidecar).is_some()
        || supervisor_in_command(sidecar).is_some() && !hook::is_set(sidecar)
}

fn supervisor_in_command(sidecar: &Node) -> Option<&str> {
    call(&container::script_words(&container::command_line(sidecar)), "sidecar")
}

fn ends_on_sigterm(sidecar: &Node) -> bool {
    is_dockerd(sidecar) || job_pod::is_the_stopper(sidecar) || mesh::remedy(sidecar).is_some()
}

/// Whether the container's main process is dockerd. The entrypoint of Docker's own dind image starts it when there are
/// no arguments, or only options.
fn is_dockerd(sidecar: &Node) -> bool {
    let is_dockers_image = container::image_name(sidecar.get("image").text()) == "docker";
    match container::command_line(sidecar).first() {
        Some(program) if !program.starts_with('-') => matches!(file_name(program), "dockerd" | DIND_ENTRYPOINT),
        _ => is_dockers_image,
    }
}

/// Whether the container seems to run dockerd, perhaps from a script.
pub fn is_dind(sidecar: &Node) -> bool {
    matches!(sidecar.name(), "dind" | "docker")
        || sidecar.get("image").text().contains("dind")
        || container::command_line(sidecar).iter().any(|word| word.contains("dockerd"))
}
