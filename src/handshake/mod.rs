//! The state dir, from both sides. `docs/stop.md` gives its format, which other versions read.

mod client;
mod control;
mod hold;
mod protocol;

use std::fs::{self, File, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

pub use client::{StopRequest, request_stop};
pub use control::Control;
use hold::Hold;
pub use hold::{HoldState, await_release, wait_while_held};
use nix::unistd::geteuid;

use crate::files;

/// Of `status.json` and of the lines on `control.sock`.
pub const FORMAT_VERSION: u32 = 1;
const SHARED_PLACE: &str = "/run/runner-supervisor";
const STATUS: &str = "status.json";

/// Where the state dir may be.
#[derive(Clone, Debug)]
pub enum Places {
    Given(PathBuf),
    Usual { home: PathBuf },
}

impl Places {
    fn candidates(&self) -> Vec<PathBuf> {
        match self {
            Self::Given(dir) => vec![dir.clone()],
            Self::Usual { home } => vec![SHARED_PLACE.into(), private_place(), home.join(".supervisor")],
        }
    }

    /// For clients: the first that a supervisor holds, or else the first that one has released.
    pub fn find(&self) -> Option<(PathBuf, HoldState)> {
        let found: Vec<_> =
            self.candidates().into_iter().filter_map(|dir| hold::state(&dir).map(|state| (dir, state))).collect();
        found.iter().find(|(_, state)| *state == HoldState::Held).or(found.first()).cloned()
    }
}

/// From the supervisor itself, which shows that it is not stuck. Another user's sidecar, or anyone after
/// its exit, gets the file.
pub fn read_status(dir: &Path) -> io::Result<Vec<u8>> {
    match client::ask_status(dir) {
        Ok(answer) if !answer.is_empty() => Ok(answer),
        Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
            Err(io::Error::other("the supervisor does not answer"))
        }
        Ok(_) | Err(_) => files::read_small(&dir.join(STATUS)),
    }
}

/// May block.
pub fn write_status(dir: &Path, json: &str) -> io::Result<()> {
    files::replace(&dir.join(STATUS), 0o644, json.as_bytes())
}

fn private_place() -> PathBuf {
    format!("/tmp/runner-supervisor-{}", geteuid()).into()
}

#[derive(Debug, thiserror::Error)]
pub enum ClaimError {
    #[error("another supervisor is using {}; give each its own RUNNER_STATE_DIR", .0.display())]
    Taken(PathBuf),
    #[error("cannot use {} as the state dir: {}; mount a volume that this user can write to, and name it in RUNNER_STATE_DIR", .0.display(), .1)]
    Unusable(PathBuf, io::Error),
}

/// The supervisor's side.
pub struct StateDir {
    path: PathBuf,
    hold: Hold,
}

impl StateDir {
    /// Takes the first usable place, or returns what was wrong with the first.
    pub fn claim(places: &Places) -> Result<(Self, Control), ClaimError> {
        let mut first_error = None;
        for path in places.candidates() {
            match Self::claim_at(&path) {
                Ok(Some(claimed)) => return Ok(claimed),
                Ok(None) => first_error.get_or_insert(ClaimError::Taken(path)),
                Err(error) => first_error.get_or_insert(ClaimError::Unusable(path, error)),
            };
        }
        Err(first_error.unwrap_or_else(|| ClaimError::Taken(PathBuf::new())))
    }

    fn claim_at(path: &Path) -> io::Result<Option<(Self, Control)>> {
        if !path.is_dir() {
            fs::create_dir_all(path)?;
            // A sidecar may run as another user, and the umask may shut it out.
            fs::set_permissions(path, Permissions::from_mode(0o755))?;
        }
        if path == private_place() && fs::symlink_metadata(path)?.uid() != geteuid().as_raw() {
            return Err(io::Error::other("it belongs to another user"));
        }
        // Of two supervisors that start together, one gets this lock and the other finds the place taken.
        let dir = File::open(path)?;
        if matches!(dir.try_lock(), Err(fs::TryLockError::WouldBlock)) || hold::state(path) == Some(HoldState::Held) {
            return Ok(None);
        }
        let _ = fs::remove_file(path.join(STATUS));
        // The socket first: whoever sees the hold can connect.
        let control = Control::listen(path);
        Ok(Some((Self { path: path.to_owned(), hold: Hold::take(path)? }, control)))
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn release(&self) {
        self.hold.release();
    }
}
