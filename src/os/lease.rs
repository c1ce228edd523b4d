//! A read lease on a file. The kernel blocks any process that opens the file for writing. Unlike with SIGSTOP, that
//! process's parent is not notified.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use nix::errno::Errno;

/// The `fcntl` command, which the libc crate lacks. Its value is the same on every architecture that the runner
/// supports.
const F_SETSIG: libc::c_int = 10;

/// A read lease. It lasts until it is dropped, or until a writer has waited for `fs.lease-break-time`, 45 s by default.
pub struct Lease {
    file: File,
}

impl Lease {
    /// Takes a lease on `file`, which must be open only for reading and be owned by the caller. Fails with `WouldBlock`
    /// while any process has the file open for writing.
    pub fn take(file: File) -> io::Result<Self> {
        // By default the kernel announces a waiting writer with SIGIO, which wrap mode would pass on to the command. So
        // ask for SIGPIPE instead, which Rust programs ignore.
        for (command, argument) in [(F_SETSIG, libc::SIGPIPE), (libc::F_SETLEASE, libc::F_RDLCK)] {
            // SAFETY: both commands take a plain integer, and `file` is open.
            Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) })?;
        }
        Ok(Self { file })
    }
}

/// Releases the lease explicitly. Closing the file is not enough while a child that is being started has a copy of the
/// descriptor.
impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: the command takes a plain integer, and the file is still open.
        unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
    }
}
