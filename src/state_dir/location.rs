//! The candidate paths of the state dir, and how a client finds the directory that a supervisor holds.

use std::io;
use std::path::{Path, PathBuf};
use std::thread::sleep;
use std::time::{Duration, Instant};

use nix::unistd::geteuid;

use super::hold::{self, HoldState};
use crate::os::wait::LONGEST_POLL;

const SHARED_DIR: &str = "/run/runner-supervisor";
/// The directory in the runner's home for the supervisor's files.
pub const IN_THE_HOME: &str = ".supervisor";
/// How long a client keeps retrying when it finds no supervisor, since a deleted state dir may be about to be restored.
const AWAITED_REPAIR: Duration = Duration::from_millis(600);

/// Where the state dir may be: in a directory that the user has named, or in one of the default directories.
#[derive(Clone, Debug)]
pub enum Location {
    Given(PathBuf),
    Usual { home: PathBuf },
}

impl Location {
    pub(super) fn candidates(&self) -> Vec<PathBuf> {
        match self {
            Self::Given(dir) => vec![dir.clone()],
            Self::Usual { home } => vec![SHARED_DIR.into(), private_dir(), home.join(IN_THE_HOME)],
        }
    }

    /// Returns the first candidate directory that a supervisor holds, or else the first that a supervisor has released.
    pub fn find(&self) -> Option<(PathBuf, HoldState)> {
        let found: Vec<_> =
            self.candidates().into_iter().filter_map(|dir| hold::state(&dir).map(|state| (dir, state))).collect();
        found.iter().find(|(_, state)| *state == HoldState::Held).or(found.first()).cloned()
    }

    /// Like `find`, but retries for a short time, because a job may just have deleted the state dir. May block.
    pub fn find_with_retry(&self) -> Option<(PathBuf, HoldState)> {
        retry_until_repaired(|| self.find(), Option::is_none)
    }

    /// The warning for a sidecar that finds no supervisor. The sidecar cannot tell a volume that is not shared from a
    /// runner that has no supervisor, so the text gives the remedy for both.
    pub fn no_supervisor(&self) -> String {
        let (dir, sharing) = match self {
            Self::Given(dir) => (dir.as_path(), "mount one volume there, with the same RUNNER_STATE_DIR,"),
            Self::Usual { .. } => (Path::new(SHARED_DIR), "mount one volume on /run"),
        };
        format!(
            "no supervisor has been seen in {}, so this sidecar does not wait for a job; \
             {sharing} in this container and in the runner's, and make the supervisor the runner's command",
            dir.display()
        )
    }
}

pub(super) fn private_dir() -> PathBuf {
    format!("/tmp/runner-supervisor-{}", geteuid()).into()
}

/// Repeats `attempt` while its result is `missing`, for as long as a supervisor takes to restore a deleted state dir.
pub(super) fn retry_until_repaired<T>(mut attempt: impl FnMut() -> T, missing: impl Fn(&T) -> bool) -> T {
    let start = Instant::now();
    loop {
        match attempt() {
            result if missing(&result) && start.elapsed() < AWAITED_REPAIR => sleep(LONGEST_POLL),
            result => return result,
        }
    }
}

pub(super) fn is_missing<T>(result: &io::Result<T>) -> bool {
    result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::NotFound)
}
