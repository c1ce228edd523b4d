//! Every live process at one moment. Reading it takes about 15 ms for each thousand, so no look does.

use std::fs;

use super::process::Process;

/// Each with its parent's pid, and sorted by that.
pub struct ProcessTable(Vec<(Process, i32)>);

impl ProcessTable {
    pub fn read() -> Self {
        let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
        let mut rows =
            Vec::from_iter(entries.filter_map(|entry| Process::find_alive(entry.file_name().to_str()?.parse().ok()?)));
        rows.sort_by_key(|&(_, parent)| parent);
        Self(rows)
    }

    pub fn all(&self) -> impl Iterator<Item = Process> {
        self.0.iter().map(|&(process, _)| process)
    }

    pub(super) fn children(&self, parent: Process) -> impl Iterator<Item = Process> {
        let from_first = self.0.iter().skip(self.0.partition_point(|&(_, each)| each < parent.pid()));
        from_first.take_while(move |&&(_, each)| each == parent.pid()).map(|&(child, _)| child)
    }

    /// The roots that still live, and then all below them.
    pub fn families(&self, roots: &[Process]) -> Vec<Process> {
        let mut sorted = roots.to_vec();
        sorted.sort();
        let is_root = |process: &Process| sorted.binary_search(process).is_ok();
        let mut found = Vec::from_iter(self.all().filter(is_root));
        let mut next = 0;
        while let Some(&parent) = found.get(next) {
            found.extend(self.children(parent).filter(|child| !is_root(child)));
            next += 1;
        }
        found
    }
}
