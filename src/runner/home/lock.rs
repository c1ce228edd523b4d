//! Ensures that a home has only one supervisor. The lock is on the directory itself, so there is no lock file to be
//! left behind or for a job to delete.

use std::fmt;
use std::fs::{File, TryLockError};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use super::paths::Home;
use crate::os::{Process, ProcessTable};
use crate::runner::logs::texts::name::LISTENER;

/// An exclusive `flock` on a home. It is held until this value is dropped or the supervisor dies.
pub struct HomeLock {
    _dir: File,
}

#[derive(Debug, thiserror::Error)]
#[error(
    "{} is already in use by {occupant}, so this one starts nothing. \
     `runner-supervisor status` shows a supervisor that runs; a second runner needs a RUNNER_HOME of its own",
    home.display()
)]
pub struct HomeInUse {
    home: PathBuf,
    occupant: Occupant,
}

#[derive(Clone, Copy, Debug)]
enum Occupant {
    Supervisor,
    Listener(Process),
}

impl HomeLock {
    /// Locks the home. Returns None if the home does not exist yet, or if its file system does not support `flock`.
    pub fn take(home: &Home) -> Result<Option<Self>, HomeInUse> {
        let Ok(dir) = File::options().read(true).custom_flags(libc::O_DIRECTORY).open(home.path()) else {
            return Ok(None);
        };
        match dir.try_lock() {
            Ok(()) => Ok(Some(Self { _dir: dir })),
            Err(TryLockError::Error(_)) => Ok(None),
            Err(TryLockError::WouldBlock) => Err(HomeInUse::of(home, Occupant::Supervisor)),
        }
    }

    /// Like `take`, but also fails if a Listener is already running in the home, with or without a supervisor.
    pub fn take_vacant(home: &Home) -> Result<Option<Self>, HomeInUse> {
        let lock = Self::take(home)?;
        let Ok(root) = home.path().canonicalize() else { return Ok(lock) };
        let lives_here = |listener: &Process| {
            listener.program().as_deref().and_then(Path::parent).and_then(Path::parent) == Some(&root)
                && listener.shares_dir(&root)
        };
        let listener = ProcessTable::read().all().filter(|process| process.is_named(LISTENER)).find(lives_here);
        listener.map_or(Ok(lock), |listener| Err(HomeInUse::of(home, Occupant::Listener(listener))))
    }
}

impl HomeInUse {
    fn of(home: &Home, occupant: Occupant) -> Self {
        Self { home: home.path().to_owned(), occupant }
    }

    /// Whether the home's occupant is an ancestor of this process, which is then part of one of the occupant's jobs.
    pub fn by_an_ancestor(&self) -> bool {
        let is_occupant = |ancestor: Process| match self.occupant {
            Occupant::Supervisor => ancestor.is_this_program(),
            Occupant::Listener(listener) => ancestor == listener,
        };
        Process::own().is_some_and(|us| us.ancestors().any(is_occupant))
    }
}

impl fmt::Display for Occupant {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Supervisor => write!(out, "another supervisor"),
            Self::Listener(process) => write!(out, "a {LISTENER} (pid {})", process.pid()),
        }
    }
}
