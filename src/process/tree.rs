//! Processes that are not our children, as `/proc` shows them.

use std::ffi::c_int;
use std::fs;
use std::os::fd::{FromRawFd, OwnedFd};
use std::time::Duration;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tokio::io::unix::AsyncFd;

/// For kernels before 5.3 and sandboxes, which have no pidfd.
const EXIT_POLL: Duration = Duration::from_millis(50);
/// The unit of the start time in `/proc/PID/stat`, on every architecture that the runner has.
const TICK: Duration = Duration::from_millis(10);

/// One process. The start time tells it from a later one with the same pid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Process {
    pid: i32,
    started: u64,
}

#[derive(Debug, PartialEq, Eq)]
struct Stat {
    name: Vec<u8>,
    state: u8,
    parent: i32,
    started: u64,
}

impl Stat {
    fn read(path: impl AsRef<std::path::Path>) -> Option<Self> {
        Self::parse(&fs::read(path).ok()?)
    }

    /// The name is in parentheses and may itself hold any byte, so the last `)` ends it.
    fn parse(line: &[u8]) -> Option<Self> {
        let (open, close) = (memchr::memchr(b'(', line)?, memchr::memrchr(b')', line)?);
        let mut fields = str::from_utf8(line.get(close + 1..)?).ok()?.split_ascii_whitespace();
        Some(Self {
            name: line.get(open + 1..close)?.to_vec(),
            state: fields.next()?.bytes().next()?,
            parent: fields.next()?.parse().ok()?,
            started: fields.nth(17)?.parse().ok()?,
        })
    }

    fn dead(&self) -> bool {
        matches!(self.state, b'Z' | b'X')
    }
}

impl Process {
    pub fn find(pid: i32) -> Option<Self> {
        Stat::read(format!("/proc/{pid}/stat")).map(|stat| Self { pid, started: stat.started })
    }

    pub fn pid(self) -> i32 {
        self.pid
    }

    /// The time since its fork.
    pub fn age(self) -> Option<Duration> {
        let uptime: f64 = fs::read_to_string("/proc/uptime").ok()?.split(' ').next()?.parse().ok()?;
        Duration::try_from_secs_f64(uptime - self.started as f64 * TICK.as_secs_f64()).ok()
    }

    pub fn alive(self) -> bool {
        Stat::read(format!("/proc/{}/stat", self.pid)).is_some_and(|stat| stat.started == self.started && !stat.dead())
    }

    pub fn signal(self, signal: Signal) {
        if self.alive() {
            let _ = kill(Pid::from_raw(self.pid), signal);
        }
    }

    /// Whether all its threads stand still. SIGSTOP reaches each only when it is next scheduled.
    pub fn frozen(self) -> bool {
        let Ok(threads) = fs::read_dir(format!("/proc/{}/task", self.pid)) else { return true };
        threads
            .flatten()
            .filter_map(|thread| Stat::read(thread.path().join("stat")))
            .all(|stat| stat.dead() || matches!(stat.state, b'T' | b't'))
    }

    /// Whether the signal is in a mask of `/proc/PID/status`: `SigIgn`, `SigCgt` or `SigBlk`.
    pub fn has_in_mask(self, mask: &str, signal: Signal) -> bool {
        let status = fs::read_to_string(format!("/proc/{}/status", self.pid)).unwrap_or_default();
        let bits = status
            .lines()
            .find_map(|line| u64::from_str_radix(line.strip_prefix(mask)?.trim_matches([':', '\t']), 16).ok());
        bits.is_some_and(|bits| bits >> (signal as c_int - 1) & 1 == 1)
    }

    pub fn arguments(self) -> Vec<String> {
        let line = fs::read(format!("/proc/{}/cmdline", self.pid)).unwrap_or_default();
        String::from_utf8_lossy(&line).split_terminator('\0').map(str::to_owned).collect()
    }

    /// From the environment that it was started with.
    pub fn variable(self, name: &str) -> Option<String> {
        let block = fs::read(format!("/proc/{}/environ", self.pid)).ok()?;
        let value =
            block.split(|&byte| byte == 0).find_map(|entry| entry.strip_prefix(name.as_bytes())?.strip_prefix(b"="))?;
        Some(String::from_utf8_lossy(value).into_owned())
    }

    /// None for another user's process, even to root in a container, which lacks CAP_SYS_PTRACE.
    pub fn program(self) -> Option<std::path::PathBuf> {
        fs::read_link(format!("/proc/{}/exe", self.pid)).ok()
    }

    pub async fn exited(self) {
        // Checked after opening, since the pid may have been reused before.
        if let Some(pidfd) = self.pidfd().filter(|_| self.alive()) {
            let _ = pidfd.readable().await;
        }
        while self.alive() {
            tokio::time::sleep(EXIT_POLL).await;
        }
    }

    fn pidfd(self) -> Option<AsyncFd<OwnedFd>> {
        // SAFETY: the call touches no memory, and a descriptor that it returns has no other owner.
        let pidfd = unsafe {
            let fd = libc::syscall(libc::SYS_pidfd_open, self.pid, 0);
            (fd >= 0).then(|| OwnedFd::from_raw_fd(fd as c_int))
        }?;
        super::pollable(pidfd).ok()
    }
}

/// The live processes at one moment.
pub struct ProcessTable(Vec<(Process, Stat)>);

impl ProcessTable {
    pub fn read() -> Self {
        let pids = fs::read_dir("/proc")
            .into_iter()
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().to_str()?.parse().ok());
        let rows = pids.filter_map(|pid: i32| {
            let stat = Stat::read(format!("/proc/{pid}/stat")).filter(|stat| !stat.dead())?;
            Some((Process { pid, started: stat.started }, stat))
        });
        Self(rows.collect())
    }

    pub fn child_named(&self, parent: i32, name: &str) -> Option<Process> {
        self.0
            .iter()
            .find(|(_, stat)| stat.parent == parent && stat.name == name.as_bytes())
            .map(|(process, _)| *process)
    }

    /// Oldest first.
    pub fn children(&self, parent: Process) -> Vec<Process> {
        let mut children: Vec<_> =
            self.0.iter().filter(|(_, stat)| stat.parent == parent.pid).map(|(process, _)| *process).collect();
        children.sort_by_key(|child| child.started);
        children
    }

    /// Those of that name below `root`, outermost first.
    pub fn descendants_named(&self, root: Process, name: &str) -> Vec<Process> {
        let named = |process: &Process| self.stat(process.pid).is_some_and(|(_, stat)| stat.name == name.as_bytes());
        self.families(&[root]).into_iter().filter(named).collect()
    }

    /// From the outermost below us down to the parent of `process`.
    pub fn ancestors(&self, process: Process) -> Vec<Process> {
        let parent = |child: &Process| {
            Some(self.stat(self.stat(child.pid)?.1.parent)?.0)
                .filter(|parent| parent.pid != std::process::id().cast_signed())
        };
        let mut line: Vec<_> = std::iter::successors(parent(&process), parent).take(self.0.len()).collect();
        line.reverse();
        line
    }

    fn stat(&self, pid: i32) -> Option<&(Process, Stat)> {
        self.0.iter().find(|(process, _)| process.pid == pid)
    }

    /// The roots that still live and all below them, each parent before its children.
    pub fn families(&self, roots: &[Process]) -> Vec<Process> {
        let mut found: Vec<Process> =
            self.0.iter().map(|(process, _)| *process).filter(|process| roots.contains(process)).collect();
        let mut next = 0;
        while let Some(parent) = found.get(next).map(|process| process.pid) {
            found.extend(
                self.0
                    .iter()
                    .filter(|(process, stat)| stat.parent == parent && !roots.contains(process))
                    .map(|(process, _)| *process),
            );
            next += 1;
        }
        found
    }
}

/// False if `/proc` is missing, or shows another PID namespace than ours.
pub fn proc_is_ours() -> bool {
    fs::read_link("/proc/self").is_ok_and(|link| link.to_str() == Some(&std::process::id().to_string()))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::seeded(256))]

        #[test]
        fn a_process_cannot_confuse_us_with_its_name(name in prop_oneof![Just(b") Z 1 (".to_vec()), any::<Vec<u8>>()]) {
            let line = [b"42 (", &name[..], b") S 7 42 42 0 -1 4194560 1 0 0 0 0 0 0 0 20 0 1 0 9001 5 6\n"].concat();
            prop_assert_eq!(Stat::parse(&line), Some(Stat { name, state: b'S', parent: 7, started: 9001 }));
        }
    }
}
