//! Creates the directory for the runner's cache of GHES routes, which the runner writes for each new connection.
//!
//! The cache belongs in the user's configuration directory. If that directory is missing, as in the official image, the
//! runner tries `/usr/share` eleven times instead, and sleeps for about 0.75 s in all. That is half of the time that a
//! last call leaves.

use std::fs;
use std::path::{Path, PathBuf};

use crate::os::{Process, User};

/// Creates the configuration directory of the Listener's user. This helps a running Listener, which checks for the
/// directory each time. Errors are ignored, since they only make a report slower. May block.
pub fn create_config_dir(listener: Process) {
    let configuration_dir = || {
        let chosen = listener.variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|dir| dir.is_absolute());
        chosen.or_else(|| Some(Path::new(&listener.variable("HOME")?).join(".config")))
    };
    if let Some(user) = User::of(listener) {
        let _ = user.with_fs_identity(|| configuration_dir().map(fs::create_dir));
    }
}
