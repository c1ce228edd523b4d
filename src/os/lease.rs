//! A lease on a file. The kernel blocks any process that opens the file in a way that the lease excludes. Unlike with
//! SIGSTOP, that process's parent is not notified.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;

use nix::errno::Errno;

/// The `fcntl` command, which the libc crate lacks. Its value is the same on every architecture that the runner
/// supports.
const F_SETSIG: libc::c_int = 10;

/// A lease. It lasts until it is dropped, or until a process has waited for `fs.lease-break-time`, 45 s by default.
pub struct Lease {
    file: File,
    kind: libc::c_int,
}

impl Lease {
    /// Takes a lease that blocks writers. `file` must be open only for reading and be owned by the caller. Fails with
    /// `WouldBlock` while any process has the file open for writing.
    pub fn take(file: File) -> io::Result<Self> {
        Self::of_kind(file, libc::F_RDLCK)
    }

    /// Takes a lease that blocks readers too. Fails with `WouldBlock` while any other process has the file open.
    pub fn take_exclusive(file: File) -> io::Result<Self> {
        Self::of_kind(file, libc::F_WRLCK)
    }

    /// While a process waits, the kernel shows the kind of lease that would let it through.
    pub fn blocks_a_process(&self) -> bool {
        // SAFETY: the command takes no argument, and the file is open.
        unsafe { libc::fcntl(self.file.as_raw_fd(), libc::F_GETLEASE) != self.kind }
    }

    fn of_kind(file: File, kind: libc::c_int) -> io::Result<Self> {
        // By default the kernel announces a waiting writer with SIGIO, which wrap mode would pass on to the command. So
        // ask for SIGPIPE instead, which Rust programs ignore.
        for (command, argument) in [(F_SETSIG, libc::SIGPIPE), (libc::F_SETLEASE, kind)] {
            // SAFETY: both commands take a plain integer, and `file` is open.
            Errno::result(unsafe { libc::fcntl(file.as_raw_fd(), command, argument) })?;
        }
        Ok(Self { file, kind })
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
