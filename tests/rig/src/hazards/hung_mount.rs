//! A FUSE mount that never answers, like a network volume whose server has gone, or that answers slowly.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::AsRawFd;
use std::path::Path;
use std::time::Duration;
use std::{io, thread};

use nix::mount::{MsFlags, mount};
use nix::sched::{CloneFlags, setns, unshare};

use crate::Container;

/// A mount below which every path look-up hangs until this value is dropped. SIGKILL still ends a process that waits
/// there.
pub struct HungMount {
    connection: File,
}

impl HungMount {
    /// Mounts over `dir` in the container's mount namespace, so only that container sees the mount, which ends with it.
    /// Records a skip and returns `None` if the machine has no FUSE.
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
        Some(Self { connection })
    }

    /// Makes each look-up from now on fail with ENOENT after `delay`. The mount then lasts as long as the container.
    pub fn answer_each_after(self, delay: Duration) {
        const INIT: u32 = 26;
        let Self { mut connection } = self;
        thread::spawn(move || {
            let mut request = vec![0; 1 << 20];
            while connection.read(&mut request).is_ok() {
                // A FUSE request begins with its length, its opcode and its id. A reply begins likewise, but with an
                // error code in place of the opcode.
                let (error, body) = if request[4..8] == INIT.to_ne_bytes() {
                    (0, [7_u32, 22, 0, 0, 0, 4096].map(u32::to_ne_bytes).concat())
                } else {
                    thread::sleep(delay);
                    (-libc::ENOENT, Vec::new())
                };
                let length = 16 + body.len() as u32;
                let _ = connection
                    .write(&[&length.to_ne_bytes()[..], &error.to_ne_bytes(), &request[8..16], &body].concat());
            }
        });
    }
}
