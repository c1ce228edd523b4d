//! The changes and checks for ARC's kubernetes mode. There the job runs in a pod of its own, which a node drain evicts
//! too, and which goes on running when only the runner has gone. So that pod needs the runner's grace period, which
//! only the template of the runner's container hooks can give it, and the runner's pod needs a container that stops it.

use serde_json::json;

use super::pod::{CONTAINERS, RunnerPod};
use super::volume::Volume;
use super::{binary, container, embedded, grace, legacy};
use crate::fleet::manifest::{Node, Remark};
use crate::runner::container_hooks::{HOOKS, NAMESPACE, POD_NAME, TEMPLATE};

const ANNOTATION: &str = "runner-supervisor/job-pod";
const DIR: &str = "/opt/runner-supervisor-job-pod";
const OUR_TEMPLATE: &str = "/opt/runner-supervisor-job-pod/template.json";
/// The name of the container that stops the job's pods, and of its subcommand.
const STOPPER: &str = "stop-job-pods";

pub fn add(pod: &mut RunnerPod, grace_seconds: u64, image: &str) -> Result<(), Remark> {
    if !in_kubernetes_mode(pod) {
        return Ok(());
    }
    add_stopper(pod, image)?;
    if has_own_template(pod) { Ok(()) } else { add_template(pod, grace_seconds) }
}

fn add_stopper(pod: &mut RunnerPod, image: &str) -> Result<(), Remark> {
    match pod.find_ours(STOPPER, is_the_stopper)? {
        Some(slot) => pod.container_mut(slot).set_text("image", image),
        None => {
            let arguments: &[&str] = if pod.restarts_containers() { &[STOPPER, "--stay"] } else { &[STOPPER] };
            let mut stopper = binary::container(pod, STOPPER, image, arguments, "50m");
            stopper.set("env", json!([own_name()]));
            let namespace = Some(pod.runner().get("env").named(NAMESPACE)).filter(|variable| !variable.is_null());
            stopper.entry("env").items_mut().extend(namespace.cloned());
            pod.spec_mut().entry(CONTAINERS).items_mut().push(stopper);
        }
    }
    Ok(())
}

/// The variable that holds the pod's own name.
pub fn own_name() -> serde_json::Value {
    json!({"name": POD_NAME, "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}})
}

/// The template is stored in a pod annotation and mounted through the downward API, so that it needs no ConfigMap.
fn add_template(pod: &mut RunnerPod, grace_seconds: u64) -> Result<(), Remark> {
    pod.annotate(ANNOTATION, &json!({"spec": {grace::FIELD: grace_seconds}}).to_string());
    let field = format!("metadata.annotations['{ANNOTATION}']");
    let source = ("downwardAPI", json!({"items": [{"path": "template.json", "fieldRef": {"fieldPath": field}}]}));
    pod.mount(pod.runner_slot, &Volume { name: "runner-supervisor-job-pod", path: DIR, read_only: true, source })?;
    container::set_variable(pod.runner_mut(), TEMPLATE, OUR_TEMPLATE);
    Ok(())
}

/// Returns the faults that the pod alone shows. A template of the user's own is checked by `hook_template`.
pub fn faults(pod: &RunnerPod) -> Vec<String> {
    let mut faults = Vec::new();
    if !in_kubernetes_mode(pod) {
        return faults;
    }
    if !has_own_template(pod) {
        let text = Some(pod.annotation(ANNOTATION)).filter(|_| container::has_variable(pod.runner(), TEMPLATE));
        faults
            .extend(Need::of(pod).fault(&text.and_then(|text| embedded::read(text).ok()).unwrap_or(json!({}).into())));
    }
    if !pod.sidecars().into_iter().any(|slot| is_the_stopper(pod.container(slot))) {
        faults.push(format!(
            "in kubernetes mode the job's own pod goes on running after its runner has gone; `inject` adds the \
             container {STOPPER}, which stops it"
        ));
    }
    if pod.spec().get("serviceAccountName").text() == "guarded-runner" {
        faults.push(
            "with serviceAccountName guarded-runner, ARC's chart leaves out the account and the Role that kubernetes \
             mode needs, so no job's pod can be created; remove serviceAccountName, and name the runner's own account \
             in the `accounts` part of the supervisor's chart"
                .into(),
        );
    }
    faults
}

/// What a runner needs of its hook template.
#[derive(Clone, Copy)]
pub struct Need {
    pub grace_seconds: u64,
    /// The part of the runner's grace period that a job may use.
    job_seconds: u64,
}

impl Need {
    pub fn of(pod: &RunnerPod) -> Self {
        Self { grace_seconds: grace::seconds(pod), job_seconds: grace::timing(pod).timeout.as_secs() }
    }

    pub fn fault(self, template: &Node) -> Option<String> {
        let seconds = template.at(&["spec", grace::FIELD]).count().unwrap_or(grace::KUBERNETES_DEFAULT);
        (seconds < self.job_seconds).then(|| {
            format!(
                "in kubernetes mode a drain kills the job's own pod after {seconds} s; name a hook template with \
                 spec.{}: {} in {TEMPLATE}, as `inject` does",
                grace::FIELD,
                self.grace_seconds
            )
        })
    }
}

pub fn is_the_stopper(container: &Node) -> bool {
    container::command_line(container).iter().take(2).any(|word| *word == STOPPER)
}

/// Whether the runner is in kubernetes mode, other than legacy ARC's. The pod name's variable tells that mode from
/// other container hooks, such as the hooks for docker, which need no pod name.
pub fn in_kubernetes_mode(pod: &RunnerPod) -> bool {
    let has = |name| container::has_variable(pod.runner(), name);
    has(HOOKS) && has(POD_NAME) && !legacy::in_kubernetes_mode(pod)
}

pub fn has_own_template(pod: &RunnerPod) -> bool {
    container::has_variable(pod.runner(), TEMPLATE) && container::variable(pod.runner(), TEMPLATE) != Some(OUR_TEMPLATE)
}
