//! Adds the init container that copies the supervisor's binary into a pod, for images that do not have the binary.

use serde_json::json;

use super::container;
use super::pod::{RunnerPod, Volume};
use crate::fleet::manifest::{Node, Remark};

pub const PATH: &str = "/opt/runner-supervisor/runner-supervisor";
const DIR: &str = "/opt/runner-supervisor";
const VOLUME: &str = "runner-supervisor";
const INSTALLER: &str = "install-runner-supervisor";
/// The `USER` of the supervisor's image.
const IMAGE_USER: u32 = 65532;

/// Sets the image of each init container that installs the supervisor: the container that `inject` added, and any of
/// the user's own that installs the binary which the runner's command names.
pub fn update_image(pod: &mut RunnerPod, image: &str) {
    let line = container::script_words(&container::command_line(pod.runner()));
    let is_installer = |init: &Node| match (&init.get("args").words()[..], init.get("command").items()) {
        (["install", dir], []) => {
            let installed = container::on_volume(init, &format!("{dir}/runner-supervisor"));
            init.name() == INSTALLER
                || installed.is_some() && line.iter().any(|word| container::on_volume(pod.runner(), word) == installed)
        }
        _ => false,
    };
    let inits = pod.spec().get("initContainers").items().iter().enumerate();
    let installers: Vec<_> = inits.filter(|(_, init)| is_installer(init)).map(|(index, _)| index).collect();
    for index in installers {
        pod.spec_mut().entry("initContainers").items_mut()[index].set_text("image", image);
    }
}

/// Mounts the binary in each container whose command or hook names it, and adds the init container if it is needed.
pub fn add_where_used(pod: &mut RunnerPod, image: &str) -> Result<(), Remark> {
    let names_it = |container: &Node| {
        container::hook_words(container).contains(&PATH) || container::command_line(container).contains(&PATH)
    };
    let users: Vec<_> = (0..pod.containers().len()).filter(|index| names_it(&pod.containers()[*index])).collect();
    let volume = Volume { name: VOLUME, path: DIR, read_only: true, source: ("emptyDir", json!({})) };
    users.iter().try_for_each(|index| pod.mount(*index, &volume))?;
    if !users.is_empty() && pod.spec().get("initContainers").named(INSTALLER).is_null() {
        let installer = installer(image, pod.spec().at(&["securityContext", "runAsUser"]).count() == Some(0));
        // The installer goes first. If a native sidecar started before it, Kubernetes would add the sidecar's resource
        // requests to the installer's.
        pod.spec_mut().entry("initContainers").items_mut().insert(0, installer);
    }
    Ok(())
}

/// Builds the init container, which meets the restricted Pod Security level. Its limits equal its requests, so that a
/// pod of the Guaranteed QoS class stays in that class.
fn installer(image: &str, pod_runs_as_root: bool) -> Node {
    let amounts = json!({"cpu": "100m", "memory": "32Mi"});
    let mut installer = Node::from(json!({"name": INSTALLER, "image": image}));
    installer.set("args", json!(["install", DIR]));
    installer.set("resources", json!({"requests": amounts, "limits": amounts}));
    installer.set(
        "securityContext",
        json!({
            "runAsNonRoot": true,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        }),
    );
    // The kubelet refuses `runAsNonRoot` if the container inherits user 0 from the pod. In any other pod no user is
    // set, since OpenShift assigns its own.
    if pod_runs_as_root {
        installer.entry("securityContext").set("runAsUser", json!(IMAGE_USER));
    }
    installer.set("volumeMounts", json!([{"name": VOLUME, "mountPath": DIR}]));
    installer
}
