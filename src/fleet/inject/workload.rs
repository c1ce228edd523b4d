//! Lists the Kubernetes objects in the manifests, and knows where each kind of object keeps its pod template.

use std::fmt;

use crate::fleet::manifest::{Located, Manifests, Node, Remark};

/// A reference to a Kubernetes object in the input, which is a document or an item of a `List`.
#[derive(Clone)]
pub struct Object {
    pub kind: String,
    pub name: String,
    pub namespace: String,
    document: usize,
    /// The object's index in each enclosing `List`, from the outermost inwards.
    indices: Vec<usize>,
    line: u32,
}

/// The controller that creates the pod, which decides what is added to the pod and how it ends.
#[derive(Clone, Copy, PartialEq)]
pub enum Controller {
    Kubernetes,
    /// A Job, whose pod completes only when every container has exited.
    Job,
    ScaleSet,
    /// Legacy ARC, from a Runner's spec, which has some of the containers' fields at its top level.
    LegacyRunner,
    /// Legacy ARC, from a RunnerSet's pod template.
    LegacyRunnerSet,
}

pub fn objects(manifests: &Manifests) -> Result<Vec<Object>, Located> {
    let mut objects = Vec::new();
    for (index, document) in manifests.documents.iter().enumerate().filter(|(_, document)| !document.root().is_null()) {
        collect(document.root(), "", index, Vec::new(), &mut objects).map_err(|remark| remark.in_document(index))?;
    }
    Ok(objects)
}

/// Adds `node` to `objects`, or its items if it is a list. An object without a `kind` gets `usual_kind`, because the
/// items of the API's own lists, such as `PodList`, name no kind.
fn collect(
    node: &Node,
    usual_kind: &str,
    document: usize,
    indices: Vec<usize>,
    objects: &mut Vec<Object>,
) -> Result<(), Remark> {
    let kind = Some(node.get("kind").text()).filter(|kind| !kind.is_empty()).unwrap_or(usual_kind);
    if kind.is_empty() || !node.is_map() {
        return Err(node.remark(
            "this has no kind, so it is no Kubernetes manifest; for Helm values, give what `helm template` makes of them",
        ));
    }
    match (kind.strip_suffix("List"), node.get("items")) {
        (Some(item_kind), items) if items.is_list() => {
            for (index, item) in items.items().iter().enumerate() {
                collect(item, item_kind, document, [&indices[..], &[index]].concat(), objects)?;
            }
        }
        (Some(""), items) if !items.is_null() => return Err(items.remark("items must be a list")),
        _ => {
            let metadata = |key| node.at(&["metadata", key]).text();
            let name = if metadata("name").is_empty() { metadata("generateName") } else { metadata("name") };
            let (kind, name, namespace) = (kind.into(), name.into(), metadata("namespace").into());
            objects.push(Object { kind, name, namespace, document, indices, line: node.line() });
        }
    }
    Ok(())
}

/// Returns the path to the node that has the pod's `metadata` and `spec`, and the pod's controller. Returns None for a
/// kind that has no pod.
pub fn pod_template(kind: &str, object: &Node) -> Option<(&'static [&'static str], Controller)> {
    const USUAL: &[&str] = &["spec", "template"];
    // Other projects have kinds with the same names as legacy ARC's, so check the API group.
    let is_legacy = object.get("apiVersion").text().starts_with("actions.summerwind.dev/");
    Some(match kind {
        "Pod" => (&[], Controller::Kubernetes),
        "PodTemplate" => (&["template"], Controller::Kubernetes),
        "Deployment" | "StatefulSet" | "DaemonSet" | "ReplicaSet" | "ReplicationController" => {
            (USUAL, Controller::Kubernetes)
        }
        "Job" => (USUAL, Controller::Job),
        "CronJob" => (&["spec", "jobTemplate", "spec", "template"], Controller::Job),
        "ScaledJob" => (&["spec", "jobTargetRef", "template"], Controller::Job),
        "AutoscalingRunnerSet" => (USUAL, Controller::ScaleSet),
        "Runner" if is_legacy => (&[], Controller::LegacyRunner),
        "RunnerDeployment" | "RunnerReplicaSet" if is_legacy => (USUAL, Controller::LegacyRunner),
        "RunnerSet" if is_legacy => (USUAL, Controller::LegacyRunnerSet),
        _ => return None,
    })
}

impl Object {
    pub fn node<'a>(&self, manifests: &'a Manifests) -> &'a Node {
        let root = manifests.documents[self.document].root();
        self.indices.iter().fold(root, |list, index| &list.get("items").items()[*index])
    }

    pub fn edit<'a>(&self, manifests: &'a mut Manifests) -> &'a mut Node {
        let root = manifests.documents[self.document].edit();
        self.indices.iter().fold(root, |list, index| &mut list.entry("items").items_mut()[*index])
    }

    /// Adds the object's name and document to a remark. A remark on a node that is missing, or was added, gets the
    /// object's own line.
    pub fn locate(&self, Remark { line, text }: Remark) -> Located {
        let line = if line == 0 { self.line } else { line };
        Remark { line, text: format!("{}: {text}", self.title()) }.in_document(self.document)
    }

    fn title(&self) -> String {
        let slash = if self.namespace.is_empty() { "" } else { "/" };
        format!("{} {}{slash}{}", self.kind, self.namespace, self.name).escape_debug().to_string()
    }
}

impl fmt::Display for Object {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{} (document {}, line {})", self.title(), self.document + 1, self.line)
    }
}
