//! The container that we run in, as far as `/proc` shows it.

use std::fs::{self, File};
use std::io::{self, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::Path;

use nix::sys::stat::fstat;

use super::{Process, ProcessTable, proc_is_ours, write_without_waiting};

/// The kernel gives its first PID namespace a fixed inode, `PROC_PID_INIT_INO`.
const MACHINES_OWN_PIDS: &str = "pid:[4026531836]";
/// As PID 1 of a system container or of WSL, these signal each of a service's processes themselves.
const SYSTEM_INITS: [&str; 2] = ["systemd", "init"];
/// PID 1 of a pod with `shareProcessNamespace`.
const SANDBOX: &str = "pause";

/// The process that the runtime sends its stop signal to. None on a plain machine, and with the machine's PIDs.
pub fn main_process() -> Option<Process> {
    let first = Process::find(1).filter(|_| proc_is_ours())?;
    if fs::read_link("/proc/self/ns/pid").ok()? == Path::new(MACHINES_OWN_PIDS)
        || SYSTEM_INITS.iter().any(|name| first.is_named(name))
    {
        return None;
    }
    // The runtime is outside the namespace, so what it starts has no parent here. Hooks and `exec` come later.
    let is_main = |process: &Process| process.parent().is_none() && holds(*process);
    Some(first).filter(is_main).or_else(|| ProcessTable::read().all().filter(is_main).min_by_key(Process::birth))
}

/// Containers that share their PIDs still have mounts of their own, and no two mounts have the same id.
/// Unlike `ns/mnt`, `mountinfo` can be read for another user's process.
pub fn holds(process: Process) -> bool {
    let first_mount = |pid: &str| {
        let mut start = [0; 12];
        File::open(format!("/proc/{pid}/mountinfo")).ok()?.read_exact(&mut start).ok()?;
        String::from_utf8_lossy(&start).split(' ').next()?.parse::<u32>().ok()
    };
    !process.is_named(SANDBOX)
        && first_mount(&process.pid().to_string()).is_some_and(|id| first_mount("self") == Some(id))
}

/// For a hook, whose own output the kubelet discards. Does nothing if our stderr is that log already.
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
