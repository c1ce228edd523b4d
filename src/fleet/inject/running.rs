//! Finds the runner in a pod that exists, for `watch`. Nobody has pointed at such a pod, so a container's name alone
//! does not make it a runner's.

use super::container::{self, PROGRAM, file_name};
use super::launch::{Launch, supervisor_in};
use super::pod::{JOB_POD_LABEL, USUAL_NAME, looks_like_a_runner};
use crate::fleet::manifest::Node;

/// The labels that ARC and legacy ARC give to runners' pods, and not to a listener's.
const ARC_LABELS: [&str; 3] = ["actions-ephemeral-runner", "actions-runner", "runnerset-name"];

pub fn is_a_jobs_pod(has_label: impl Fn(&str) -> bool) -> bool {
    has_label(JOB_POD_LABEL)
}

/// Returns the index of the runner's container, and whether the supervisor protects it.
pub fn runner(containers: &[Node], has_label: impl Fn(&str) -> bool) -> Option<(usize, bool)> {
    let is_arcs = ARC_LABELS.into_iter().any(has_label);
    let tests: [&dyn Fn(&Node) -> bool; 3] =
        [&|container| is_arcs && container.name() == USUAL_NAME, &is_supervised, &looks_like_a_runner];
    let is_candidate = |container: &Node| !runs_another_command(container);
    let index = tests.iter().find_map(|test| containers.iter().position(|it| test(it) && is_candidate(it)))?;
    Some((index, is_supervised(&containers[index])))
}

fn is_supervised(container: &Node) -> bool {
    match supervisor_in(&container::command_line(container)) {
        Some(launch) => matches!(launch, Launch::Supervised(_)),
        None => container::call(&container::hook_words(container), "prestop").is_some(),
    }
}

/// Whether the container runs one of the supervisor's other commands, such as `sidecar` or `rerun`.
fn runs_another_command(container: &Node) -> bool {
    let line = container::command_line(container);
    let mut arguments = line.iter().skip_while(|word| file_name(word) != PROGRAM).skip(1);
    arguments.next().is_some_and(|first| !matches!(*first, "run" | "--"))
}
