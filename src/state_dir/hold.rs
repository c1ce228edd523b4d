//! The `hold` file, whose lock tells sidecars to keep running. If the file is absent, there is no supervisor yet. While
//! it is locked, sidecars must stay. Once it is unlocked, they are released.
//!
//! The kernel drops a `flock` when its last descriptor closes, so SIGKILL and the OOM killer also release the sidecars.
//! A sidecar waits with a shared lock, which needs only read access and works on a read-only mount.
//!
//! A job can delete the file, but not the volume. So the directory itself is locked too, with the same meaning.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};

use crate::os::files::{self, is_shortage};

pub(super) const HOLD: &str = "hold";

/// How often a sidecar polls for the supervisor's `hold` when it cannot block on the lock.
pub const HOLD_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    Held,
    Released,
}

/// The locks on the `hold` file and on its directory, held until they are released or dropped. The descriptors are
/// close-on-exec, so no child keeps the locks alive.
pub(super) struct Hold {
    pub file: File,
    dir: File,
}

impl Hold {
    /// Creates and locks `hold` in the directory `path`. The file is locked under a temporary name and then renamed,
    /// because a sidecar that saw it unlocked for a moment would count as released.
    pub fn take(path: &Path) -> io::Result<Self> {
        let dir = open_dir(path)?;
        let file = files::replace_with(&path.join(HOLD), 0o644, |file| Ok(file.try_lock()?))?;
        let _ = fcntl(&dir, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_RDLCK)));
        Ok(Self { file, dir })
    }

    /// Drops both locks, but keeps the file open. Closing a file that a job has deleted would write to its disk, which
    /// may block.
    pub fn release(&self) {
        let _ = fcntl(&self.dir, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_UNLCK)));
        let _ = self.file.unlock();
    }
}

pub(super) fn state(dir: &Path) -> Option<HoldState> {
    if directory_is_held(dir) { Some(HoldState::Held) } else { state_of_file(dir) }
}

/// Returns the state of the `hold` file alone, or None if the file cannot be opened. A file that cannot be checked for
/// lack of descriptors or memory counts as held.
pub(super) fn state_of_file(dir: &Path) -> Option<HoldState> {
    match files::open_regular(&dir.join(HOLD)).map(|file| file.try_lock_shared()) {
        Err(error) => is_shortage(&error).then_some(HoldState::Held),
        Ok(Err(TryLockError::WouldBlock)) => Some(HoldState::Held),
        Ok(Ok(()) | Err(TryLockError::Error(_))) => Some(HoldState::Released),
    }
}

/// Blocks until the supervisor that now holds `dir` has released it. A later supervisor does not prolong the wait on
/// the file, because it creates a new `hold`. Fails if there is no file to block on, or if the directory is still
/// locked afterwards.
pub fn await_release(dir: &Path) -> io::Result<()> {
    files::open_regular(&dir.join(HOLD))?.lock_shared()?;
    if directory_is_held(dir) { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
}

/// Whether a supervisor has its read lock on the directory. That lock is an OFD lock, which can be tested without being
/// taken. A `flock` cannot, and a supervisor that is starting needs the directory's `flock` for itself.
fn directory_is_held(dir: &Path) -> bool {
    let mut conflict = whole_file(libc::F_WRLCK);
    open_dir(dir).is_ok_and(|dir| fcntl(&dir, FcntlArg::F_OFD_GETLK(&mut conflict)).is_ok())
        && conflict.l_type != libc::F_UNLCK as libc::c_short
}

fn open_dir(path: &Path) -> io::Result<File> {
    File::options().read(true).custom_flags(libc::O_DIRECTORY).open(path)
}

fn whole_file(kind: libc::c_int) -> libc::flock {
    libc::flock { l_type: kind as libc::c_short, l_whence: 0, l_start: 0, l_len: 0, l_pid: 0 }
}
