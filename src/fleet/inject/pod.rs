//! Finds a runner's pod in an object, edits a copy of the pod, and writes the copy back. Also defines `Review`, the
//! result of checking a pod.

use serde_json::{Value, json};

use super::container::{self, call};
use super::legacy_spec::Legacy;
use super::shape;
use super::workload::{self, Controller, Object};
use crate::fleet::manifest::{Manifests, Node, Remark};

const USUAL_NAME: &str = "runner";
const OPT_OUT_LABEL: &str = "runner-supervisor/inject";

pub struct RunnerPod {
    pub object: Object,
    pub controller: Controller,
    /// A copy of the node that has the pod's `metadata` and `spec`.
    pub template: Node,
    path: &'static [&'static str],
    /// The index of the runner among the pod's containers.
    pub runner_index: usize,
    /// Whether the object came from the API server, which has then filled in the defaults.
    pub from_the_server: bool,
    pub legacy: Option<Legacy>,
    pub notes: Vec<String>,
}

impl RunnerPod {
    pub fn find(object: &Object, node: &Node, names: &[String]) -> Result<Option<Self>, Remark> {
        let Some((path, controller)) = workload::pod_template(&object.kind, node) else { return Ok(None) };
        for (depth, key) in path.iter().enumerate() {
            shape::Shape::Map(&[]).check(node.at(&path[..=depth]), key)?;
        }
        let has_ended = matches!(node.at(&["status", "phase"]).text(), "Succeeded" | "Failed");
        let mut template = node.at(path).clone();
        shape::ANY_POD.check(&template, "the pod")?;
        let made_by_legacy_arc = matches!(controller, Controller::LegacyRunner | Controller::LegacyRunnerSet);
        if has_ended || !made_by_legacy_arc && runner_index(&template, controller, names)?.is_none() {
            return Ok(None);
        }
        shape::RUNNER_POD.check(&template, "the pod")?;
        let legacy = made_by_legacy_arc.then(|| Legacy::list_containers(&mut template, controller, node));
        let Some(runner_index) = runner_index(&template, controller, if made_by_legacy_arc { &[] } else { names })?
        else {
            return Ok(None);
        };
        let from_the_server = !node.at(&["metadata", "uid"]).is_null();
        let object = object.clone();
        Ok(Some(Self { object, controller, template, path, runner_index, from_the_server, legacy, notes: Vec::new() }))
    }

    pub fn store(&self, manifests: &mut Manifests) {
        let mut template = self.template.clone();
        if let Some(legacy) = &self.legacy {
            legacy.restore_top_level_env(&mut template);
        }
        *self.object.edit(manifests).entry_at(self.path) = template;
    }

    /// Returns the reason why `inject` must leave this pod alone, if there is one.
    pub fn exemption(&self) -> Option<&'static str> {
        let systems = [["os", "name"], ["nodeSelector", "kubernetes.io/os"]].map(|path| self.spec().at(&path).text());
        if self.label(OPT_OUT_LABEL).text() == "false" {
            Some("its label runner-supervisor/inject is false")
        } else {
            systems.contains(&"windows").then_some("it runs on Windows")
        }
    }

    pub fn in_scale_set(&self) -> bool {
        self.controller == Controller::ScaleSet || !self.label("actions-ephemeral-runner").is_null()
    }

    pub fn label(&self, name: &str) -> &Node {
        self.template.at(&["metadata", "labels", name])
    }

    pub fn spec(&self) -> &Node {
        self.template.get("spec")
    }

    pub fn spec_mut(&mut self) -> &mut Node {
        self.template.entry("spec")
    }

    pub fn containers(&self) -> &[Node] {
        self.spec().get("containers").items()
    }

    pub fn container_mut(&mut self, index: usize) -> &mut Node {
        &mut self.spec_mut().entry("containers").items_mut()[index]
    }

    pub fn runner(&self) -> &Node {
        &self.containers()[self.runner_index]
    }

    pub fn runner_mut(&mut self) -> &mut Node {
        self.container_mut(self.runner_index)
    }

    /// Returns the indices of the containers, other than the runner, for which `matches` is true. Native sidecars are
    /// init containers, and so are not included.
    pub fn sidecars(&self, matches: impl Fn(&Node) -> bool) -> Vec<usize> {
        let indices = 0..self.containers().len();
        indices.filter(|index| *index != self.runner_index && matches(&self.containers()[*index])).collect()
    }

    /// Adds `volume` to the pod and mounts it in the container at `index`, unless the volume or the mount is already
    /// there.
    pub fn mount(&mut self, index: usize, volume: &Volume) -> Result<(), Remark> {
        let Volume { name, path, read_only, source: (source, details) } = volume;
        let existing = self.spec().get("volumes").named(name);
        if existing.is_null() {
            self.spec_mut().entry("volumes").items_mut().push(json!({"name": name, *source: details}).into());
        } else if existing.get(source).is_null() {
            return Err(existing.remark(format!("the supervisor needs the volume name {name}; rename this volume")));
        }
        let mounts = self.container_mut(index).entry("volumeMounts").items_mut();
        match mounts.iter().find(|mount| mount.get("mountPath").text().trim_end_matches('/') == *path) {
            Some(mount) if mount.name() == *name => {}
            Some(mount) => return Err(mount.remark(format!("the supervisor needs the path {path}; move this mount"))),
            None if *read_only => mounts.push(json!({"name": name, "mountPath": path, "readOnly": true}).into()),
            None => mounts.push(json!({"name": name, "mountPath": path}).into()),
        }
        Ok(())
    }
}

pub struct Volume {
    pub name: &'static str,
    pub path: &'static str,
    pub read_only: bool,
    /// The key for the volume's type, such as `emptyDir`, and that key's value.
    pub source: (&'static str, Value),
}

/// Finds the runner's container: first by a name that the user gave, then by the name `runner`, then by whether a
/// container looks like a runner.
fn runner_index(template: &Node, controller: Controller, names: &[String]) -> Result<Option<usize>, Remark> {
    let containers = template.at(&["spec", "containers"]);
    let tests: [&dyn Fn(&Node) -> bool; 3] = [
        &|container| names.iter().any(|name| name == container.name()),
        &|container| container.name() == USUAL_NAME,
        &looks_like_a_runner,
    ];
    for test in tests {
        let mut found = containers.items().iter().enumerate().filter(|(_, container)| test(container));
        match (found.next(), found.next()) {
            (Some((_, first)), Some((_, second))) => {
                return Err(second.remark(format!(
                    "both {:?} and {:?} may be the runner; name one of them with --container",
                    first.name(),
                    second.name()
                )));
            }
            (Some((index, _)), None) => return Ok(Some(index)),
            (None, _) => {}
        }
    }
    match controller {
        Controller::ScaleSet => Err(containers.remark("it has no container named runner, which ARC needs; add one")),
        _ => Ok(None),
    }
}

fn looks_like_a_runner(container: &Node) -> bool {
    const PROGRAMS: [&str; 3] = ["/home/runner/run.sh", "/actions-runner/run.sh", "Runner.Listener"];
    const IMAGES: [&str; 5] =
        ["actions-runner", "actions-runner-dind", "actions-runner-dind-rootless", "github-runner", "gha-runner"];
    let words = container::script_words(&container::command_line(container));
    let image = container::image_name(container.get("image").text());
    // A pod that only keeps the runner's image cached on its node has no variables, and is not a runner.
    let is_configured = ["env", "envFrom"].iter().any(|key| !container.get(key).items().is_empty());
    words.iter().any(|word| PROGRAMS.iter().any(|program| word.ends_with(program)))
        || is_configured && IMAGES.iter().any(|name| image.ends_with(name))
        || container::has_variable(container, "ACTIONS_RUNNER_INPUT_JITCONFIG")
        || call(&container::hook_words(container), "prestop").is_some()
}

/// The result of checking one runner.
pub struct Review {
    /// The object's kind, name and position in the input.
    pub subject: String,
    /// The reason why the runner was not checked, if it is exempt.
    pub exempt: Option<&'static str>,
    /// The problems that can cost a job or a credential. Each message ends with the remedy.
    pub faults: Vec<String>,
    /// Possible problems that the manifests can neither confirm nor rule out.
    pub doubts: Vec<String>,
}
