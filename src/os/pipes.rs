//! Finds and reopens the pipes that another process has open, through `/proc/PID/fd`.

use std::fs::{self, File, OpenOptions};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::PathBuf;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};

use super::process::Process;

/// The descriptors that may hold a process's original stdout and stderr. After a redirection, shells keep the originals
/// at 10 and upwards, and scripts keep them at 3 and upwards.
const OUTPUT_DESCRIPTORS: std::ops::Range<u32> = 1..16;

/// One descriptor for one end of a pipe.
#[derive(Clone, Debug)]
pub struct PipeEnd {
    pub fd: u32,
    /// The pipe's inode, which is the same for both ends.
    pub inode: u64,
    pub writable: bool,
    /// False for a descriptor that the process has inherited and passes on to its children.
    pub close_on_exec: bool,
    link: PathBuf,
}

impl PipeEnd {
    /// Returns every pipe end that the process has open, except named pipes. The list is empty if we may not inspect
    /// the process.
    pub fn all_of(process: Process) -> Vec<Self> {
        let entries = fs::read_dir(format!("/proc/{}/fd", process.pid())).into_iter().flatten().flatten();
        entries.filter_map(|entry| Self::at(process, entry.path())).collect()
    }

    /// Returns the writing ends among the process's `OUTPUT_DESCRIPTORS`. The cost does not depend on how many
    /// descriptors the process has.
    pub fn outputs_of(process: Process) -> Vec<Self> {
        let links = OUTPUT_DESCRIPTORS.map(|fd| format!("/proc/{}/fd/{fd}", process.pid()).into());
        links.filter_map(|link| Self::at(process, link)).filter(|end| end.writable).collect()
    }

    fn at(process: Process, link: PathBuf) -> Option<Self> {
        let inode = fs::read_link(&link).ok()?.to_str()?.strip_prefix("pipe:[")?.strip_suffix(']')?.parse().ok()?;
        let fd = link.file_name()?.to_str()?.parse().ok()?;
        let info = fs::read_to_string(format!("/proc/{}/fdinfo/{fd}", process.pid())).ok()?;
        let flags = info.lines().find_map(|line| i32::from_str_radix(line.strip_prefix("flags:")?.trim(), 8).ok())?;
        let (writable, close_on_exec) = (flags & libc::O_ACCMODE != libc::O_RDONLY, flags & libc::O_CLOEXEC != 0);
        Some(Self { fd, inode, writable, close_on_exec, link })
    }

    /// Opens a new, non-blocking writing end of the pipe, whichever end `self` is.
    pub fn open_for_writing(&self) -> io::Result<File> {
        self.open(File::options().append(true))
    }

    /// Whether any process, of any user, has the pipe open for writing. The kernel shows that only to a reader, so this
    /// briefly opens a reading end.
    pub fn has_writer(&self) -> io::Result<bool> {
        let reader = self.open(File::options().read(true))?;
        let mut asked = [PollFd::new(reader.as_fd(), PollFlags::empty())];
        poll(&mut asked, PollTimeout::ZERO)?;
        Ok(asked[0].revents() != Some(PollFlags::POLLHUP))
    }

    fn open(&self, options: &mut OpenOptions) -> io::Result<File> {
        let file = options.custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY).open(&self.link)?;
        if file.metadata()?.ino() == self.inode { Ok(file) } else { Err(io::Error::other("the descriptor was reused")) }
    }
}
