//! Turns the spec of legacy ARC's Runner or RunnerSet into the pod that the controller would create from it.

use serde_json::json;

use super::workload::Controller;
use crate::fleet::manifest::Node;

pub(super) const DOCKER: &str = "docker";

pub struct Legacy {
    /// The image at the top of the spec, which overrides the runner container's image. Empty if there is none.
    pub image: String,
    pub has_docker_sidecar: bool,
    pub in_kubernetes_mode: bool,
    /// The containers that inherit their variables from the top of the spec. Each entry is a container's name and the
    /// spec's key for its variables.
    inheritors: Vec<(&'static str, &'static str)>,
}

impl Legacy {
    /// Adds the containers that the controller would add to the template, and gives each container the variables that
    /// the controller would give it.
    pub fn list_containers(template: &mut Node, controller: Controller, object: &Node) -> Self {
        let spec = template.entry("spec");
        let options = if controller == Controller::LegacyRunnerSet { object.get("spec") } else { &*spec };
        let in_kubernetes_mode = options.get("containerMode").text() == "kubernetes";
        let has_docker_sidecar = !(in_kubernetes_mode
            || options.get("dockerEnabled").is_false()
            || options.get("dockerdWithinRunnerContainer").is_true());
        let image = options.get("image").text().into();
        let mut legacy = Self { image, has_docker_sidecar, in_kubernetes_mode, inheritors: Vec::new() };
        let lists_none = spec.get("containers").items().is_empty();
        let wanted = [("runner", "env"), (DOCKER, "dockerEnv")];
        for (name, key) in wanted.into_iter().filter(|(name, _)| *name != DOCKER || has_docker_sidecar) {
            let listed = spec.get("containers").named(name);
            // Once the spec lists any container, the top-level variables reach only a container that is listed and has
            // no variables of its own.
            let inherits = controller == Controller::LegacyRunner
                && (lists_none || !listed.is_null() && listed.get("env").items().is_empty());
            if listed.is_null() {
                let containers = spec.entry("containers").items_mut();
                // The controller gives the spec's volumeMounts to the first container.
                containers.insert(if name == DOCKER { containers.len() } else { 0 }, json!({"name": name}).into());
            }
            if inherits {
                let variables = spec.get(key).clone();
                spec.entry("containers").named_mut(name).set("env", variables);
                legacy.inheritors.push((name, key));
            }
        }
        legacy
    }

    /// Moves the inherited variables, with any changes, from the containers back to the top of the spec.
    pub fn restore_top_level_env(&self, template: &mut Node) {
        let spec = template.entry("spec");
        for (name, key) in &self.inheritors {
            let container = spec.entry("containers").named_mut(name);
            let variables = container.get("env").clone();
            container.remove("env");
            if !variables.is_null() {
                spec.set(key, variables);
            }
        }
    }
}
