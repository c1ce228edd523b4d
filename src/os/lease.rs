//! A lease on a file: the kernel makes whoever opens it for writing wait, and tells their parent nothing.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use nix::errno::Errno;

/// The same on every architecture that the runner has. The libc crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// Lasts until it is dropped, or until a writer has waited for `fs.lease-break-time`, 45 s by default.
pub struct Lease {
    file: File,
}

impl Lease {
    /// `file` must be open only for reading, and be the caller's own. Fails with `WouldBlock` while it has a writer.
    pub fn take(file: File) -> io::Result<Self> {
        // A waiting writer is announced by SIGIO, which wrap mode would pass on. Rust ignores SIGPIPE.
        for (command, argument) in [(F_SETSIG, libc::SIGPIPE), (libc::F_SETLEASE, libc::F_RDLCK)] {
            // SAFETY: both commands take a plain integer, and `file` is open.
            Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) })?;
        }
        Ok(Self { file })
    }
}

/// Closing the file is not enough while a child that is being started has a copy of the descriptor.
impl Drop for Lease {
    fn drop(&mut self) {
        // SAFETY: the command takes a plain integer, and the file is still open.
        unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_SETLEASE, libc::F_UNLCK) };
    }
}
