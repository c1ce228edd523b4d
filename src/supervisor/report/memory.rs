//! Reads the container's cgroup to learn whether memory ran out. The kernel gives no other sign of that: the process
//! that it picks just dies of SIGKILL.

use serde::Serialize;

use crate::os::cgroup::MemoryCgroup;

pub struct Memory {
    cgroup: MemoryCgroup,
    kills_at_start: u64,
}

#[derive(Serialize)]
pub struct MemoryUse {
    oom_kills: u64,
    limit_bytes: Option<u64>,
    peak_bytes: Option<u64>,
}

impl Memory {
    pub fn find() -> Option<Self> {
        MemoryCgroup::find().map(|cgroup| Self { kills_at_start: cgroup.kills(), cgroup })
    }

    /// How many processes the kernel has killed for lack of memory since `find` was called.
    pub fn kills(&self) -> u64 {
        self.cgroup.kills().saturating_sub(self.kills_at_start)
    }

    pub fn describe(&self, kills: u64) -> String {
        let [limit, peak] = [self.cgroup.limit(), self.cgroup.peak()]
            .map(|bytes| bytes.map_or("unknown".into(), |bytes| format!("{} MiB", bytes >> 20)));
        format!(
            "memory ran out: the kernel killed {kills} process{} (limit {limit}, peak {peak})",
            if kills == 1 { "" } else { "es" }
        )
    }

    pub fn usage(&self) -> MemoryUse {
        MemoryUse { oom_kills: self.kills(), limit_bytes: self.cgroup.limit(), peak_bytes: self.cgroup.peak() }
    }
}
