//! Gives a runner the variables of `--env`. A variable that the pod sets itself is left as it is.

use super::container;
use super::pod::RunnerPod;

/// Lists the variables that came from `--env`. The result of `inject` is committed and later passed through it again,
/// and only this tells those variables from the pod's own.
const ANNOTATION: &str = "runner-supervisor/env";

pub fn add(pod: &mut RunnerPod, settings: &[(String, String)]) {
    let listed = pod.annotation(ANNOTATION).split_terminator(',');
    let mut ours: Vec<String> = listed.map(str::to_owned).collect();
    for (name, value) in settings {
        let existing = pod.runner().get("env").named(name);
        if existing.is_null() || ours.contains(name) {
            container::set_variable(pod.runner_mut(), name, value);
            ours.extend((!ours.contains(name)).then(|| name.clone()));
        } else if existing.get("value").text() != value {
            pod.notes.push(format!("the runner sets {name} itself, so --env does not change it"));
        }
    }
    if !ours.is_empty() {
        pod.annotate(ANNOTATION, &ours.join(","));
    }
}
