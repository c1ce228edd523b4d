//! Adds a volume of the supervisor's to a pod, where the pod's own volumes leave room for it.

use std::collections::BTreeSet;
use std::path::Path;

use serde_json::{Value, json};

use super::pod::{RunnerPod, Slot};
use crate::fleet::manifest::{Node, Remark};

pub struct Volume {
    pub name: &'static str,
    pub path: &'static str,
    pub read_only: bool,
    /// The key for the volume's type, such as `emptyDir`, and that key's value.
    pub source: (&'static str, Value),
}

impl RunnerPod {
    pub fn volume(&self, name: &str) -> &Node {
        self.spec().get("volumes").named(name)
    }

    /// Adds `volume` to the pod and mounts it in a container, unless the volume or the mount is already there.
    pub fn mount(&mut self, slot: Slot, volume: &Volume) -> Result<(), Remark> {
        let Volume { name, path, read_only, source: (source, details) } = volume;
        let existing = self.volume(name);
        if existing.is_null() {
            self.spec_mut().entry("volumes").items_mut().push(json!({"name": name, *source: details}).into());
            self.let_the_autoscaler_discard(volume);
        } else if existing.get(source).is_null() {
            return Err(existing.remark(format!("the supervisor needs the volume name {name}; rename this volume")));
        }
        let container = self.container(slot);
        let mounts = |list, key| container.get(list).items().iter().map(move |mount| (mount, key));
        for (mount, key) in mounts("volumeMounts", "mountPath").chain(mounts("volumeDevices", "devicePath")) {
            let own_path = Path::new(mount.get(key).text());
            if own_path == Path::new(path) && mount.name() == *name {
                return Ok(());
            } else if own_path.starts_with(path) {
                return Err(mount.remark(format!("the supervisor needs the path {path}; move this mount")));
            } else if Path::new(path).parent() == Some(own_path) && self.is_read_only(mount) {
                return Err(mount.remark(format!(
                    "the supervisor needs a mount on {path}, and the container could not start with one inside this \
                     read-only volume; mount the volume's directories one by one with subPath, or move it"
                )));
            }
        }
        let mut mount = Node::from(json!({"name": name, "mountPath": path}));
        if *read_only {
            mount.set("readOnly", json!(true));
        }
        self.container_mut(slot).entry("volumeMounts").items_mut().push(mount);
        Ok(())
    }

    fn is_read_only(&self, mount: &Node) -> bool {
        const ALWAYS: [&str; 5] = ["configMap", "secret", "projected", "downwardAPI", "image"];
        let mut sources = self.volume(mount.name()).entries();
        mount.get("readOnly").is_true()
            || sources.any(|(kind, source)| ALWAYS.contains(&kind) || source.get("readOnly").is_true())
    }

    /// cluster-autoscaler keeps a node for as long as a pod on it has an emptyDir that this annotation does not list.
    /// It keeps the node of a scale set's pod anyway, unless another annotation allows the eviction outright.
    fn let_the_autoscaler_discard(&mut self, volume: &Volume) {
        const ANNOTATION: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
        if volume.source.0 == "emptyDir" && !self.in_scale_set() && self.legacy.is_none() {
            let names: Vec<_> = self.annotation(ANNOTATION).split_terminator(',').chain([volume.name]).collect();
            self.annotate(ANNOTATION, &names.join(","));
        }
    }
}

/// Names each volume of ours that a container mounts and the pod lacks. A later layer of values, or a patch, that
/// replaces the list of volumes brings that about.
pub fn faults(pod: &RunnerPod) -> impl Iterator<Item = String> {
    let mounts = pod.slots().into_iter().flat_map(|slot| pod.container(slot).get("volumeMounts").items());
    let ours: BTreeSet<_> = mounts.map(Node::name).filter(|name| name.starts_with("runner-supervisor")).collect();
    ours.into_iter().filter(|name| pod.volume(name).is_null()).map(|name| {
        format!(
            "the pod mounts the volume {name:?} but lacks it, so it cannot be created; give `inject` all of its values"
        )
    })
}
