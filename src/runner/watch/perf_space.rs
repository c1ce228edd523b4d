//! Frees what has been read of the perf files. They grow with every job, and the state dir may hold only 1 MB.
//!
//! Truncating could lose a line that the Listener writes at that moment. A hole leaves every offset as it is.

use std::fs::{self, File};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use nix::fcntl::{FallocateFlags, fallocate};

use crate::runner::logs::texts::name;

/// Freeing wakes the watcher of the directory, so it must not happen at every look.
const STEP: u64 = 16 * 1024;

pub struct PerfSpace {
    /// Each file, and how much of it is free.
    files: [(PathBuf, u64); 2],
}

impl PerfSpace {
    pub fn of(dir: &Path) -> Self {
        Self { files: [name::LISTENER_PERF, name::WORKER_PERF].map(|name| (dir.join(name), 0)) }
    }

    /// Taken before the files are read.
    pub fn lengths(&self) -> [u64; 2] {
        self.files.each_ref().map(|(path, _)| fs::metadata(path).map_or(0, |metadata| metadata.len()))
    }

    /// What can be freed now that the files have been read up to `lengths`.
    pub fn release(&mut self, lengths: [u64; 2]) -> Vec<Hole> {
        let holes = self.files.iter_mut().zip(lengths).filter_map(|((path, freed), length)| {
            let end = length - length % STEP;
            (std::mem::replace(freed, end) < end).then(|| Hole { path: path.clone(), end })
        });
        holes.collect()
    }
}

pub struct Hole {
    path: PathBuf,
    end: u64,
}

impl Hole {
    pub fn punch(self) {
        punch(&self.path, self.end)
            .unwrap_or_else(|error| tracing::debug!("cannot trim {}: {error}", self.path.display()));
    }
}

/// The directory is open to jobs, and we may be root: a link must not lead us to another file.
fn punch(path: &Path, end: u64) -> std::io::Result<()> {
    let file = File::options().write(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_file() && metadata.nlink() == 1 {
        let hole = FallocateFlags::FALLOC_FL_PUNCH_HOLE | FallocateFlags::FALLOC_FL_KEEP_SIZE;
        fallocate(&file, hole, 0, end.try_into().unwrap_or(libc::off_t::MAX))?;
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_what_was_there_before_the_read_goes_and_no_link_is_followed() {
        let dir = tempfile::tempdir().unwrap();
        let [perf, link, other] = ["Runner.perf", "Worker.perf", "other"].map(|name| dir.path().join(name));
        let text = |steps: usize| vec![b'x'; steps * STEP as usize];
        fs::write(&perf, text(1)).unwrap();
        fs::write(&other, text(1)).unwrap();
        std::os::unix::fs::symlink(&other, link).unwrap();
        let mut space = PerfSpace::of(dir.path());
        let lengths = space.lengths();
        fs::write(&perf, text(3)).unwrap();
        space.release(lengths).into_iter().for_each(Hole::punch);
        assert!(fs::read(perf).unwrap() == [vec![0; STEP as usize], text(2)].concat());
        assert!(fs::read(other).unwrap() == text(1));
    }
}
