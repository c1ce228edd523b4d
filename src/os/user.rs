//! Accesses files with the permissions of another user, such as the owner of a process or of a file.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::sync::OnceLock;

use nix::sys::prctl;
use nix::unistd::{Gid, Uid, geteuid, setfsgid, setfsuid};

use super::process::Process;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct User {
    uid: Uid,
    gid: Gid,
}

impl User {
    pub fn of(process: Process) -> Option<Self> {
        Some(Self::owning(&fs::metadata(format!("/proc/{}", process.pid())).ok()?))
    }

    pub fn owning(file: &fs::Metadata) -> Self {
        Self { uid: file.uid().into(), gid: file.gid().into() }
    }

    pub fn is_root(self) -> bool {
        self.uid.is_root()
    }

    /// Runs `work` on this thread with this user's file permissions, if we are root and the user is not.
    ///
    /// There are two reasons to do so. Root in a container lacks CAP_SYS_PTRACE, and so cannot open another user's
    /// `/proc/PID/fd`. And in a directory that a job controls, the job's links must not be followed with root's
    /// permissions.
    pub fn with_fs_identity<T>(self, work: impl FnOnce() -> T) -> T {
        static DUMPABLE: OnceLock<bool> = OnceLock::new();
        if self.uid.is_root() || !geteuid().is_root() {
            return work();
        }
        let dumpable = *DUMPABLE.get_or_init(|| prctl::get_dumpable().unwrap_or(false));
        let (gid, uid) = (setfsgid(self.gid), setfsuid(self.uid));
        let result = work();
        setfsuid(uid);
        setfsgid(gid);
        // The kernel clears the dumpable flag at each change of user, which would deny scripts access to /proc/1/fd.
        let _ = prctl::set_dumpable(dumpable);
        result
    }
}
