//! Finds a container's cgroup in a node's cgroup v2 hierarchy. Its pod's UID and its own id are only compared with the
//! names of directories, and never made part of a path.

use std::fs;
use std::path::{Path, PathBuf};

/// How far below the root a pod's cgroup is looked for. A kubelet puts it at most three levels below its `cgroupRoot`.
const DEEPEST_POD: usize = 6;
/// What containerd, CRI-O and cri-dockerd put before a container's id.
const PREFIXES: [&str; 4] = ["", "cri-containerd-", "crio-", "docker-"];

pub(super) fn is_v1(root: &Path) -> bool {
    root.join("memory/memory.limit_in_bytes").exists()
}

/// Returns the cgroup that holds the container's processes.
pub(super) fn of_container(root: &Path, pod_uid: &str, id: &str) -> Option<PathBuf> {
    let is_container = |name: &str| {
        name.strip_suffix(".scope").unwrap_or(name).strip_suffix(id).is_some_and(|prefix| PREFIXES.contains(&prefix))
    };
    let (_, dir) = children(&of_pod(root, pod_uid, DEEPEST_POD)?).find(|(name, _)| is_container(name))?;
    // Under systemd, crun keeps the processes and their settings one level below the scope.
    let leaf = dir.join("container");
    Some(if dir.extension().is_some() && leaf.is_dir() { leaf } else { dir })
}

/// Searches everywhere but in other pods and in systemd's units, where a privileged job can make cgroups of any name.
fn of_pod(dir: &Path, uid: &str, depth: usize) -> Option<PathBuf> {
    let below = depth.checked_sub(1)?;
    children(dir).find_map(|(name, path)| match pod_uid(&name) {
        Some(found) => (found == uid).then_some(path),
        None if name.ends_with(".scope") || name.ends_with(".service") => None,
        None => of_pod(&path, uid, below),
    })
}

/// The cgroupfs driver names a pod `podUID`. The systemd driver names it `PARENTS-podUID.slice`, with underscores in
/// place of the UID's hyphens.
fn pod_uid(name: &str) -> Option<String> {
    let own = name.strip_suffix(".slice").and_then(|slice| slice.rsplit('-').next()).unwrap_or(name);
    let uid = own.strip_prefix("pod")?.replace('_', "-");
    uid.chars().all(|character| character.is_ascii_hexdigit() || character == '-').then_some(uid)
}

fn children(dir: &Path) -> impl Iterator<Item = (String, PathBuf)> + use<> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    dirs.filter_map(|entry| Some((entry.file_name().into_string().ok()?, entry.path())))
}
