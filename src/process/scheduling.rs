//! What the kernel's scheduler shows of a process.

use std::fs;

use super::Process;

impl Process {
    /// Whether a thread of it runs or waits to run. A process that is starved or throttled uses no CPU time meanwhile.
    pub fn wants_a_core(self) -> bool {
        let threads = fs::read_dir(format!("/proc/{}/task", self.pid())).into_iter().flatten().flatten();
        let mut statuses = threads.filter_map(|thread| fs::read(thread.path().join("status")).ok());
        // The kernel escapes a line break in the thread's name, which comes first.
        statuses.any(|status| memchr::memmem::find(&status, b"\nState:\tR").is_some())
    }
}
