//! Adds a line to the summary (`GITHUB_STEP_SUMMARY`) of the step that a stop ends. The Worker uploads the file once
//! the step is over.

use std::fs::File;
use std::io::{self, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use tokio::time::timeout;
use tracing::debug;

use crate::os::files::STALLED_READ;
use crate::os::{Lease, Process, User, off_loop};
use crate::runner::RunningJob;

/// The runner's limit on a summary's size. It drops a larger summary altogether, and adds an error of its own.
const SIZE_LIMIT: u64 = 1024 * 1024;

/// A step's summary file, and the line to be appended to it.
pub struct Summary {
    user: User,
    path: PathBuf,
    text: String,
}

impl Summary {
    /// Finds the step's summary file. Returns None for a step that has exited, since the file's name comes from the
    /// environment of the step's process. Takes no longer than `STALLED_READ`.
    pub async fn find(job: &RunningJob, step: Process, text: String) -> Option<Self> {
        let job = job.clone();
        let finding = off_loop(move || Some(Self { user: job.user, path: path(&job, step)?, text }));
        timeout(STALLED_READ, finding).await.ok()?
    }

    /// Appends the line to the file. Takes no longer than `STALLED_READ`.
    pub async fn append(self) {
        let appending = off_loop(move || self.user.with_fs_identity(|| append(&self.path, &self.text)));
        if let Ok(Err(cause)) = timeout(STALLED_READ, appending).await {
            debug!("cannot add to the step summary: {cause}");
        }
    }
}

/// The path of the step's summary file. Only the file's name is taken from `GITHUB_STEP_SUMMARY`: for a container step
/// the variable has the path inside the container, and a step can set it to a file of its own.
fn path(job: &RunningJob, step: Process) -> Option<PathBuf> {
    let variable = job.user.with_fs_identity(|| step.variable("GITHUB_STEP_SUMMARY"))?;
    let name = Path::new(&variable).file_name().filter(|name| name.as_encoded_bytes().starts_with(b"step_summary_"))?;
    Some(job.temp.join("_runner_file_commands").join(name))
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    let (paragraph, flags) = (format!("\n\n{text}\n"), libc::O_NOFOLLOW | libc::O_NONBLOCK);
    // The runner masks secrets in a summary line by line too, so appending beside another writer could split a secret.
    // The lease tests for that: the kernel refuses it while the file is open for writing.
    drop(Lease::take(File::options().read(true).custom_flags(flags).open(path)?)?);
    let mut file = File::options().append(true).custom_flags(flags).open(path)?;
    match file.metadata()? {
        found if !found.is_file() || found.nlink() != 1 => Err(io::Error::other("the step has replaced it")),
        found if found.len() + paragraph.len() as u64 > SIZE_LIMIT => Err(io::Error::other("it is full")),
        _ => file.write_all(paragraph.as_bytes()),
    }
}
