//! The `hold` file. Absent: no supervisor yet. Locked: hold on. Unlocked: released.
//!
//! The kernel drops a `flock` with its last descriptor, so SIGKILL and the OOM killer release too.
//! A shared lock needs only read access, and works on a read-only mount.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::Places;
use crate::files;
use crate::lifecycle::timeouts;
use crate::process::is_shortage;

const HOLD: &str = "hold";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    Held,
    Released,
}

/// Held until it is released or dropped. The descriptor is close-on-exec, so no child keeps it alive.
pub(super) struct Hold {
    locked: File,
}

impl Hold {
    /// Locked under another name first: seen unlocked for a moment, it would say "released".
    pub fn take(dir: &Path) -> io::Result<Self> {
        let locked = files::replace_with(&dir.join(HOLD), 0o644, |file| Ok(file.try_lock()?))?;
        Ok(Self { locked })
    }

    /// The file stays open. Closing one that a job has deleted would write to its disk.
    pub fn release(&self) {
        let _ = self.locked.unlock();
    }
}

/// A hold that cannot be checked for want of a descriptor or of memory counts as held.
pub(super) fn state(dir: &Path) -> Option<HoldState> {
    match files::open_regular(&dir.join(HOLD)).map(|file| file.try_lock_shared()) {
        Err(error) => is_shortage(&error).then_some(HoldState::Held),
        Ok(Err(TryLockError::WouldBlock)) => Some(HoldState::Held),
        Ok(Ok(()) | Err(TryLockError::Error(_))) => Some(HoldState::Released),
    }
}

/// Blocks until the supervisor that holds `dir` now has let go. Its successor puts a new file in the old one's place.
pub fn await_release(dir: &Path) -> io::Result<()> {
    files::open_regular(&dir.join(HOLD))?.lock_shared()
}

/// Blocks while a supervisor holds any of the places.
pub fn wait_while_held(places: &Places) {
    while let Some((dir, HoldState::Held)) = places.find() {
        await_release(&dir).unwrap_or_else(|_| std::thread::sleep(timeouts::HOLD_POLL));
    }
}
