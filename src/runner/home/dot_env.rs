//! Keeps the runner's `.env` from its `configure`, which is given a token.
//!
//! The Listener loads that file over its environment for every command. A job of an earlier start can have put a proxy
//! there, turned certificate checks off, or chosen the labels and the group.

use std::fs;
use std::io::ErrorKind;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use nix::errno::Errno;
use nix::unistd::{AccessFlags, access, geteuid};

use crate::os::files;

const NAME: &str = ".env";
const ASIDE: &str = ".env.while-registering";
/// Parts of the names of all that can steer `configure`, in lower case.
const STEERING: [&str; 3] = ["_proxy", "github_actions_runner_", "actions_runner_input_"];

/// A file that is a mount point cannot be renamed. It may stay if no job can write it, or if it steers nothing. May block.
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

/// Also after a start that was killed meanwhile. May block.
pub fn put_back(home: &Path) {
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

/// Without its zero bytes, ASCII reads the same in every encoding that .NET detects.
fn may_steer(path: &Path) -> bool {
    let Ok(mut bytes) = files::read_small(path) else { return true };
    bytes.retain(|&byte| byte != 0);
    let text = String::from_utf8_lossy(&bytes).to_lowercase();
    STEERING.iter().any(|part| text.contains(part))
}
