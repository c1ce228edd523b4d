//! Hides the runner's `.env` file while `configure` runs, because `configure` is given a registration token.
//!
//! For every command, the Listener loads that file and lets it override the environment. A job that ran before this
//! start can have used the file to set a proxy, turn off certificate checks, or choose the labels and the group.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, geteuid};

use crate::os::files;

const NAME: &str = ".env";
const ASIDE: &str = ".env.while-registering";
/// Substrings, in lower case, of the names of all variables that can influence `configure`.
const STEERING: [&str; 3] = ["_proxy", "github_actions_runner_", "actions_runner_input_"];

/// Renames `.env` so that `configure` does not load it. A file that is a mount point cannot be renamed, which is an
/// error only if a job can write the file and the file can influence `configure`. May block.
pub fn set_aside(home: &Path) -> Result<(), String> {
    let path = home.join(NAME);
    match fs::rename(&path, home.join(ASIDE)) {
        Err(error) if error.kind() != ErrorKind::NotFound && !is_read_only(&path) && may_steer(&path) => Err(format!(
            "{} can decide where the registration token goes, a job can write it, and it cannot be set aside ({error}); \
             mount it read-only, or move its proxy and runner settings to the container's environment",
            path.display()
        )),
        _ => Ok(()),
    }
}

/// Restores `.env` after `set_aside`, even if that was called by an earlier supervisor that was then killed. May block.
pub fn restore(home: &Path) {
    let _ = fs::rename(home.join(ASIDE), home.join(NAME));
}

fn is_read_only(path: &Path) -> bool {
    let is_anothers = |file: fs::Metadata| file.uid() != geteuid().as_raw();
    match access(path, AccessFlags::W_OK) {
        Err(Errno::EROFS) => true,
        Err(Errno::EACCES) => fs::metadata(path).is_ok_and(is_anothers),
        _ => false,
    }
}

/// Whether the file may set a variable that influences `configure`. With the zero bytes removed, ASCII text reads the
/// same in every encoding that .NET detects.
fn may_steer(path: &Path) -> bool {
    let Ok(mut bytes) = files::read_small(path) else { return true };
    bytes.retain(|&byte| byte != 0);
    let text = String::from_utf8_lossy(&bytes).to_lowercase();
    STEERING.iter().any(|part| text.contains(part))
}
