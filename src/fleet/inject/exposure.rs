//! Checks whether a probe or a hook exposes a credential to jobs.
//!
//! The kubelet starts each exec probe and hook with the container's whole environment, and as the container's user. A
//! job can read that environment in `/proc` until the command wipes it or ends.

use super::container::{self, call};
use super::pod::RunnerPod;
use super::verdict::Review;

const PROBES: [&str; 3] = ["startupProbe", "readinessProbe", "livenessProbe"];
const REMEDY: &str = "set RUNNER_HTTP_ADDR=:9478, and use httpGet probes of /readyz and /healthz";

/// Adds a fault or a doubt to `review` for each exec probe or hook that may expose a credential. `credentials` are the
/// names of the variables that hold a credential.
pub fn review(pod: &RunnerPod, credentials: &[&str], review: &mut Review) {
    let runner = pod.runner();
    // GH_TOKEN is the runner's credential only in the evryfs operator's pods, which also have GH_ORG. Elsewhere the
    // token is meant for jobs.
    let is_ours = |name: &str| name != "GH_TOKEN" || container::has_variable(runner, "GH_ORG");
    let given = container::variable_names(runner).into_iter().find(|name| {
        credentials.iter().any(|known| known.eq_ignore_ascii_case(name))
            && is_ours(name)
            && container::has_variable(runner, name)
    });
    // Legacy ARC's controller adds RUNNER_TOKEN to each pod.
    let credential = given.or(pod.legacy.as_ref().map(|_| "RUNNER_TOKEN"));
    let has_a_whole_secret = runner.get("envFrom").items().iter().any(|source| !source.get("secretRef").is_null());
    for probe in PROBES.into_iter().filter(|probe| !runner.at(&[probe, "exec"]).is_null()) {
        match credential {
            Some(name) => review.faults.push(format!(
                "the {probe} is an exec probe, which is started with {name} in its environment, where a job can read it; {REMEDY}"
            )),
            None if has_a_whole_secret => review.doubts.push(format!(
                "the {probe} is an exec probe, so a job can read any credential that envFrom gives; {REMEDY}"
            )),
            None => {}
        }
    }
    let hook = runner.at(container::HOOK_COMMAND).words();
    let runs_another_program =
        hook.contains(&"--") || !hook.is_empty() && call(&hook[..hook.len().min(2)], "prestop").is_none();
    if let Some(name) = given.filter(|_| runs_another_program) {
        review.doubts.push(format!(
            "the runner's own preStop hook has {name} in its environment for as long as it runs, where a job can read it; \
             leave `runner-supervisor prestop --kubelet` as the only command"
        ));
    }
}
