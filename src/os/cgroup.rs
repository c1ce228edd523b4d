//! The memory cgroup that this process is in, under either version of cgroups.

use std::fs;
use std::path::{Path, PathBuf};

const ROOT: &str = "/sys/fs/cgroup";
/// A limit at or above this means that there is none. cgroup v1 writes "no limit" as nearly 2^63.
const NO_LIMIT: u64 = 1 << 60;

/// The file of cgroup v2 that is 1 if the OOM killer kills all of a cgroup's processes whenever it kills one.
pub const OOM_GROUP: &str = "memory.oom.group";

/// The names of a cgroup's files.
#[derive(Clone)]
struct Files {
    events: &'static str,
    limit: &'static str,
    peak: &'static str,
}

const V1: Files =
    Files { events: "memory.oom_control", limit: "memory.limit_in_bytes", peak: "memory.max_usage_in_bytes" };
const V2: Files = Files { events: "memory.events", limit: "memory.max", peak: "memory.peak" };

#[derive(Clone)]
pub struct MemoryCgroup {
    dir: PathBuf,
    files: Files,
}

impl MemoryCgroup {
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
        let (dir, files) = candidates.into_iter().find(|(dir, files)| dir.join(files.events).is_file())?;
        Some(Self { dir, files })
    }

    /// How many of the cgroup's processes the kernel has killed for lack of memory, whoever's limit was reached.
    pub fn kills(&self) -> u64 {
        let events = self.read(self.files.events);
        events.lines().find_map(|line| line.strip_prefix("oom_kill ")?.parse().ok()).unwrap_or(0)
    }

    pub fn limit(&self) -> Option<u64> {
        self.bytes(self.files.limit)
    }

    pub fn peak(&self) -> Option<u64> {
        self.bytes(self.files.peak)
    }

    pub fn kills_as_group(&self) -> bool {
        self.read(OOM_GROUP).trim() == "1"
    }

    fn bytes(&self, file: &str) -> Option<u64> {
        self.read(file).trim().parse().ok().filter(|&bytes| bytes < NO_LIMIT)
    }

    /// Returns the text of one of the cgroup's files, or nothing if it cannot be read.
    pub fn read(&self, file: &str) -> String {
        fs::read_to_string(self.dir.join(file)).unwrap_or_default()
    }
}
