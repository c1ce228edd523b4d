//! The gate: a lease on the perf file that keeps Listeners from acquiring a job, without stopping any process.
//!
//! A Listener appends a line to the perf file for each job message, and acquires the job only after that. While the
//! file is leased, the Listener blocks in `open`.

use std::cell::RefCell;
use std::io;
use std::path::{Path, PathBuf};
use std::rc::{Rc, Weak};

use tokio::time::timeout;
use tracing::warn;

use crate::os::files::{self, STALLED_READ};
use crate::os::{Lease, User, off_loop, wait};
use crate::runner::logs::texts::name::LISTENER_PERF;

/// A handle for closing the gate. Clones share one lease, because the kernel grants no second lease while a Listener is
/// waiting on the first.
#[derive(Clone)]
pub struct Gate {
    perf_dir: PathBuf,
    lease: Rc<RefCell<Weak<Lease>>>,
}

/// A guard that keeps the gate closed. The gate opens when the last guard is dropped.
pub type GateGuard = Rc<Lease>;

impl Gate {
    pub fn new(perf_dir: PathBuf) -> Self {
        Self { perf_dir, lease: Rc::default() }
    }

    /// Closes the gate. Returns None if the perf file cannot be leased.
    pub async fn close(self) -> Option<GateGuard> {
        let kept = self.lease.borrow().upgrade();
        let closed = match kept {
            Some(closed) => closed,
            None => Rc::new(take_lease(&self.perf_dir).await?),
        };
        self.lease.replace(Rc::downgrade(&closed));
        Some(closed)
    }
}

async fn take_lease(perf_dir: &Path) -> Option<Lease> {
    let mut result = Err(io::ErrorKind::TimedOut.into());
    // The lease is refused during the moment in which a Listener has the file open to write a line, so retry.
    let tried = wait::until(async || {
        let path = perf_dir.join(LISTENER_PERF);
        result = off_loop(move || lease(&path)).await;
        !result.as_ref().is_err_and(|error| error.kind() == io::ErrorKind::WouldBlock)
    });
    let _ = timeout(STALLED_READ, tried).await;
    // A missing file needs no warning here: it is about to be restored, or has been warned of as a blind spot.
    if let Some(cause) = result.as_ref().err().filter(|error| error.kind() != io::ErrorKind::NotFound) {
        warn!(
            "cannot lease {}: {cause}. A job that arrives within milliseconds of the stop can be lost; \
             a local file system for that directory prevents that",
            perf_dir.join(LISTENER_PERF).display()
        );
    }
    result.ok()
}

/// Takes the lease as the file's owner. Only the owner may lease a file, since root in a container lacks CAP_LEASE.
fn lease(path: &Path) -> io::Result<Lease> {
    let file = files::open_regular(path)?;
    User::owning(&file.metadata()?).with_fs_identity(|| Lease::take(file))
}

#[cfg(test)]
mod tests {
    use std::fs::File;
    use std::os::unix::fs::OpenOptionsExt;

    use super::*;

    #[tokio::test]
    async fn a_writer_cannot_open_the_perf_file_until_the_gate_opens() {
        let dir = tempfile::tempdir().unwrap();
        let path = dir.path().join(LISTENER_PERF);
        std::fs::write(&path, "").unwrap();
        let append = || File::options().append(true).custom_flags(libc::O_NONBLOCK).open(&path);
        let gate = Gate::new(dir.path().to_owned());
        let first = gate.clone().close().await.unwrap();
        assert_eq!(append().unwrap_err().kind(), io::ErrorKind::WouldBlock);
        let second = gate.close().await.unwrap();
        drop(first);
        assert_eq!(append().unwrap_err().kind(), io::ErrorKind::WouldBlock);
        drop(second);
        append().unwrap();
    }
}
