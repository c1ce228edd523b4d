//! The pipes that another process has open, as `/proc/PID/fd` shows them.

use std::fs::{self, File};
use std::io;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use super::Process;

/// One descriptor for one end of a pipe.
#[derive(Clone, Debug)]
pub struct PipeEnd {
    pub fd: u32,
    /// The same for both ends.
    pub inode: u64,
    pub writable: bool,
    link: PathBuf,
}

impl PipeEnd {
    /// Empty for a process that we may not look into. Named pipes are left out.
    pub fn all_of(process: Process) -> Vec<Self> {
        let entries = fs::read_dir(format!("/proc/{}/fd", process.pid())).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::at(entry.path())).collect()
    }

    fn at(link: PathBuf) -> Option<Self> {
        let target = fs::read_link(&link).ok()?;
        Some(Self {
            inode: target.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()?,
            fd: link.file_name()?.to_str()?.parse().ok()?,
            // The link's own permissions are those that the descriptor was opened with.
            writable: fs::symlink_metadata(&link).ok()?.mode() & libc::S_IWUSR != 0,
            link,
        })
    }

    /// A new end to write to, whichever end this is. Writes to it never block.
    pub fn open_for_writing(&self) -> io::Result<File> {
        let file = File::options().append(true).custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(&self.link)?;
        if file.metadata()?.ino() == self.inode { Ok(file) } else { Err(io::Error::other("the descriptor was reused")) }
    }
}
