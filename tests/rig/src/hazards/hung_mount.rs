//! A FUSE mount that nobody serves, like a network volume whose server has gone.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;
use std::{io, thread};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

use crate::Container;

/// Every look-up below it hangs until this is dropped. SIGKILL still ends a process that waits there.
pub struct HungMount {
    _connection: File,
}

impl HungMount {
    /// Only that container sees it, and it goes with the container. None, after saying so, without FUSE.
    pub fn over(dir: &Path, container: &Container) -> Option<Self> {
        let Ok(connection) = File::options().read(true).write(true).open("/dev/fuse") else {
            crate::say_skipped("this machine has no FUSE");
            return None;
        };
        let options = format!("fd={},rootmode=40000,user_id=0,group_id=0,allow_other", connection.as_raw_fd());
        let mount_inside = || -> io::Result<()> {
            // A thread can enter a mount namespace once it has a root directory of its own.
            unshare(CloneFlags::CLONE_FS)?;
            setns(File::open(format!("/proc/{}/ns/mnt", container.pid()))?, CloneFlags::CLONE_NEWNS)?;
            Ok(mount(Some("hung"), dir, Some("fuse"), MsFlags::empty(), Some(options.as_str()))?)
        };
        let mounted = thread::scope(|scope| scope.spawn(mount_inside).join().expect("it does not panic"));
        mounted.unwrap_or_else(|error| panic!("cannot mount over {}: {error}", dir.display()));
        Some(Self { _connection: connection })
    }
}
