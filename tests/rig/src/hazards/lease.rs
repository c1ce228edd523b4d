//! A lease on a file, which makes whoever opens it for writing wait.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::errno::Errno;

/// The libc crate lacks it.
const F_SETSIG: libc::c_int = 10;

/// Lasts until it is dropped.
pub struct Lease(File);

impl Lease {
    /// None while the file has a writer.
    pub fn take(path: &Path) -> Option<Self> {
        let lease = Self(File::open(path).expect("the file to lease"));
        // A waiting writer is announced by SIGIO, which would end the test. Rust ignores SIGPIPE.
        lease.control(F_SETSIG, libc::SIGPIPE).expect("another signal for the lease");
        match lease.control(libc::F_SETLEASE, libc::F_RDLCK) {
            Err(Errno::EAGAIN) => None,
            result => Some(result.map(|_| lease).expect("a lease")),
        }
    }

    pub fn has_a_waiting_writer(&self) -> bool {
        self.control(libc::F_GETLEASE, 0) == Ok(libc::F_UNLCK)
    }

    fn control(&self, command: libc::c_int, argument: libc::c_int) -> nix::Result<libc::c_int> {
        // SAFETY: each of the commands takes a plain integer, and the file is open.
        Errno::result(unsafe { libc::fcntl(self.0.as_raw_fd(), command, argument) })
    }
}
