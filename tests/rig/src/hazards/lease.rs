//! A lease on a file, which blocks a process that opens the file.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::path::Path;

use nix::errno::Errno;

/// The `fcntl` command that chooses the signal for a lease break. The libc crate does not define it.
const F_SETSIG: libc::c_int = 10;

/// A lease, which is held until this value is dropped.
pub struct Lease(File);

impl Lease {
    /// Takes a lease that blocks writers, or returns `None` if a process has the file open for writing.
    pub fn take(path: &Path) -> Option<Self> {
        Self::of_kind(path, libc::F_RDLCK)
    }

    /// Takes a lease that blocks readers too, on a file that no process has open.
    pub fn exclusive(path: &Path) -> Self {
        Self::of_kind(path, libc::F_WRLCK).expect("a file that is not open")
    }

    fn of_kind(path: &Path, kind: libc::c_int) -> Option<Self> {
        let lease = Self(File::open(path).expect("the file to lease"));
        // The kernel announces a waiting writer with SIGIO, which would kill the test. SIGPIPE is used instead, since
        // Rust programs ignore it.
        lease.control(F_SETSIG, libc::SIGPIPE).expect("another signal for the lease");
        match lease.control(libc::F_SETLEASE, kind) {
            Err(Errno::EAGAIN) => None,
            result => Some(result.map(|_| lease).expect("a lease")),
        }
    }

    pub fn has_a_waiting_writer(&self) -> bool {
        self.control(libc::F_GETLEASE, 0) == Ok(libc::F_UNLCK)
    }

    /// Whether a process waits to open the file of an exclusive lease.
    pub fn is_contested(&self) -> bool {
        self.control(libc::F_GETLEASE, 0) != Ok(libc::F_WRLCK)
    }

    fn control(&self, command: libc::c_int, argument: libc::c_int) -> nix::Result<libc::c_int> {
        // SAFETY: each of the commands takes a plain integer, and the file is open.
        Errno::result(unsafe { libc::fcntl(self.0.as_raw_fd(), command, argument) })
    }
}
