//! Reads the container's cgroup to learn whether memory ran out. The kernel gives no other sign of that: the process
//! that it picks just dies of SIGKILL.

use std::fs;
use std::path::{Path, PathBuf};

use serde::Serialize;

const ROOT: &str = "/sys/fs/cgroup";
/// A limit at or above this means that there is none. cgroup v1 writes "no limit" as nearly 2^63.
const NO_LIMIT: u64 = 1 << 60;

/// The names of the cgroup files that hold the OOM kill count, the limit and the peak, in that order.
type Files = [&'static str; 3];
const V1: Files = ["memory.oom_control", "memory.limit_in_bytes", "memory.max_usage_in_bytes"];
const V2: Files = ["memory.events", "memory.max", "memory.peak"];

pub struct Memory {
    dir: PathBuf,
    files: Files,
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
        let groups = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        let own = |controller: &str| {
            groups
                .lines()
                .filter_map(|line| line.split_once(':')?.1.split_once(':'))
                .find(|(names, _)| names.split(',').any(|name| name == controller))
                .map_or("", |(_, path)| path.trim_start_matches('/'))
        };
        let (v1, v2) = (Path::new(ROOT).join("memory"), Path::new(ROOT));
        // A container usually has its own cgroup mounted at the root, whatever path `/proc/self/cgroup` gives.
        let candidates = [(v1.join(own("memory")), V1), (v1, V1), (v2.join(own("")), V2), (v2.to_owned(), V2)];
        let (dir, files) = candidates.into_iter().find(|(dir, files)| dir.join(files[0]).is_file())?;
        let memory = Self { dir, files, kills_at_start: 0 };
        Some(Self { kills_at_start: memory.kills(), ..memory })
    }

    /// How many processes the kernel has killed for lack of memory since `find` was called.
    pub fn kills(&self) -> u64 {
        let count = self.read(0).lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse::<u64>().ok());
        count.unwrap_or(0).saturating_sub(self.kills_at_start)
    }

    pub fn describe(&self, kills: u64) -> String {
        let [limit, peak] =
            [1, 2].map(|file| self.bytes(file).map_or("unknown".into(), |bytes| format!("{} MiB", bytes >> 20)));
        format!(
            "memory ran out: the kernel killed {kills} process{} (limit {limit}, peak {peak})",
            if kills == 1 { "" } else { "es" }
        )
    }

    pub fn usage(&self) -> MemoryUse {
        MemoryUse { oom_kills: self.kills(), limit_bytes: self.bytes(1), peak_bytes: self.bytes(2) }
    }

    fn bytes(&self, file: usize) -> Option<u64> {
        self.read(file).trim().parse().ok().filter(|&bytes| bytes < NO_LIMIT)
    }

    fn read(&self, file: usize) -> String {
        fs::read_to_string(self.dir.join(self.files[file])).unwrap_or_default()
    }
}
