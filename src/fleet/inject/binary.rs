//! Brings the supervisor's binary into the containers whose images do not have it.

use serde_json::json;

use super::container;
use super::pod::{INIT_CONTAINERS, RunnerPod};
use super::volume::Volume;
use crate::fleet::manifest::{Node, Remark};

pub const PATH: &str = "/opt/runner-supervisor/runner-supervisor";
const DIR: &str = "/opt/runner-supervisor";
const VOLUME: &str = "runner-supervisor";
const INSTALLER: &str = "install-runner-supervisor";
/// The `USER` of the supervisor's image.
const IMAGE_USER: u32 = 65532;
/// The init containers that ARC's chart puts before those of the values, in dind mode.
const CHARTS_OWN: [&str; 2] = ["init-dind-externals", "dind"];

#[derive(Clone, Copy, PartialEq)]
pub enum Delivery {
    /// An init container copies the binary into an emptyDir.
    InitContainer,
    /// The kubelet mounts the supervisor's image, which has the binary at its root.
    ImageVolume,
}

/// Sets the image wherever the pod takes the binary from one: in what `inject` added, and in any init container of the
/// user's own that installs the binary which the runner's command names.
pub fn update_image(pod: &mut RunnerPod, image: &str) {
    let line = container::script_words(&container::command_line(pod.runner()));
    let is_installer = |init: &Node| match installed_dir(init) {
        Some(dir) => {
            let installed = container::on_volume(init, &format!("{dir}/runner-supervisor"));
            init.name() == INSTALLER
                || installed.is_some() && line.iter().any(|word| container::on_volume(pod.runner(), word) == installed)
        }
        None => false,
    };
    let mut installers = pod.slots();
    installers.retain(|slot| slot.is_init() && is_installer(pod.container(*slot)));
    for slot in installers {
        pod.container_mut(slot).set_text("image", image);
    }
    if has_image_volume(pod) {
        pod.spec_mut().entry("volumes").named_mut(VOLUME).entry("image").set_text("reference", image);
    }
}

/// Mounts the binary in each container whose command or hook names it. A pod that has an image volume already keeps it.
pub fn add_where_used(pod: &mut RunnerPod, image: &str, delivery: Delivery) -> Result<(), Remark> {
    let names_it = |container: &Node| {
        container::hook_words(container).contains(&PATH)
            || container::script_words(&container::command_line(container)).contains(&PATH)
    };
    let mut users = pod.slots();
    users.retain(|slot| names_it(pod.container(*slot)));
    if users.is_empty() {
        return Ok(());
    }
    let namesake = pod.find_ours(INSTALLER, |container| installed_dir(container).is_some())?;
    let from_the_image = delivery == Delivery::ImageVolume || has_image_volume(pod);
    let source = if from_the_image { ("image", json!({"reference": image})) } else { ("emptyDir", json!({})) };
    if from_the_image && namesake.is_some() {
        *pod.spec_mut().entry("volumes").named_mut(VOLUME) = json!({"name": VOLUME, source.0: source.1}).into();
    }
    let volume = Volume { name: VOLUME, path: DIR, read_only: true, source };
    users.iter().try_for_each(|slot| pod.mount(*slot, &volume))?;
    match (from_the_image, namesake) {
        (false, None) => add_installer(pod, image),
        (true, Some(_)) => pod.spec_mut().entry(INIT_CONTAINERS).items_mut().retain(|init| init.name() != INSTALLER),
        (false, Some(_)) | (true, None) => {}
    }
    Ok(())
}

/// Names a missing installer. A later layer of values that replaces the list of init containers brings that about.
pub fn fault(pod: &RunnerPod) -> Option<String> {
    let mut inits = pod.spec().get(INIT_CONTAINERS).items().iter();
    let is_filled =
        inits.any(|init| !init.get("volumeMounts").named(VOLUME).is_null() && init.get("restartPolicy").is_null());
    (!pod.volume(VOLUME).get("emptyDir").is_null() && !is_filled).then(|| {
        format!(
            "no init container fills the volume {VOLUME}, so the runner cannot start; give `inject` all of its values"
        )
    })
}

/// Builds a container from the supervisor's image that meets the restricted Pod Security level. Its limits equal its
/// requests, so that a pod of the Guaranteed QoS class stays in that class.
pub fn container(pod: &RunnerPod, name: &str, image: &str, arguments: &[&str], cpu: &str) -> Node {
    let mut container = Node::from(json!({"name": name, "image": image}));
    container.set("args", json!(arguments));
    // Resources of the pod as a whole cover its containers, and the pod is invalid if those ask for more.
    if pod.spec().get("resources").entries().all(|(_, amounts)| amounts.entries().next().is_none())
        || pod.legacy.is_some()
    {
        let amounts = json!({"cpu": cpu, "memory": "32Mi"});
        container.set("resources", json!({"requests": amounts, "limits": amounts}));
    }
    container.set(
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
    if pod.spec().at(&["securityContext", "runAsUser"]).count() == Some(0) {
        container.entry("securityContext").set("runAsUser", json!(IMAGE_USER));
    }
    container
}

/// The installer goes before the user's init containers, since native sidecars need the binary. It follows those of
/// ARC's chart, which is where the chart puts it when it comes from the values.
fn add_installer(pod: &mut RunnerPod, image: &str) {
    let mut installer = container(pod, INSTALLER, image, &["install", DIR], "100m");
    installer.set("volumeMounts", json!([{"name": VOLUME, "mountPath": DIR}]));
    let inits = pod.spec_mut().entry(INIT_CONTAINERS).items_mut();
    let is_the_charts =
        |(init, name): &(&Node, &str)| init.name() == *name && init.get("volumeMounts").named(VOLUME).is_null();
    let position = inits.iter().zip(CHARTS_OWN).take_while(is_the_charts).count();
    inits.insert(position, installer);
}

fn installed_dir(init: &Node) -> Option<&str> {
    match init.get("args").words()[..] {
        ["install", dir] if !container::has_command(init) => Some(dir),
        _ => None,
    }
}

fn has_image_volume(pod: &RunnerPod) -> bool {
    !pod.volume(VOLUME).get("image").is_null()
}
