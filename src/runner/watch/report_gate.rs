//! Holds a Worker between the upload of its logs and its report, so that a job whose steps could not carry the
//! annotation can be reported by the Listener in its place.
//!
//! At that point the Worker reads the file `.telemetry`, if there is one. While the file is leased, the Worker blocks in
//! `open`. The file exists only in a job that is lost, or whose witnesses are slow to answer.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::OpenOptionsExt;
use std::path::PathBuf;

use super::snapshot::RunningJob;
use crate::os::{Lease, User, off_loop};
use crate::runner::logs::texts::name::TELEMETRY;

pub struct ReportGate {
    path: PathBuf,
    user: User,
    file: File,
    lease: Option<Lease>,
}

impl ReportGate {
    /// Creates the file, and closes the gate. May block.
    pub fn create(job: &RunningJob) -> io::Result<Self> {
        let (path, flags) = (job.diag.join(TELEMETRY), libc::O_CREAT | libc::O_NOFOLLOW | libc::O_NONBLOCK);
        let file = job.user.with_fs_identity(|| File::options().read(true).custom_flags(flags).open(&path))?;
        let mut gate = Self { path, user: job.user, file, lease: None };
        gate.close()?;
        Ok(gate)
    }

    /// Lets through any process that is waiting, and closes the gate again. The gate stays open for as long as such a
    /// process has the file open.
    pub fn close(&mut self) -> io::Result<()> {
        self.lease = None;
        match self.user.with_fs_identity(|| Lease::take_exclusive(self.file.try_clone()?)) {
            Err(error) if error.kind() == io::ErrorKind::WouldBlock => Ok(()),
            lease => lease.map(|lease| self.lease = Some(lease)),
        }
    }

    pub fn is_closed(&self) -> bool {
        self.lease.is_some()
    }

    pub fn is_reached(&self) -> bool {
        self.lease.as_ref().is_some_and(Lease::blocks_a_process)
    }
}

impl Drop for ReportGate {
    fn drop(&mut self) {
        let (path, user) = (std::mem::take(&mut self.path), self.user);
        // The runner itself writes to the file after a self-update.
        let is_ours = |path: &PathBuf| fs::symlink_metadata(path).is_ok_and(|file| file.len() == 0);
        drop(off_loop(move || user.with_fs_identity(|| is_ours(&path).then(|| fs::remove_file(&path)))));
    }
}
