//! Sets and checks the grace period of a job's pod in ARC's kubernetes mode. There the job runs in a pod of its own,
//! which a node drain evicts too. Only the template of the runner's container hooks can give that pod a grace period.

use std::path::Path;

use serde_json::json;

use super::pod::{Review, RunnerPod, Volume};
use super::workload::Object;
use super::{container, grace, legacy};
use crate::fleet::manifest::{Manifests, Node, Remark};

const TEMPLATE: &str = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE";
const ANNOTATION: [&str; 3] = ["metadata", "annotations", "runner-supervisor/job-pod"];
const DIR: &str = "/opt/runner-supervisor-job-pod";
const OUR_TEMPLATE: &str = "/opt/runner-supervisor-job-pod/template.json";

/// Gives the runner a hook template with the grace period, unless the user has supplied a template. The template is
/// stored in a pod annotation and mounted through the downward API, so that it needs no ConfigMap.
pub fn add(pod: &mut RunnerPod, grace_seconds: u64) -> Result<(), Remark> {
    if !in_kubernetes_mode(pod) || has_own_template(pod) {
        return Ok(());
    }
    let [.., name] = ANNOTATION;
    let template = json!({"spec": {grace::FIELD: grace_seconds}}).to_string();
    pod.template.entry_at(&ANNOTATION[..2]).set_text(name, &template);
    let field = format!("metadata.annotations['{name}']");
    let source = ("downwardAPI", json!({"items": [{"path": "template.json", "fieldRef": {"fieldPath": field}}]}));
    pod.mount(pod.runner_index, &Volume { name: "runner-supervisor-job-pod", path: DIR, read_only: true, source })?;
    container::set_variable(pod.runner_mut(), TEMPLATE, OUR_TEMPLATE);
    Ok(())
}

/// Adds the grace period to the user's own hook template, if the template has none and its ConfigMap is in the input.
pub fn extend_own_template(pod: &RunnerPod, grace_seconds: u64, objects: &[Object], manifests: &mut Manifests) {
    let Some((config_map, key)) = own_template(pod, objects).filter(|_| in_kubernetes_mode(pod)) else { return };
    let Some(mut template) = parse(config_map.node(manifests).at(&["data", &key])) else { return };
    if grace_period(&template).is_none() {
        template.documents[0].edit().entry("spec").set(grace::FIELD, json!(grace_seconds));
        config_map.edit(manifests).entry("data").set(&key, template.write().as_str());
    }
}

pub fn review(pod: &RunnerPod, objects: &[Object], manifests: &Manifests, review: &mut Review) {
    if !in_kubernetes_mode(pod) {
        return;
    }
    let wanted = format!("spec.{}: {}", grace::FIELD, grace::seconds(pod));
    let template = match own_template(pod, objects) {
        Some((config_map, key)) => parse(config_map.node(manifests).at(&["data", &key])),
        None if has_own_template(pod) => {
            return review.doubts.push(format!(
                "the hook template that {TEMPLATE} names is not in the input; unless it has {wanted}, a drain kills \
                 the job's own pod after {} s; set that, or give its ConfigMap too",
                grace::KUBERNETES_DEFAULT
            ));
        }
        None => parse(pod.template.at(&ANNOTATION)).filter(|_| container::has_variable(pod.runner(), TEMPLATE)),
    };
    let seconds = template.as_ref().and_then(grace_period).unwrap_or(grace::KUBERNETES_DEFAULT);
    if seconds < grace::timing(pod).timeout.as_secs() {
        review.faults.push(format!(
            "in kubernetes mode a drain kills the job's own pod after {seconds} s; name a hook template with {wanted} \
             in {TEMPLATE}, as `inject` does"
        ));
    }
}

/// Whether the runner is in kubernetes mode, other than legacy ARC's. The pod name's variable tells that mode from
/// other container hooks, such as the hooks for docker, which need no pod name.
fn in_kubernetes_mode(pod: &RunnerPod) -> bool {
    let has = |name| container::has_variable(pod.runner(), name);
    has("ACTIONS_RUNNER_CONTAINER_HOOKS") && has("ACTIONS_RUNNER_POD_NAME") && !legacy::in_kubernetes_mode(pod)
}

fn has_own_template(pod: &RunnerPod) -> bool {
    container::has_variable(pod.runner(), TEMPLATE) && container::variable(pod.runner(), TEMPLATE) != Some(OUR_TEMPLATE)
}

/// Finds the user's own hook template: the ConfigMap that is mounted at the path in `TEMPLATE`, and the key in that
/// ConfigMap.
fn own_template<'a>(pod: &RunnerPod, objects: &'a [Object]) -> Option<(&'a Object, String)> {
    let (volume, file) = container::on_volume(pod.runner(), container::variable(pod.runner(), TEMPLATE)?)?;
    let source = pod.spec().get("volumes").named(volume).get("configMap");
    let renamed = source.get("items").items().iter().find(|item| Path::new(item.get("path").text()) == file);
    let key = renamed.map_or(file.to_str()?, |item| item.get("key").text());
    // An object without a namespace is installed in the release's namespace, which is unknown here, so it matches any.
    let near =
        |namespace: &str| namespace == pod.object.namespace || namespace.is_empty() || pod.object.namespace.is_empty();
    let mut config_maps = objects.iter().filter(|object| object.kind == "ConfigMap" && near(&object.namespace));
    Some((config_maps.find(|object| object.name == source.name())?, key.into()))
}

/// Parses a hook template. Returns None unless the template is a single map, as the container hooks require.
fn parse(text: &Node) -> Option<Manifests> {
    let template = Manifests::parse(text.text().into()).ok()?;
    matches!(&template.documents[..], [only] if only.root().is_map()).then_some(template)
}

fn grace_period(template: &Manifests) -> Option<u64> {
    template.documents[0].root().at(&["spec", grace::FIELD]).count()
}
