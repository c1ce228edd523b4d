//! Finds a runner's pod in an object, and edits a copy of it.

use super::container;
use super::legacy_spec::Legacy;
use super::shape;
use super::workload::{self, Controller};
use crate::fleet::manifest::{Node, Remark};

/// The container hooks give this label to a job's own pod, which may well have the runner's image.
pub const JOB_POD_LABEL: &str = "runner-pod";
pub const USUAL_NAME: &str = "runner";
pub const CONTAINERS: &str = "containers";
pub const INIT_CONTAINERS: &str = "initContainers";
/// Legacy ARC's controller adds these to a Runner's containers.
const SIDECAR_CONTAINERS: &str = "sidecarContainers";

pub struct RunnerPod {
    pub controller: Controller,
    /// A copy of the node that has the pod's `metadata` and `spec`.
    pub template: Node,
    /// The path from the object to that node.
    path: &'static [&'static str],
    pub runner_slot: Slot,
    /// Whether the object came from the API server, which has then filled in the defaults.
    pub from_the_server: bool,
    pub legacy: Option<Legacy>,
    /// One for each of the user's own settings that was changed, or that has another effect than the user may expect.
    pub notes: Vec<String>,
}

/// Where a container is in the pod's spec.
#[derive(Clone, Copy, PartialEq)]
pub struct Slot {
    list: &'static str,
    index: usize,
}

impl Slot {
    pub fn is_init(self) -> bool {
        self.list == INIT_CONTAINERS
    }
}

impl RunnerPod {
    /// `names` are further names for the runner's container, besides `runner`.
    pub fn find(kind: &str, object: &Node, names: &[String]) -> Result<Option<Self>, Remark> {
        let Some((path, controller)) = workload::pod_template(kind, object) else { return Ok(None) };
        for (depth, key) in path.iter().enumerate() {
            shape::Shape::Map(&[]).check(object.at(&path[..=depth]), key)?;
        }
        let template = object.at(path);
        shape::ANY_POD.check(template, "the pod")?;
        let has_ended = matches!(object.at(&["status", "phase"]).text(), "Succeeded" | "Failed");
        let is_a_jobs_pod = !template.at(&["metadata", "labels", JOB_POD_LABEL]).is_null();
        let made_by_legacy_arc = matches!(controller, Controller::LegacyRunner | Controller::LegacyRunnerSet);
        if has_ended || is_a_jobs_pod || !made_by_legacy_arc && runner_index(template, controller, names)?.is_none() {
            return Ok(None);
        }
        shape::RUNNER_POD.check(template, "the pod")?;
        let mut template = template.clone();
        let legacy = made_by_legacy_arc.then(|| Legacy::list_containers(&mut template, controller, object));
        let index = runner_index(&template, controller, if made_by_legacy_arc { &[] } else { names })?;
        let from_the_server = !object.at(&["metadata", "uid"]).is_null();
        Ok(index.map(|index| {
            let runner_slot = Slot { list: CONTAINERS, index };
            Self { controller, template, path, runner_slot, from_the_server, legacy, notes: Vec::new() }
        }))
    }

    /// Writes the pod back into the object in which it was found.
    pub fn store(mut self, object: &mut Node) {
        if let Some(legacy) = &self.legacy {
            legacy.restore_top_level_env(&mut self.template);
        }
        *object.entry_at(self.path) = self.template;
    }

    pub fn in_scale_set(&self) -> bool {
        self.controller == Controller::ScaleSet || !self.label("actions-ephemeral-runner").is_null()
    }

    /// Whether the kubelet starts a container again after it has exited with 0. ARC's default is Never, and that of
    /// Kubernetes is Always.
    pub fn restarts_containers(&self) -> bool {
        match self.spec().get("restartPolicy").text() {
            "" => self.controller == Controller::Kubernetes && !self.in_scale_set(),
            policy => policy == "Always",
        }
    }

    pub fn label(&self, name: &str) -> &Node {
        self.template.at(&["metadata", "labels", name])
    }

    pub fn annotation(&self, name: &str) -> &str {
        self.template.at(&["metadata", "annotations", name]).text()
    }

    pub fn annotate(&mut self, name: &str, text: &str) {
        self.template.entry_at(&["metadata", "annotations"]).set_text(name, text);
    }

    pub fn spec(&self) -> &Node {
        self.template.get("spec")
    }

    pub fn spec_mut(&mut self) -> &mut Node {
        self.template.entry("spec")
    }

    pub fn container(&self, slot: Slot) -> &Node {
        &self.spec().get(slot.list).items()[slot.index]
    }

    pub fn container_mut(&mut self, slot: Slot) -> &mut Node {
        &mut self.spec_mut().entry(slot.list).items_mut()[slot.index]
    }

    pub fn runner(&self) -> &Node {
        self.container(self.runner_slot)
    }

    pub fn runner_mut(&mut self) -> &mut Node {
        self.container_mut(self.runner_slot)
    }

    /// Returns all the containers, the init containers included.
    pub fn slots(&self) -> Vec<Slot> {
        let slots_in = |list| (0..self.spec().get(list).items().len()).map(move |index| Slot { list, index });
        [CONTAINERS, SIDECAR_CONTAINERS, INIT_CONTAINERS].into_iter().flat_map(slots_in).collect()
    }

    /// Finds a container that an earlier `inject` added. Fails if one of the user's own has that name.
    pub fn find_ours(&self, name: &str, is_ours: fn(&Node) -> bool) -> Result<Option<Slot>, Remark> {
        let found = self.slots().into_iter().find(|slot| self.container(*slot).name() == name);
        match found.map(|slot| self.container(slot)).filter(|container| !is_ours(container)) {
            Some(own) => {
                Err(own.remark(format!("the supervisor needs the container name {name}; rename this container")))
            }
            None => Ok(found),
        }
    }

    /// Returns the containers that run beside the runner. A native sidecar is an init container that always restarts.
    pub fn sidecars(&self) -> Vec<Slot> {
        let keeps_running =
            |slot: &Slot| !slot.is_init() || self.container(*slot).get("restartPolicy").text() == "Always";
        self.slots().into_iter().filter(|slot| *slot != self.runner_slot && keeps_running(slot)).collect()
    }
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

pub fn looks_like_a_runner(container: &Node) -> bool {
    const IMAGES: [&str; 5] =
        ["actions-runner", "actions-runner-dind", "actions-runner-dind-rootless", "github-runner", "gha-runner"];
    let image = container::image_name(container.get("image").text());
    // A pod that only keeps the runner's image cached on its node has no variables, and is not a runner.
    let is_configured = ["env", "envFrom"].iter().any(|key| !container.get(key).items().is_empty());
    container::runs_githubs_runner(container) || is_configured && IMAGES.iter().any(|name| image.ends_with(name))
}
