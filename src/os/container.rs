//! Detects from `/proc` whether we run in a container, finds the container's processes, and writes to its log.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::sys::ptrace;
use nix::sys::signal::{Signal, kill};
use nix::sys::stat::fstat;
use nix::unistd::{Pid, getppid};

use super::process::{Process, ProcessTable, proc_is_ours};
use super::stdout_pump::write_without_waiting;

/// The link to the host's PID namespace. The kernel gives its first PID namespace a fixed inode, `PROC_PID_INIT_INO`.
const MACHINES_OWN_PIDS: &str = "pid:[4026531836]";
/// The names of PID 1 in a system container or in WSL. These inits signal each of a service's processes directly.
const SYSTEM_INITS: [&str; 2] = ["systemd", "init"];
/// The name of PID 1 in a pod with `shareProcessNamespace`.
const SANDBOX: &str = "pause";

/// Whether we run in an application container. False on a plain machine, and in a container that shares the host's PID
/// namespace or runs a system init.
pub fn in_container() -> bool {
    proc_is_ours()
        && fs::read_link("/proc/self/ns/pid").is_ok_and(|namespace| namespace != Path::new(MACHINES_OWN_PIDS))
        && Process::find(1).is_some_and(|first| !SYSTEM_INITS.iter().any(|name| first.is_named(name)))
}

/// Returns PID 1 if that is the process to which the container runtime sends its stop signal, and None otherwise.
pub fn main_process() -> Option<Process> {
    Process::find(1).filter(|first| in_container() && !first.is_named(SANDBOX))
}

/// The container that a hook runs in. With `shareProcessNamespace` or `hostPID`, `/proc` shows other containers'
/// processes too.
pub struct Container {
    marks: Marks,
    main: Process,
}

/// What the processes of one container have in common. Unlike the links in `/proc/PID/ns`, both can be read for a
/// process of another user.
#[derive(PartialEq, Eq)]
struct Marks {
    /// The id of the process's first mount. No two mount namespaces share a mount.
    mount: String,
    cgroups: Vec<u8>,
}

impl Marks {
    fn of(pid: i32) -> Option<Self> {
        let mut mount = Vec::new();
        BufReader::new(File::open(format!("/proc/{pid}/mountinfo")).ok()?).read_until(b' ', &mut mount).ok()?;
        let mount = String::from_utf8(mount).ok().filter(|id| !id.is_empty())?;
        Some(Self { mount, cgroups: fs::read(format!("/proc/{pid}/cgroup")).unwrap_or_default() })
    }

    fn bearers(&self, table: &ProcessTable) -> Vec<Process> {
        table.all().filter(|process| Self::of(process.pid()).as_ref() == Some(self)).collect()
    }
}

impl Container {
    /// Returns our container, if this process was started in it from outside and beside its main process, as a runtime
    /// starts a hook. Returns None for a command that a shell has started, and so on any plain machine.
    pub fn entered() -> Option<Self> {
        let own = Process::own().filter(|_| proc_is_ours())?;
        let marks = Marks::of(own.pid())?;
        // A parent in another PID namespace has the pid 0.
        let parent = getppid().as_raw();
        if parent != 0 && Marks::of(parent)?.mount == marks.mount {
            return None;
        }
        let main = marks.bearers(&ProcessTable::read()).into_iter().min_by_key(Process::start_order)?;
        (main != own).then_some(Self { marks, main })
    }

    pub fn main(&self) -> Process {
        self.main
    }

    /// Kills the container's processes and their descendants, except for the main process and this one.
    pub fn kill_all_but_main(&self) {
        let (table, spared) = (ProcessTable::read(), [Some(self.main), Process::own()]);
        let all = table.families(&self.marks.bearers(&table));
        all.into_iter().filter(|&process| !spared.contains(&Some(process))).for_each(|it| it.signal(Signal::SIGKILL));
    }

    /// Has the main process killed, at the latest when this process exits.
    pub fn kill_main(&self) -> nix::Result<()> {
        match Pid::from_raw(self.main.pid()) {
            _ if !self.main.alive() => Ok(()),
            // PID 1 gets no SIGKILL from its own namespace, but does get the one that the kernel sends at its tracer's
            // exit. Yama's `ptrace_scope`, or a main process of another user, forbids the tracing.
            pid if pid.as_raw() == 1 => ptrace::seize(pid, ptrace::Options::PTRACE_O_EXITKILL),
            pid => kill(pid, Signal::SIGKILL),
        }
    }
}

/// Writes a line to the container's log, through the main process's stderr. This is for hooks, whose own output the
/// kubelet discards. Does nothing if our stderr already is that log.
pub fn write_to_log(line: &str) {
    main_process()
        .or_else(|| Some(Container::entered()?.main))
        .into_iter()
        .for_each(|main| write_to_log_of(main, line));
}

pub fn write_to_log_of(main: Process, line: &str) {
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let Ok(log) = File::options().append(true).custom_flags(flags).open(format!("/proc/{}/fd/2", main.pid())) else {
        return;
    };
    let own = fstat(io::stderr()).ok().map(|own| (own.st_dev, own.st_ino));
    if log.metadata().ok().map(|log| (log.dev(), log.ino())) != own {
        write_without_waiting(log.as_fd(), format!("{line}\n").as_bytes());
    }
}
