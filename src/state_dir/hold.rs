//! The `hold` file. Absent: no supervisor yet. Locked: hold on. Unlocked: released.
//!
//! The kernel drops a `flock` with its last descriptor, so SIGKILL and the OOM killer release too.
//! A shared lock needs only read access, and works on a read-only mount.
//!
//! A job can delete the file, but not the volume. So the directory itself has a lock too, which also means "hold on".

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use nix::fcntl::{FcntlArg, fcntl};

use crate::os::files::{self, is_shortage};

pub(super) const HOLD: &str = "hold";

/// A sidecar looks for the supervisor's `hold` this often when it cannot block on it.
pub const HOLD_POLL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    Held,
    Released,
}

/// Held until it is released or dropped. The descriptors are close-on-exec, so no child keeps it alive.
pub(super) struct Hold {
    pub file: File,
    dir: File,
}

impl Hold {
    /// Locked under another name first: seen unlocked for a moment, it would say "released".
    pub fn take(path: &Path) -> io::Result<Self> {
        let dir = open_dir(path)?;
        let file = files::replace_with(&path.join(HOLD), 0o644, |file| Ok(file.try_lock()?))?;
        let _ = fcntl(&dir, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_RDLCK)));
        Ok(Self { file, dir })
    }

    /// The file stays open. Closing one that a job has deleted would write to its disk.
    pub fn release(&self) {
        let _ = fcntl(&self.dir, FcntlArg::F_OFD_SETLK(&whole_file(libc::F_UNLCK)));
        let _ = self.file.unlock();
    }
}

pub(super) fn state(dir: &Path) -> Option<HoldState> {
    if directory_is_held(dir) { Some(HoldState::Held) } else { state_of_file(dir) }
}

/// A hold that cannot be checked for want of a descriptor or of memory counts as held.
pub(super) fn state_of_file(dir: &Path) -> Option<HoldState> {
    match files::open_regular(&dir.join(HOLD)).map(|file| file.try_lock_shared()) {
        Err(error) => is_shortage(&error).then_some(HoldState::Held),
        Ok(Err(TryLockError::WouldBlock)) => Some(HoldState::Held),
        Ok(Ok(()) | Err(TryLockError::Error(_))) => Some(HoldState::Released),
    }
}

/// Blocks until the supervisor that holds `dir` now has let go. Its successor puts a new file in the old one's place.
/// Fails if there is no file to block on.
pub fn await_release(dir: &Path) -> io::Result<()> {
    files::open_regular(&dir.join(HOLD))?.lock_shared()?;
    if directory_is_held(dir) { Err(io::ErrorKind::WouldBlock.into()) } else { Ok(()) }
}

/// A `flock` could not be asked about without taking it, and a supervisor that is starting takes that one.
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
