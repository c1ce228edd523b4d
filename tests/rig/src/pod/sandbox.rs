//! The namespaces, mounts, user and signal state that a container's processes get.

use std::fs::{self, File};
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;
use std::sync::Arc;

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};
use nix::sys::prctl;
use nix::sys::signal::{SigSet, Signal};
use nix::unistd::{Gid, Uid, getegid, geteuid, setgid, setgroups, setsid, setuid};
use serde_json::Value;

use super::{USER, accounts, cgroup};
use crate::http::{items, text};

const NONE: Option<&str> = None;
const DEVICE_CLASSES: &str = "/sys/class";
const SHARED_DATA: &str = "/usr/share";

/// A container's isolation settings, in the JSON configuration that [`super::Pod::start`] writes.
pub struct Sandbox {
    config: Value,
    /// The container's mount namespace, if the caller has left it again.
    mounts: Option<Arc<File>>,
    /// The `cgroup.procs` of the container's cgroup, if it has one.
    members: Option<Arc<File>>,
}

impl Sandbox {
    /// Moves the calling process into the container's namespaces, and makes the mounts. The caller stays in its own PID
    /// namespace, and its next child is PID 1 of the new one. The kernel requires the caller to have only one thread,
    /// both before and after the call.
    pub fn enter(config: Value) -> io::Result<Self> {
        let mut sandbox = Self { config, mounts: None, members: None };
        prctl::set_child_subreaper(true)?;
        if !sandbox.is("own_mounts") {
            return Ok(sandbox);
        }
        if !sandbox.is("switch_user") {
            let (uid, gid) = (geteuid(), getegid());
            unshare(CloneFlags::CLONE_NEWUSER)?;
            // The user is not mapped to root, so children lose the namespace's capabilities when they exec.
            fs::write("/proc/self/setgroups", "deny")?;
            fs::write("/proc/self/uid_map", format!("{USER} {uid} 1"))?;
            fs::write("/proc/self/gid_map", format!("{USER} {gid} 1"))?;
        }
        unshare(CloneFlags::CLONE_NEWNS)?;
        mount(NONE, "/", NONE, MsFlags::MS_REC | MsFlags::MS_PRIVATE, NONE)?;
        sandbox.mount_volumes()?;
        sandbox.replace_dmi()?;
        sandbox.mount_cgroup()?;
        if sandbox.is("with_sudo") {
            accounts::mount_over_etc()?;
        }
        // As root, the real runner would leave a cache in /usr/share, on which every other user's runner would then
        // spend 2 s in retries. So that directory is made read-only.
        if sandbox.is("as_root") {
            bind_read_only(SHARED_DATA, SHARED_DATA)?;
        }
        if sandbox.has_own_pids() {
            unshare(CloneFlags::CLONE_NEWPID)?;
        } else {
            // The container can see the caller, which like a runtime's shim must not look like one of its own.
            sandbox.mounts = Some(Arc::new(File::open("/proc/self/ns/mnt")?));
            unshare(CloneFlags::CLONE_NEWNS)?;
        }
        Ok(sandbox)
    }

    pub fn has_own_pids(&self) -> bool {
        self.is("own_pids")
    }

    fn is(&self, option: &str) -> bool {
        self.config[option] == true
    }

    fn mount_volumes(&self) -> io::Result<()> {
        // The pod's directory is usually under /tmp, so it is opened before a tmpfs hides /tmp.
        let path = self.config["volume"].as_str();
        let volume = path.map(File::open).transpose()?;
        for dir in ["/tmp", "/run"] {
            mount(Some("tmpfs"), dir, Some("tmpfs"), MsFlags::empty(), Some("mode=1777"))?;
        }
        if let (Some(volume), Some(path)) = (volume, path) {
            bind(&format!("/proc/self/fd/{}", volume.as_raw_fd()), path)?;
        }
        for dir in items(&self.config["small_disks"]) {
            mount(Some("tmpfs"), text(dir), Some("tmpfs"), MsFlags::empty(), Some("mode=777,size=4m"))?;
        }
        let mut mounts = items(&self.config["mounts"]).iter();
        mounts.try_for_each(|pair| bind(text(&pair[0]), text(&pair[1])))
    }

    /// Shows the container its own cgroup, read-only, where the root of the hierarchy would be.
    fn mount_cgroup(&mut self) -> io::Result<()> {
        let Some(path) = self.config["cgroup"].as_str().map(Path::new) else {
            return Ok(());
        };
        self.members = Some(Arc::new(File::options().write(true).open(path.join("cgroup.procs"))?));
        let (own, mut target) = (File::open(path)?, cgroup::MOUNT.to_owned());
        if !cgroup::is_v2() {
            mount(Some("tmpfs"), cgroup::MOUNT, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
            target += "/memory";
            fs::create_dir(&target)?;
        }
        bind_read_only(&format!("/proc/self/fd/{}", own.as_raw_fd()), &target)
    }

    /// Hides the machine's DMI, which may name a real cloud, and shows the one that the test made up. Nothing can be
    /// created in sysfs, so a tmpfs covers the parent directory and every other class is bound into it.
    fn replace_dmi(&self) -> io::Result<()> {
        let (classes, made_up) =
            (Path::new(DEVICE_CLASSES), self.config["dmi"].as_object().filter(|dmi| !dmi.is_empty()));
        if made_up.is_none() && !classes.join("dmi").exists() {
            return Ok(());
        }
        let hidden = File::open(classes)?;
        mount(Some("tmpfs"), classes, Some("tmpfs"), MsFlags::empty(), Some("mode=755"))?;
        for class in fs::read_dir(format!("/proc/self/fd/{}", hidden.as_raw_fd()))? {
            let class = class?;
            if class.file_name() != "dmi" {
                let target = classes.join(class.file_name());
                fs::create_dir(&target)?;
                mount(Some(&class.path()), &target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?;
            }
        }
        for (file, value) in made_up.into_iter().flatten() {
            fs::create_dir_all(classes.join("dmi/id"))?;
            fs::write(classes.join("dmi/id").join(file), format!("{}\n", text(value)))?;
        }
        Ok(())
    }

    pub fn main_command(&self) -> Command {
        self.command(&self.config["command"], true)
    }

    pub fn exec_command(&self, words: &Value) -> Command {
        self.command(words, false)
    }

    fn command(&self, words: &Value, is_main: bool) -> Command {
        let mut command = Command::new(text(&words[0]));
        let env = self.config["env"].as_object().into_iter().flatten();
        command
            .args(items(words).iter().skip(1).map(text))
            .env_clear()
            .envs(env.map(|(name, value)| (name, text(value))))
            .current_dir(text(&self.config["cwd"]))
            // runc also opens /dev/null for both reading and writing.
            .stdin(File::options().read(true).write(true).open("/dev/null").expect("/dev/null opens"));
        let signals = |key: &str| -> SigSet {
            let numbers = items(&self.config[key]).iter().filter(|_| is_main);
            numbers.filter_map(|n| Signal::try_from(n.as_i64()? as i32).ok()).collect()
        };
        let (blocked, ignored) = (signals("blocked"), signals("ignored"));
        let (mounts_proc, with_sudo) = (is_main && self.has_own_pids(), self.is("with_sudo"));
        let switches_user = self.is("switch_user") && !self.is("as_root");
        let (mounts, cwd) = (self.mounts.clone(), text(&self.config["cwd"]).to_owned());
        let (members, oom_score_adj) = (self.members.clone(), self.config["oom_score_adj"].as_i64());
        let prepare = move || {
            setsid()?;
            if let Some(mut members) = members.as_deref() {
                members.write_all(b"0")?;
                // A runtime gives a container a cgroup namespace only under v2.
                if cgroup::is_v2() {
                    unshare(CloneFlags::CLONE_NEWCGROUP)?;
                }
            }
            if let Some(mounts) = &mounts {
                setns(mounts, CloneFlags::CLONE_NEWNS)?;
                std::env::set_current_dir(&cwd)?;
            }
            if mounts_proc {
                // A /proc shows the PID namespace of the process that mounts it.
                let flags = MsFlags::MS_NOSUID | MsFlags::MS_NODEV | MsFlags::MS_NOEXEC;
                mount(Some("proc"), "/proc", Some("proc"), flags, NONE)?;
            }
            if let Some(value) = oom_score_adj {
                fs::write("/proc/self/oom_score_adj", value.to_string())?;
            }
            if with_sudo {
                accounts::keep_only_dockers_capabilities()?;
            } else {
                prctl::set_no_new_privs()?;
            }
            if switches_user {
                setgroups(&[])?;
                setgid(Gid::from_raw(USER))?;
                setuid(Uid::from_raw(USER))?;
            }
            // A change of user clears the parent-death signal, so the signal is set afterwards.
            prctl::set_pdeathsig(Signal::SIGKILL)?;
            set_dispositions(&ignored);
            Ok(blocked.thread_set_mask()?)
        };
        // SAFETY: the shim has one thread, so its forked child can find no lock held.
        unsafe { command.pre_exec(prepare) };
        command
    }
}

pub(super) fn bind(source: &str, target: &str) -> io::Result<()> {
    // Only /tmp and /run are private to the container. A directory made anywhere else would be on the machine itself.
    if ["/tmp", "/run"].iter().any(|private| Path::new(target).starts_with(private)) {
        fs::create_dir_all(target)?;
    }
    Ok(mount(Some(source), target, NONE, MsFlags::MS_BIND | MsFlags::MS_REC, NONE)?)
}

fn bind_read_only(source: &str, target: &str) -> io::Result<()> {
    bind(source, target)?;
    Ok(mount(NONE, target, NONE, MsFlags::MS_REMOUNT | MsFlags::MS_BIND | MsFlags::MS_RDONLY, NONE)?)
}

/// Ignores the given signals, and resets all others to their default action. This makes the system call directly,
/// because glibc refuses to change signals 32 and 33, which its posix_spawn leaves ignored.
fn set_dispositions(ignored: &SigSet) {
    for number in 1..=64 {
        let ignore = Signal::try_from(number).is_ok_and(|signal| ignored.contains(signal));
        let action = [if ignore { libc::SIG_IGN } else { libc::SIG_DFL }, 0, 0, 0];
        let (no_old_action, mask_size) = (std::ptr::null_mut::<usize>(), 8usize);
        // SAFETY: on x86_64 and aarch64 the kernel's sigaction is four words, the handler first;
        // it is only read, and installs no code.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, number, action.as_ptr(), no_old_action, mask_size) };
    }
}
