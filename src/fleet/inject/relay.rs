//! Wires a runner to the relay on its node, and checks that wiring. A source of notices that the user chose stays.

use serde_json::json;

use super::container;
use super::pod::RunnerPod;
use crate::fleet::manifest::Node;

const NOTICE: &str = "RUNNER_STOP_NOTICE";
const NODES_RELAY: &str = "node:$(RUNNER_NODE_IP)";
const NODE_IP: Field = Field { variable: "RUNNER_NODE_IP", path: "status.hostIP" };
const POD_UID: Field = Field { variable: "RUNNER_POD_UID", path: "metadata.uid" };

/// A variable that the kubelet fills in from a field of the pod.
struct Field {
    variable: &'static str,
    path: &'static str,
}

impl Field {
    fn entry<'a>(&self, runner: &'a Node) -> &'a Node {
        runner.get("env").named(self.variable)
    }

    fn given_path<'a>(&self, runner: &'a Node) -> &'a str {
        self.entry(runner).at(&["valueFrom", "fieldRef", "fieldPath"]).text()
    }

    fn reference(&self) -> String {
        format!("$({})", self.variable)
    }

    fn add(&self, runner: &mut Node) {
        if self.entry(runner).is_null() {
            let entry = runner.entry("env").named_mut(self.variable);
            entry.set("valueFrom", json!({"fieldRef": {"fieldPath": self.path}}));
        }
    }

    /// Removes the variable, unless it is not as `add` writes it, or the user has come to use it.
    fn remove(&self, runner: &mut Node) {
        let values = runner.get("env").items().iter().map(|entry| entry.get("value").text());
        let is_used = values.chain(container::command_line(runner)).any(|text| text.contains(&self.reference()));
        if self.given_path(runner) == self.path && !is_used {
            remove_variable(runner, self.variable);
        }
    }

    fn fault(&self, runner: &Node) -> Option<String> {
        let (Self { variable, path }, given) = (self, self.given_path(runner));
        (!given.is_empty() && given != *path).then(|| {
            format!(
                "{variable} has the pod's {}, so the relay cannot tell the pod its deadline; set its fieldPath to {path}",
                given.escape_debug()
            )
        })
    }
}

/// Takes out the wiring of an earlier pass, if the pod is to have no relay or `settings` name another source.
pub fn remove_if_unwanted(pod: &mut RunnerPod, has_relay: bool, settings: &[(String, String)]) {
    let is_wanted = has_relay && settings.iter().all(|(name, value)| name != NOTICE || value == NODES_RELAY);
    if !is_wanted && is_wired(pod.runner()) {
        let runner = pod.runner_mut();
        remove_variable(runner, NOTICE);
        NODE_IP.remove(runner);
        POD_UID.remove(runner);
    }
}

/// Names the node's relay, if there is one and the runner names no source. A relay that the runner names itself gets
/// the variables that it needs, in either case.
pub fn add(pod: &mut RunnerPod, has_relay: bool) {
    let runner = pod.runner_mut();
    let own = notice(runner).clone();
    if own.is_null() && has_relay {
        NODE_IP.add(runner);
        // A variable in `env` would hide the same one in `envFrom`. If neither has it, the other two select the relay.
        if !may_come_from_elsewhere(runner) {
            container::set_variable(runner, NOTICE, NODES_RELAY);
        }
        POD_UID.add(runner);
        return;
    }
    let source = own.get("value").text();
    if source.contains(&NODE_IP.reference()) && !comes_first(runner, NODE_IP.variable) {
        remove_variable(runner, NOTICE);
        NODE_IP.add(runner);
        runner.entry("env").items_mut().push(own.clone());
    }
    if names_a_relay(source) || source.trim_start().starts_with("$(") || !own.get("valueFrom").is_null() {
        POD_UID.add(runner);
    }
    if names_a_relay(source) && !has_relay {
        pod.notes.push(format!("{NOTICE} names a relay that `inject` did not add, so --no-relay leaves it"));
    }
}

/// A runner that names no relay has no fault, since `--no-relay` leaves no mark.
pub fn faults(pod: &RunnerPod) -> Vec<String> {
    let runner = pod.runner();
    let source = notice(runner).get("value").text();
    if !names_a_relay(source) && !is_wired(runner) {
        return Vec::new();
    }
    // Any other name that `env` lacks may be from `envFrom`, or one of those that the kubelet gives each Service.
    let mut known = container::variable_names(runner).into_iter().chain([NODE_IP.variable]);
    let unfilled = known.find(|name| source.contains(&format!("$({name})")) && !comes_first(runner, name));
    let unfilled = unfilled.map(|name| {
        format!(
            "{NOTICE} uses $({0}), which Kubernetes fills in only from an earlier variable, so the pod cannot reach its \
             relay; put {0}, from the field {1}, before it",
            name.escape_debug(),
            NODE_IP.path
        )
    });
    let nameless = (!container::variable_is_hidden(runner, POD_UID.variable)).then(|| {
        format!(
            "the runner does not take {} from the field {}, so its relay cannot tell it when its pod is deleted; \
             `inject` adds that variable where it is missing",
            POD_UID.variable, POD_UID.path
        )
    });
    [unfilled, nameless, NODE_IP.fault(runner), POD_UID.fault(runner)].into_iter().flatten().collect()
}

fn notice(runner: &Node) -> &Node {
    runner.get("env").named(NOTICE)
}

/// Whether the runner has the wiring that `add` writes, in either of its forms.
fn is_wired(runner: &Node) -> bool {
    match notice(runner) {
        none if none.is_null() => [NODE_IP, POD_UID].iter().all(|field| !field.entry(runner).is_null()),
        entry => entry.get("value").text() == NODES_RELAY,
    }
}

fn names_a_relay(source: &str) -> bool {
    let source = source.trim_start().to_ascii_lowercase();
    source.starts_with("node:") || source.starts_with("http://")
}

fn may_come_from_elsewhere(runner: &Node) -> bool {
    runner.get("envFrom").items().iter().any(|source| NOTICE.starts_with(source.get("prefix").text()))
}

/// Whether a variable is set before the source of notices. Of several with one name, the kubelet keeps the last.
fn comes_first(runner: &Node, variable: &str) -> bool {
    let names = container::variable_names(runner);
    names.iter().rposition(|name| *name == NOTICE).is_some_and(|index| names[..index].contains(&variable))
}

fn remove_variable(runner: &mut Node, name: &str) {
    runner.entry("env").items_mut().retain(|entry| entry.name() != name);
}
