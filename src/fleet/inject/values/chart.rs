//! What ARC's chart gha-runner-scale-set makes of its values, as far as `inject` must know it.

use serde_json::json;

use super::release::{CHART, Chart};
use crate::fleet::inject::job_pod;
use crate::fleet::manifest::Node;
use crate::runner::container_hooks;

/// Keys that only this chart has at the top of its values.
const OWN_KEYS: [&str; 9] = [
    "githubConfigUrl",
    "githubConfigSecret",
    "runnerScaleSetName",
    "runnerGroup",
    "containerMode",
    "minRunners",
    "maxRunners",
    "listenerTemplate",
    "controllerServiceAccount",
];
const DIND: &str = "dind";
const DIND_SOCKET: &str = "dind-sock";

pub const PLAIN_DIND: &str = "values cannot reach the dind container that containerMode adds. It is safe as a native \
    sidecar, but the chart makes it a plain one, which stops under the job, if the cluster's minor version is below 29 or \
    has a suffix, as EKS's \"31+\" does; check the running pods with `inject --check`, and if dind is not held, write it \
    into the template as the chart's own values.yaml shows";

/// Returns where the scale sets are in a release's values: None for the top, or the key of each dependency.
pub fn scopes(values: &Node, chart: Chart) -> Vec<Option<String>> {
    if chart == Chart::ScaleSet || chart == Chart::Unknown && are_its_values(values) {
        return vec![None];
    }
    // Helm gives `global` to every chart, as it is.
    let dependencies =
        values.entries().filter(|(key, values)| *key == CHART || *key != "global" && has_a_sure_sign(values));
    dependencies.map(|(key, _)| Some(key.into())).collect()
}

fn are_its_values(values: &Node) -> bool {
    OWN_KEYS.iter().any(|key| !values.get(key).is_null()) || has_a_runner(values)
}

fn has_a_sure_sign(values: &Node) -> bool {
    !values.get("githubConfigUrl").is_null() || has_a_runner(values) && values.get("selector").is_null()
}

fn has_a_runner(values: &Node) -> bool {
    !values.at(&["template", "spec", "containers"]).named("runner").is_null()
}

pub fn is_for_the_experimental_chart(values: &Node) -> bool {
    values.get("scaleset").is_map() && (values.get("auth").is_map() || values.get("runner").is_map())
}

/// The chart's own value of `template.spec.containers`.
pub fn default_containers() -> Node {
    let mut runner = Node::from(json!({"name": "runner", "image": "ghcr.io/actions/actions-runner:latest"}));
    runner.set("command", json!(["/home/runner/run.sh"]));
    let mut containers = Node::from(json!([]));
    containers.items_mut().push(runner);
    containers
}

/// What the chart does to the containers of the values in one container mode, where that bears on `inject`.
#[derive(Default)]
pub struct Rendering {
    /// The items that it adds to the runner's lists, each with the list's key.
    added: Vec<(&'static str, Node)>,
    /// In dind mode it drops a container of the values that is called dind. This is its index, and the container.
    dropped: Option<(usize, Node)>,
}

impl Rendering {
    pub fn apply(mode: &str, containers: &mut Node) -> Self {
        let mut added: Vec<(_, Node)> = match mode {
            DIND => vec![("volumeMounts", json!({"name": DIND_SOCKET, "mountPath": "/var/run"}).into())],
            "kubernetes" | "kubernetes-novolume" => vec![
                ("env", json!({"name": container_hooks::HOOKS, "value": "/home/runner/k8s/index.js"}).into()),
                ("env", job_pod::own_name().into()),
            ],
            _ => Vec::new(),
        };
        let runner = containers.named("runner");
        let can_take = |list: &Node| runner.is_map() && (list.is_list() || list.is_null());
        added.retain(|(list, item)| can_take(runner.get(list)) && runner.get(list).named(item.name()).is_null());
        for (list, item) in &added {
            containers.named_mut("runner").entry(list).items_mut().push(item.clone());
        }
        let own_dind = containers.items().iter().position(|container| mode == DIND && container.name() == DIND);
        Self { added, dropped: own_dind.map(|index| (index, containers.items_mut().remove(index))) }
    }

    pub fn undo(&self, containers: &mut Node) {
        for (list, item) in &self.added {
            containers.named_mut("runner").entry(list).items_mut().retain(|other| other != item);
        }
        if let Some((index, container)) = &self.dropped {
            containers.items_mut().insert(*index, container.clone());
        }
    }
}
