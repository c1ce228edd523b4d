//! A container as a test describes it.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::PathBuf;

use nix::sys::signal::Signal;

#[derive(Clone, Debug, Default)]
pub struct Spec {
    pub(super) name: String,
    pub(super) command: Vec<String>,
    pub(super) env: BTreeMap<String, String>,
    pub(super) cwd: Option<PathBuf>,
    pub(super) mounts: Vec<(PathBuf, PathBuf)>,
    pub(super) small_disks: Vec<PathBuf>,
    pub(super) dmi: BTreeMap<String, String>,
    pub(super) memory_limit: Option<u64>,
    pub(super) oom_group: bool,
    pub(super) oom_score_adj: Option<i32>,
    pub(super) pre_stop: Option<Vec<String>>,
    pub(super) stop_signal: Option<Signal>,
    pub(super) outside_kubernetes: bool,
    pub(super) native_sidecar: bool,
    pub(super) as_root: bool,
    pub(super) with_sudo: bool,
    /// Whether stdout and stderr, in that order, start as full pipes that nobody reads.
    pub(super) stalled: [bool; 2],
    pub(super) blocked: Vec<Signal>,
    pub(super) ignored: Vec<Signal>,
}

impl Spec {
    pub fn new(name: &str, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        Self { name: name.into(), command: words(command), ..Self::default() }
    }

    /// Runs `bash -c SCRIPT`.
    pub fn shell(name: &str, script: &str) -> Self {
        Self::new(name, ["bash", "-c", script])
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        let value = value.as_ref().to_string_lossy();
        self.env.insert(name.into(), value.into());
        self
    }

    pub fn variable(&self, name: &str) -> Option<&str> {
        self.env.get(name).map(String::as_str)
    }

    pub fn without_env(mut self, name: &str) -> Self {
        self.env.remove(name);
        self
    }

    pub fn cwd(mut self, dir: impl Into<PathBuf>) -> Self {
        self.cwd = Some(dir.into());
        self
    }

    /// Bind-mounts a directory of the pod at `target`, which must exist already or be under /run or /tmp. This needs
    /// [`super::namespaces_allowed`].
    pub fn mount(mut self, source: impl Into<PathBuf>, target: impl Into<PathBuf>) -> Self {
        self.mounts.push((source.into(), target.into()));
        self
    }

    /// Covers a directory of the pod with a file system of 4 MiB that only this container sees.
    /// Needs [`super::namespaces_allowed`].
    pub fn small_disk(mut self, dir: impl Into<PathBuf>) -> Self {
        self.small_disks.push(dir.into());
        self
    }

    /// Makes up a file of /sys/class/dmi/id, such as `sys_vendor`. Without any, a container has no such directory,
    /// whatever the machine has. Both need [`super::namespaces_allowed`].
    pub fn dmi(mut self, file: &str, value: &str) -> Self {
        self.dmi.insert(file.into(), value.into());
        self
    }

    /// Gives the container a cgroup with this limit, which it sees read-only in /sys/fs/cgroup.
    /// Needs [`super::cgroup::allowed`].
    pub fn memory_limit(mut self, bytes: u64) -> Self {
        self.memory_limit = Some(bytes);
        self
    }

    /// Has the kernel kill all of the container's processes if it kills one for memory, as a kubelet does by default
    /// under cgroup v2. Needs a memory limit and [`super::cgroup::is_v2`].
    pub fn oom_group(mut self) -> Self {
        self.oom_group = true;
        self
    }

    /// Sets the rank for the OOM killer. A kubelet gives a Burstable container 1000 less its request in thousandths of
    /// the node's memory, and at most 999. The container can go below it only if the rig lacks `CAP_SYS_RESOURCE`.
    pub fn oom_score_adj(mut self, value: i32) -> Self {
        self.oom_score_adj = Some(value);
        self
    }

    /// Runs as root with Docker's default capabilities. `sudo`, `su` and `gosu` can become `runner`.
    /// Needs [`super::root_allowed`].
    pub fn as_root(mut self) -> Self {
        self.as_root = true;
        self.with_sudo()
    }

    /// Lets `runner` use the real `sudo` with no password, as the official image does.
    /// Needs [`super::root_allowed`].
    pub fn with_sudo(mut self) -> Self {
        self.with_sudo = true;
        self
    }

    pub fn pre_stop(mut self, command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.pre_stop = Some(words(command));
        self
    }

    /// Sets the image's `STOPSIGNAL`, which the container gets in place of SIGTERM.
    pub fn stop_signal(mut self, signal: Signal) -> Self {
        self.stop_signal = Some(signal);
        self
    }

    /// Leaves out the variables that a kubelet gives to every container, as under Docker.
    pub fn outside_kubernetes(mut self) -> Self {
        self.outside_kubernetes = true;
        self
    }

    /// Makes this an init container with `restartPolicy: Always`, which gets SIGTERM only after the other containers
    /// have exited.
    pub fn native_sidecar(mut self) -> Self {
        self.native_sidecar = true;
        self
    }

    /// Makes stdout a pipe that is full from the start, and is not read until [`super::Container::resume_output`].
    pub fn stalled_stdout(mut self) -> Self {
        self.stalled[0] = true;
        self
    }

    /// Does for stderr what [`Spec::stalled_stdout`] does for stdout.
    pub fn stalled_stderr(mut self) -> Self {
        self.stalled[1] = true;
        self
    }

    /// Starts the command with these signals blocked. By default no signal is blocked or ignored.
    pub fn blocking(mut self, signals: impl IntoIterator<Item = Signal>) -> Self {
        self.blocked.extend(signals);
        self
    }

    /// Starts the command with these signals ignored.
    pub fn ignoring(mut self, signals: impl IntoIterator<Item = Signal>) -> Self {
        self.ignored.extend(signals);
        self
    }
}

pub(super) fn words(command: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Vec<String> {
    let words = command.into_iter();
    words.map(|word| word.as_ref().to_string_lossy().into()).collect()
}
