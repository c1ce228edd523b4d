//! What the kernel's scheduler shows of a process.

use std::fs;

use super::process::Process;
use super::stat::Stat;

impl Process {
    /// Whether a thread of it runs or waits to run. A process that is starved or throttled uses no CPU time meanwhile.
    pub fn wants_a_core(self) -> bool {
        self.threads().any(|thread| thread.state == b'R')
    }

    /// Whether all its threads stand still. SIGSTOP reaches each only when it is next scheduled.
    pub fn frozen(self) -> bool {
        self.threads().all(|thread| thread.dead() || matches!(thread.state, b'T' | b't'))
    }

    /// Whether its exit status is settled. One with much memory is alive for a while after that.
    pub fn has_begun_to_exit(self) -> bool {
        self.stat().is_none_or(|stat| stat.exiting())
    }

    fn threads(self) -> impl Iterator<Item = Stat> {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).into_iter().flatten().flatten();
        threads.filter_map(|thread| Stat::read(thread.path().join("stat")))
    }
}
