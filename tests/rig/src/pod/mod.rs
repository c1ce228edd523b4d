//! Pods without a cluster: containers as processes in namespaces, stopped as a kubelet does it.

mod accounts;
pub mod cgroup;
mod container;
mod kubelet;
mod output;
mod sandbox;
pub mod shim;
mod spec;

use std::fs;
use std::os::unix::fs::{MetadataExt, PermissionsExt, lchown};
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::sync::{Arc, LazyLock, Mutex, OnceLock};
use std::time::{Duration, Instant};

use serde_json::json;
use tempfile::TempDir;

pub use container::{Container, Exec, ExecResult, Exit};
pub use spec::Spec;

use self::cgroup::Cgroup;
use crate::binaries::InTurn;
use crate::{GitHub, Timeline, binaries};

/// The uid and gid of containers, as in the official runner image.
pub const USER: u32 = 1001;
pub(crate) const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Isolation {
    /// The command is PID 1, with its own /proc and an empty /run and /tmp.
    Pid1,
    /// The command is an ordinary child, under a subreaper that kills what it leaves behind.
    /// It has its own /run and /tmp only if [`namespaces_allowed`].
    Child,
}

/// A group of containers that share a directory. Dropping the pod kills its containers and deletes the directory.
pub struct Pod {
    dir: TempDir,
    grace: Duration,
    isolation: Isolation,
    /// Whether the rig runs as root, and so gives the directory to [`USER`] and runs containers as that user. Any other
    /// user is mapped to [`USER`] in a user namespace.
    switches_user: bool,
    proxy: String,
    timeline: Timeline,
    containers: Mutex<Vec<Container>>,
    /// The cgroup of each container that has a memory limit, by the container's name. These are dropped before the pod's.
    container_cgroups: Mutex<Vec<(String, Arc<Cgroup>)>>,
    cgroup: OnceLock<Cgroup>,
}

impl Pod {
    /// Creates an empty pod with Kubernetes' default grace period, 30 s.
    pub fn new(github: &GitHub) -> Self {
        let dir = tempfile::Builder::new()
            .prefix("rig-")
            .permissions(fs::Permissions::from_mode(0o755))
            .tempdir()
            .expect("a temporary directory");
        for name in ["bin", "home", "tmp", ".exec"] {
            fs::create_dir(dir.path().join(name)).expect("the directory is ours");
        }
        for (binary, name) in [(binaries::rig(), "bin/rig"), (binaries::supervisor(), "bin/runner-supervisor")] {
            binaries::link_or_copy(&binary, &dir.path().join(name)).expect("a readable binary");
        }
        let is_root = nix::unistd::geteuid().is_root();
        Self {
            grace: Duration::from_secs(30),
            isolation: if namespaces_allowed() { Isolation::Pid1 } else { Isolation::Child },
            switches_user: is_root && lchown(dir.path(), Some(USER), Some(USER)).is_ok(),
            proxy: github.direct_url(),
            timeline: github.timeline(),
            containers: Mutex::default(),
            container_cgroups: Mutex::default(),
            cgroup: OnceLock::new(),
            dir,
        }
    }

    pub fn with_grace(mut self, grace: Duration) -> Self {
        self.grace = grace;
        self
    }

    /// Makes no container's command PID 1, as under `shareProcessNamespace`.
    pub fn sharing_processes(mut self) -> Self {
        self.isolation = Isolation::Child;
        self
    }

    /// Limits the memory of the containers that have a limit of their own, taken together. Needs [`cgroup::allowed`].
    pub fn limit_memory(&self, bytes: u64) {
        self.cgroup().limit(bytes).expect("the pod's cgroup takes a limit");
    }

    /// Gives the pod this cgroup, in place of one with a made-up name.
    pub fn use_cgroup(&self, cgroup: Cgroup) {
        self.cgroup.set(cgroup).expect("the pod has no cgroup yet");
    }

    fn cgroup(&self) -> &Cgroup {
        self.cgroup.get_or_init(|| Cgroup::new().expect("a memory cgroup can be made"))
    }

    /// Returns the cgroup of the newest container with this name, which must have a memory limit.
    pub fn cgroup_of(&self, name: &str) -> Arc<Cgroup> {
        let cgroups = self.container_cgroups.lock().unwrap();
        cgroups.iter().rfind(|(owner, _)| owner == name).expect("the container has a memory limit").1.clone()
    }

    /// Makes a container's cgroup. As under containerd, it is named by the container's id, which is new at each start.
    fn make_cgroup(&self, spec: &Spec, limit: u64) -> std::io::Result<PathBuf> {
        let mut cgroups = self.container_cgroups.lock().unwrap();
        let cgroup = Arc::new(self.cgroup().child(&format!("{:064x}", cgroups.len() + 1))?);
        cgroup.limit(limit)?;
        if spec.oom_group {
            cgroup.write("memory.oom.group", "1")?;
        }
        cgroups.push((spec.name.clone(), cgroup.clone()));
        Ok(cgroup.path().into())
    }

    pub fn isolation(&self) -> Isolation {
        self.isolation
    }

    /// Returns the shared volume, which has the same path in every container. Files that a test puts there belong to
    /// the containers' user from the next [`Pod::start`] on.
    pub fn dir(&self) -> &Path {
        self.dir.path()
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.dir().join(name)
    }

    /// Starts a container. Its working directory defaults to the pod's directory.
    ///
    /// The spec's variables override these defaults: `HOME`; a `PATH` that finds `rig` and `runner-supervisor`;
    /// `http_proxy` and `https_proxy`, which lead only to the mock GitHub; and the kubelet's variables for the API
    /// server, with an address at which nothing listens.
    #[track_caller]
    pub fn start(&self, spec: Spec) -> Container {
        assert!(!spec.with_sudo || root_allowed(), "only root can give a container root");
        if self.switches_user {
            chown_to_container_user(self.dir());
        }
        let mut env = json!({
            "PATH": format!("{}:{SYSTEM_PATH}", self.path("bin").display()),
            "HOME": self.path("home"),
            "http_proxy": self.proxy,
            "https_proxy": self.proxy,
        });
        if !namespaces_allowed() {
            assert!(
                spec.mounts.is_empty() && spec.small_disks.is_empty() && spec.dmi.is_empty(),
                "mounts need namespaces"
            );
            env["TMPDIR"] = json!(self.path("tmp"));
            // The usual socket would be that of the machine's own daemon.
            env["DOCKER_HOST"] = json!(format!("unix://{}", self.path("no-docker.sock").display()));
        }
        if !spec.outside_kubernetes {
            env["KUBERNETES_SERVICE_HOST"] = json!("127.0.0.1");
            env["KUBERNETES_SERVICE_PORT"] = json!("1");
        }
        for (name, value) in &spec.env {
            env[name] = json!(value);
        }
        let numbers = |signals: &[crate::Signal]| Vec::from_iter(signals.iter().map(|s| *s as i32));
        let config = json!({
            "command": spec.command,
            "env": env,
            "cwd": spec.cwd.as_deref().unwrap_or(self.dir()),
            "volume": self.dir(),
            "mounts": spec.mounts,
            "small_disks": spec.small_disks,
            "dmi": spec.dmi,
            "cgroup": spec.memory_limit.map(|limit| self.make_cgroup(&spec, limit).expect("a memory cgroup can be made")),
            "oom_score_adj": spec.oom_score_adj,
            "own_mounts": namespaces_allowed(),
            "own_pids": self.isolation == Isolation::Pid1,
            "switch_user": self.switches_user,
            "as_root": spec.as_root,
            "with_sudo": spec.with_sudo,
            "blocked": numbers(&spec.blocked),
            "ignored": numbers(&spec.ignored),
        });
        let owner = self.switches_user.then_some(USER);
        let container =
            Container::start(spec, &config, self.dir(), owner, &self.timeline).expect("the container runtime starts");
        self.containers().push(container.clone());
        container.wait_until_started();
        container
    }

    /// Starts a container again once it has exited, with the same spec and fresh logs.
    #[track_caller]
    pub fn restart(&self, container: &Container) -> Container {
        container.wait();
        self.start(container.spec().clone())
    }

    /// Begins to stop the running containers as a kubelet does, and returns the time at which the eviction began.
    pub fn evict(&self) -> Instant {
        self.evict_within(self.grace)
    }

    /// Evicts the pod with a grace period other than its own, as `--grace-period` or an autoscaler's limit does.
    pub fn evict_within(&self, grace: Duration) -> Instant {
        self.timeline.note("kubelet", format!("evicting the pod; grace period {}", humantime::format_duration(grace)));
        let now = Instant::now();
        kubelet::stop(&self.containers(), now, grace);
        now
    }

    /// Begins to stop one container, as a kubelet does after a failed liveness probe.
    pub fn fail_probe(&self, container: &Container) {
        kubelet::stop(std::slice::from_ref(container), Instant::now(), self.grace);
    }

    fn containers(&self) -> std::sync::MutexGuard<'_, Vec<Container>> {
        self.containers.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
    }
}

impl Drop for Pod {
    fn drop(&mut self) {
        self.timeline.show_if_panicking();
        self.containers().iter().for_each(Container::destroy);
    }
}

/// Whether this machine lets us make PID and mount namespaces.
pub fn namespaces_allowed() -> bool {
    static ALLOWED: LazyLock<bool> = LazyLock::new(|| {
        let mut probe = Command::new(binaries::rig());
        probe.args(["shim", "--probe"]);
        crate::setting("RIG_NO_NAMESPACES").is_none()
            && probe.output_in_turn().is_ok_and(|output| output.status.success())
    });
    *ALLOWED
}

/// Whether a container can have the machine's own root, and a test can mount and trace.
pub fn root_allowed() -> bool {
    nix::unistd::geteuid().is_root() && namespaces_allowed()
}

/// Returns the status as a shell shows it: the exit code, or 128 plus the signal's number.
pub(crate) fn shell_code(status: ExitStatus) -> i32 {
    status.code().unwrap_or_else(|| 128 + status.signal().unwrap_or_default())
}

/// Gives the files below `dir` to [`USER`]. Running containers may be changing the tree, so errors are ignored.
fn chown_to_container_user(dir: &Path) {
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let Ok(metadata) = entry.metadata() else {
            continue;
        };
        // A hard link is left alone, because changing its owner would also change a file outside the pod.
        if metadata.uid() != USER && (metadata.is_dir() || metadata.nlink() == 1) {
            let _ = lchown(entry.path(), Some(USER), Some(USER));
        }
        if metadata.is_dir() {
            chown_to_container_user(&entry.path());
        }
    }
}
