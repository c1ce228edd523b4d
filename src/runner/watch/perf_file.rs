//! Reads the perf file, restores it after a job has deleted it, and frees the disk space of lines that have been read.
//!
//! The file is in the directory that `RUNNER_PERFLOG` names. The Listener creates that directory only at start-up, but
//! reopens the file for each line, so it resumes writing once the directory and the file have been restored.

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use nix::fcntl::{FallocateFlags, fallocate};

use crate::os::files::{self, REPAIR_DELAY};
use crate::os::{UNWATCHED_FILES_POLL, User};
use crate::runner::logs::Log;
use crate::runner::logs::texts::{name, perf};

/// The directory is writable by all, like `/tmp`: a script that starts as root often runs the Listener as another user.
const DIR_MODE: u32 = 0o1777;
/// The file is created in advance, writable by all. Otherwise a `config.sh` that runs as root would create the file,
/// and a Listener of another user could not write to it.
const FILE_MODE: u32 = 0o666;
/// Disk space is freed in multiples of this size. Freeing triggers the inotify watch on the directory, so it must not
/// happen at every poll.
const TRIM_STEP: u64 = 16 * 1024;

#[derive(Clone, Debug)]
pub struct PerfLocation {
    pub path: PathBuf,
    /// True if the supervisor chose the directory. In a directory that the user has named, the supervisor only creates
    /// what is missing.
    pub is_ours: bool,
}

/// The kinds of line in the perf file that the supervisor uses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PerfLine {
    ProcessStarted,
    SessionCreated,
    JobMessage,
    SentToWorker,
}

impl PerfLine {
    pub fn parse(line: &str) -> Option<Self> {
        match line.split(':').next()? {
            perf::PROCESS_STARTED => Some(Self::ProcessStarted),
            perf::SESSION => Some(Self::SessionCreated),
            perf::JOB_OFFER | perf::WHOLE_JOB => Some(Self::JobMessage),
            counter => counter.starts_with(perf::SENT_TO_WORKER).then_some(Self::SentToWorker),
        }
    }
}

/// Follows the Listener's perf file, and keeps that file and its directory in place.
pub struct PerfDir {
    pub location: PerfLocation,
    /// The error from creating the perf file. None while the file exists.
    pub problem: Option<io::Error>,
    file: PathBuf,
    log: Option<Log>,
    /// The file's inode, the file's mode and the directory's mode, as the last repair left them.
    repaired: Option<(u64, u32, u32)>,
    damaged_since: Option<Instant>,
}

impl PerfDir {
    /// Creates the directory and the file if necessary. Lines that the file already has are from an earlier launch, and
    /// are skipped.
    pub fn prepare(location: PerfLocation) -> Self {
        let file = location.path.join(name::LISTENER_PERF);
        let mut dir = Self { location, problem: None, file, log: None, repaired: None, damaged_since: None };
        dir.repair();
        dir.log = Log::open(&dir.file).ok().map(Log::skip_existing);
        dir
    }

    pub fn read_new(&mut self) -> Vec<PerfLine> {
        let mut lines = Vec::new();
        let next = if self.is_held() { None } else { Log::open(&self.file).ok() };
        self.log.iter_mut().for_each(|log| log.read_new(|line| lines.extend(PerfLine::parse(line))));
        if let Some(next) = next {
            self.log.insert(next).read_new(|line| lines.extend(PerfLine::parse(line)));
        }
        lines
    }

    /// If `may_repair`, restores the file and its directory once they have been missing or changed for `REPAIR_DELAY`.
    /// Returns the time until the next call is needed, if a repair is still due.
    pub fn maintain(&mut self, may_repair: bool) -> Option<Duration> {
        let damaged = self.repaired.is_none() || self.fingerprint() != self.repaired;
        self.damaged_since = damaged.then(|| self.damaged_since.unwrap_or_else(Instant::now));
        let wait = REPAIR_DELAY.saturating_sub(self.damaged_since.filter(|_| may_repair)?.elapsed());
        if !wait.is_zero() {
            return Some(wait);
        }
        self.repair();
        self.damaged_since.map(|_| UNWATCHED_FILES_POLL)
    }

    fn is_held(&self) -> bool {
        self.log.as_ref().is_some_and(|log| log.is_at(&self.file))
    }

    fn fingerprint(&self) -> Option<(u64, u32, u32)> {
        let file = fs::metadata(&self.file).ok().filter(fs::Metadata::is_file)?;
        Some((file.ino(), file.mode(), fs::metadata(&self.location.path).ok()?.mode()))
    }

    /// Creates the directory and the file as the user who owns the nearest existing parent directory. A `_diag` that
    /// root had created would not be writable by the runner's user.
    fn repair(&mut self) {
        let owner = self.location.path.ancestors().skip(1).find_map(|above| fs::metadata(above).ok());
        let make = || make(&self.location, &self.file);
        let result = owner.map_or_else(make, |owner| User::owning(&owner).with_fs_identity(make));
        self.repaired = self.fingerprint();
        self.problem = result.err().filter(|_| self.repaired.is_none());
        self.damaged_since = self.damaged_since.filter(|_| self.repaired.is_none());
    }
}

fn make(location: &PerfLocation, file: &Path) -> io::Result<()> {
    files::make_dir(&location.path, DIR_MODE)?;
    match File::options().write(true).create_new(true).open(file) {
        Ok(new) => new.set_permissions(Permissions::from_mode(FILE_MODE))?,
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists && file.is_file() => {}
        Err(error) => return Err(error),
    }
    if location.is_ours {
        open_to_all(&location.path, DIR_MODE)?;
        open_to_all(file, FILE_MODE)?;
    }
    Ok(())
}

/// Sets the mode of `path`, unless it is a symbolic or hard link. Jobs can write to the directory and we may be root,
/// so a link must not redirect the change to another file.
fn open_to_all(path: &Path, mode: u32) -> io::Result<()> {
    let file = File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(path)?;
    let metadata = file.metadata()?;
    if metadata.is_dir() || metadata.nlink() == 1 { file.set_permissions(Permissions::from_mode(mode)) } else { Ok(()) }
}

/// Tracks how much of the Listener's and the Worker's perf files can be deallocated.
pub struct PerfSpace {
    /// Each file's path, and how many bytes at its start have been freed.
    files: [(PathBuf, u64); 2],
}

impl PerfSpace {
    pub fn of(dir: &Path) -> Self {
        Self { files: [name::LISTENER_PERF, name::WORKER_PERF].map(|name| (dir.join(name), 0)) }
    }

    /// Returns the files' current lengths. Call this before reading the files, and pass the result to `release`
    /// afterwards.
    pub fn lengths(&self) -> [u64; 2] {
        self.files.each_ref().map(|(path, _)| fs::metadata(path).map_or(0, |metadata| metadata.len()))
    }

    /// Returns the ranges that can be freed now that the files have been read up to `lengths`.
    pub fn release(&mut self, lengths: [u64; 2]) -> Vec<Hole> {
        let holes = self.files.iter_mut().zip(lengths).filter_map(|((path, freed), length)| {
            let end = length - length % TRIM_STEP;
            (std::mem::replace(freed, end) < end).then(|| Hole { path: path.clone(), end })
        });
        holes.collect()
    }
}

/// The first `end` bytes of a perf file, which are to be deallocated without changing the file's length.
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

/// Deallocates the first `end` bytes of `path`, unless it is a symbolic or hard link. Jobs can write to the directory
/// and we may be root, so a link must not redirect the change to another file.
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
        let text = |steps: usize| vec![b'x'; steps * TRIM_STEP as usize];
        fs::write(&perf, text(1)).unwrap();
        fs::write(&other, text(1)).unwrap();
        std::os::unix::fs::symlink(&other, link).unwrap();
        let mut space = PerfSpace::of(dir.path());
        let lengths = space.lengths();
        fs::write(&perf, text(3)).unwrap();
        space.release(lengths).into_iter().for_each(Hole::punch);
        assert!(fs::read(perf).unwrap() == [vec![0; TRIM_STEP as usize], text(2)].concat());
        assert!(fs::read(other).unwrap() == text(1));
    }
}
