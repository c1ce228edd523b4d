//! Real memory cgroups for a pod and its containers, under either version of cgroups.

use std::fs;
use std::io;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use tempfile::TempDir;

pub(super) const MOUNT: &str = "/sys/fs/cgroup";

/// A cgroup that the rig has made. It is removed when it is dropped, which needs its processes and children gone.
#[derive(Debug)]
pub struct Cgroup(PathBuf);

impl Cgroup {
    /// Makes a cgroup with a name of its own, as near to the caller's as the kernel allows.
    pub fn new() -> io::Result<Self> {
        let parent = parent().ok_or(io::ErrorKind::Unsupported)?;
        Ok(Self(TempDir::with_prefix_in("rig-", parent)?.keep()))
    }

    pub fn child(&self, name: &str) -> io::Result<Self> {
        if is_v2() {
            self.write("cgroup.subtree_control", "+memory")?;
        }
        let path = self.0.join(name);
        fs::create_dir(&path)?;
        Ok(Self(path))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Sets the limit, and allows no swap, as a kubelet does.
    pub(super) fn limit(&self, bytes: u64) -> io::Result<()> {
        let (limit, no_swap) =
            if is_v2() { ("memory.max", "memory.swap.max") } else { ("memory.limit_in_bytes", "memory.swappiness") };
        // A kernel that was built without swap lacks the second file.
        let _ = self.write(no_swap, "0");
        self.write(limit, &bytes.to_string())
    }

    pub fn write(&self, file: &str, value: &str) -> io::Result<()> {
        fs::write(self.0.join(file), value)
    }

    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.0.join(file)).unwrap_or_default().trim_end().into()
    }

    /// Returns how many of this cgroup's processes the kernel has killed for lack of memory.
    pub fn oom_kills(&self) -> u64 {
        let counts = self.read(if is_v2() { "memory.events" } else { "memory.oom_control" });
        counts.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).expect("the kernel counts kills")
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        let _ = fs::remove_dir(&self.0);
    }
}

/// Whether the memory controller is that of cgroup v2.
pub fn is_v2() -> bool {
    Path::new(MOUNT).join("cgroup.controllers").exists()
}

/// Whether a test can give a container a memory limit.
pub fn allowed() -> bool {
    static ALLOWED: LazyLock<bool> = LazyLock::new(|| super::root_allowed() && Cgroup::new().is_ok());
    *ALLOWED
}

/// Returns the caller's own cgroup, so that the caller's limits still apply. Under v2 only the root may have both
/// processes and limited children, so there it is the nearest cgroup whose children have the memory controller.
fn parent() -> Option<PathBuf> {
    let groups = fs::read_to_string("/proc/self/cgroup").ok()?;
    let own = |prefix| groups.lines().find_map(|line| Some(line.split_once(prefix)?.1));
    if !is_v2() {
        return Some(Path::new(MOUNT).join("memory").join(own(":memory:/")?));
    }
    let limits_children = |dir: &&Path| {
        fs::read_to_string(dir.join("cgroup.subtree_control")).is_ok_and(|controllers| controllers.contains("memory"))
    };
    Path::new(MOUNT).join(own("0::/")?).ancestors().find(limits_children).map(Path::to_owned)
}
