//! The runner's cache of the routes of GHES, which it writes for each new connection.
//!
//! It belongs in the user's configuration directory. Where that is missing, as in the official image, the runner tries
//! `/usr/share` eleven times instead, and sleeps for about 0.75 s in all. That is half the time of a last call.

use std::fs;
use std::path::{Path, PathBuf};

use crate::os::{Process, User};

/// The Listener looks for the directory anew each time. If it cannot be made, a report is only slower. May block.
pub fn make_room(listener: Process) {
    let configuration_dir = || {
        let chosen = listener.variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        chosen.or_else(|| Some(Path::new(&listener.variable("HOME")?).join(".config")))
    };
    if let Some(user) = User::of(listener) {
        let _ = user.act(|| configuration_dir().map(fs::create_dir));
    }
}
