//! The `install` command: copies this binary into a directory. An init container runs it, to give the binary to images
//! that do not have it.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use tracing::{error, info};

use crate::lifecycle::{EXIT_DONE, EXIT_FAILED};
use crate::os::files;

const STATIC_BUILD: &str =
    "RUSTFLAGS='-C target-feature=+crt-static' cargo install --locked --target host-tuple --git URL";

pub fn run(dir: &Path) -> u8 {
    if !cfg!(target_feature = "crt-static") {
        let own = std::env::current_exe().unwrap_or_else(|_| env!("CARGO_PKG_NAME").into());
        error!(
            "{} is dynamically linked, so an image with another libc could not run it, and nothing is installed; \
             build a static one with: {STATIC_BUILD}",
            own.display()
        );
        return EXIT_FAILED;
    }
    let target = dir.join(env!("CARGO_PKG_NAME"));
    // The copy is renamed into place, so it can replace a binary that is running, even this process's own.
    let copy = |file: &mut File| io::copy(&mut File::open(std::env::current_exe()?)?, file).map(drop);
    match fs::create_dir_all(dir).and_then(|()| files::replace_with(&target, 0o755, copy)) {
        Ok(_) => {
            info!("installed {}", target.display());
            EXIT_DONE
        }
        Err(cause) => {
            error!(
                "cannot write {}: {cause}; name a directory that this user can write to, such as an emptyDir",
                target.display()
            );
            EXIT_FAILED
        }
    }
}
