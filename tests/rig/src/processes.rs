//! The process table, from /proc.

use std::fs;
use std::path::Path;

use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

/// A process as /proc showed it. Its pids are those of the reader's PID namespace, not those that the container sees.
#[derive(Clone, Debug)]
pub struct Process {
    pub pid: i32,
    pub parent: i32,
    /// `comm`: the first 15 bytes of the program's name.
    pub name: String,
    /// The state letter, as in `ps`: `T` is stopped and `Z` is a zombie.
    pub state: char,
}

impl Process {
    /// Sends the signal, or does nothing if the process has ended.
    pub fn signal(&self, signal: Signal) {
        let _ = kill(Pid::from_raw(self.pid), signal);
    }

    pub fn arguments(&self) -> Vec<String> {
        self.strings("cmdline")
    }

    /// Returns the `NAME=value` entries of the environment, or none if the caller may not read it.
    pub fn environment(&self) -> Vec<String> {
        self.strings("environ")
    }

    /// Returns a field of `/proc/PID/status`, such as `VmHWM`, in bytes.
    pub fn memory_figure(pid: i32, name: &str) -> u64 {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).expect("the process is there");
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix(name)?.split_whitespace().nth(1)?.parse().ok());
        kibibytes.map(|figure: u64| figure * 1024).expect("the kernel gives that figure")
    }

    fn strings(&self, file: &str) -> Vec<String> {
        let bytes = fs::read(format!("/proc/{}/{file}", self.pid)).unwrap_or_default();
        let text = String::from_utf8_lossy(&bytes);
        text.split_terminator('\0').map(String::from).collect()
    }

    fn read(pid: i32) -> Option<Self> {
        let stat = fs::read(format!("/proc/{pid}/stat")).ok()?;
        let stat = String::from_utf8_lossy(&stat);
        // The name may itself hold spaces and parentheses.
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut fields = rest.split_whitespace();
        Some(Self {
            pid,
            name: name.into(),
            state: fields.next()?.chars().next()?,
            parent: fields.next()?.parse().ok()?,
        })
    }
}

pub fn all() -> Vec<Process> {
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries.filter_map(|entry| Process::read(entry.file_name().to_str()?.parse().ok()?)).collect()
}

/// Lists the descendants of a process, with parents before their children. A process that is forked or orphaned during
/// the walk may be missed.
pub fn descendants(ancestor: i32) -> Vec<Process> {
    assert!(Path::new("/proc/thread-self/children").exists(), "the rig needs a kernel with CONFIG_PROC_CHILDREN");
    let mut found = Vec::new();
    let mut parents = vec![ancestor];
    while let Some(parent) = parents.pop() {
        // The kernel lists each child under the thread that started it.
        let threads = fs::read_dir(format!("/proc/{parent}/task")).into_iter().flatten().flatten();
        let lists: String = threads.flat_map(|thread| fs::read_to_string(thread.path().join("children"))).collect();
        for child in lists.split_whitespace().filter_map(|pid| Process::read(pid.parse().ok()?)) {
            parents.push(child.pid);
            found.push(child);
        }
    }
    found
}
