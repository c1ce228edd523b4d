//! The runner's home directory, and the paths within it.

use std::path::{Path, PathBuf};

use super::identity::Identity;
use crate::runner::logs::texts::name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(path: &Path) -> Self {
        Self(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    /// Returns the first of the usual directories that holds a runner: ARC's, the official image's, that of myoung34's
    /// image, or the current directory.
    pub fn find() -> Option<Self> {
        ["/runner", "/home/runner", "/actions-runner", "."]
            .into_iter()
            .map(|path| Self::new(Path::new(path)))
            .find(Self::holds_runner)
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn holds_runner(&self) -> bool {
        self.listener().is_file()
    }

    /// Whether the home has `run.sh` but no `bin/Runner.Listener`. Such a home is run through its scripts.
    pub fn is_scripted(&self) -> bool {
        !self.holds_runner() && self.0.join("run.sh").is_file()
    }

    /// The path of the Listener's executable. The path is never resolved in advance, because a self-update makes `bin`
    /// a link to another version.
    pub fn listener(&self) -> PathBuf {
        self.0.join("bin").join(name::LISTENER)
    }

    pub fn has_updated_itself(&self) -> bool {
        self.0.join("bin").is_symlink()
    }

    pub fn diag(&self) -> PathBuf {
        self.0.join("_diag")
    }

    /// The path of `$RUNNER_TEMP`. The Worker empties that directory at a job's start and end, and mounts it into a
    /// job's container.
    pub fn job_temp(&self, runner: &Identity) -> PathBuf {
        self.0.join(runner.work_folder.as_deref().unwrap_or("_work")).join("_temp")
    }

    /// The file that the self-update script creates as its last action, in the Listener's working directory.
    pub fn update_flag(&self) -> PathBuf {
        self.0.join(name::UPDATE_FLAG)
    }
}
