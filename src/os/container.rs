//! Detects from `/proc` whether we run in a container, finds the container's main process, and writes to its log.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::sys::stat::fstat;

use super::process::{Process, proc_is_ours};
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

/// Writes a line to the container's log, through the main process's stderr. This is for hooks, whose own output the
/// kubelet discards. Does nothing if our stderr already is that log.
pub fn write_to_log(line: &str) {
    let Some(main) = main_process() else { return };
    let flags = libc::O_NONBLOCK | libc::O_NOCTTY;
    let Ok(log) = File::options().append(true).custom_flags(flags).open(format!("/proc/{}/fd/2", main.pid())) else {
        return;
    };
    let own = fstat(io::stderr()).ok().map(|own| (own.st_dev, own.st_ino));
    if log.metadata().ok().map(|log| (log.dev(), log.ino())) != own {
        write_without_waiting(log.as_fd(), format!("{line}\n").as_bytes());
    }
}
