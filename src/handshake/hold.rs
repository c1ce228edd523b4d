//! The `hold` file. Absent: no supervisor yet. Locked: hold on. Unlocked: released.
//!
//! The kernel drops a `flock` with its last descriptor, so SIGKILL and the OOM killer release too.
//! A shared lock needs only read access, and works on a read-only mount.

use std::fs::{File, TryLockError};
use std::io;
use std::path::Path;

use super::Places;
use crate::files;

const HOLD: &str = "hold";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HoldState {
    Held,
    Released,
}

/// Held until dropped. The descriptor is close-on-exec, so no child keeps it alive.
pub(super) struct Hold {
    _locked: File,
}

impl Hold {
    /// Locked under another name first: seen unlocked for a moment, it would say "released".
    pub fn take(dir: &Path) -> io::Result<Self> {
        let locked = files::replace_with(&dir.join(HOLD), 0o644, |file| Ok(file.try_lock()?))?;
        Ok(Self { _locked: locked })
    }
}

pub(super) fn state(dir: &Path) -> Option<HoldState> {
    match files::open_regular(&dir.join(HOLD)).ok()?.try_lock_shared() {
        Err(TryLockError::WouldBlock) => Some(HoldState::Held),
        Ok(()) | Err(TryLockError::Error(_)) => Some(HoldState::Released),
    }
}

/// Blocks while a supervisor holds any of the places. Returns whether one has been there.
pub fn wait_while_held(places: &Places) -> bool {
    // By path each time, since a restarted supervisor puts a new file in the old one's place.
    loop {
        match places.find() {
            Some((dir, HoldState::Held)) => {
                _ = files::open_regular(&dir.join(HOLD)).and_then(|file| file.lock_shared())
            }
            found => return found.is_some(),
        }
    }
}
