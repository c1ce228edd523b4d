//! The runner's root directory.

use std::path::{Path, PathBuf};

use super::identity::Identity;
use crate::runner::logs::texts::name;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Home(PathBuf);

impl Home {
    pub fn new(path: &Path) -> Self {
        Self(std::path::absolute(path).unwrap_or_else(|_| path.to_owned()))
    }

    /// The first usual place that holds a runner: ARC's, the official image's, myoung34's, or here.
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

    /// A home with scripts and no `bin/Runner.Listener` is run through those scripts.
    pub fn is_scripted(&self) -> bool {
        !self.holds_runner() && self.0.join("run.sh").is_file()
    }

    /// After a self-update `bin` is a link to another version, so this is never resolved ahead.
    pub fn listener(&self) -> PathBuf {
        self.0.join("bin").join(name::LISTENER)
    }

    pub fn has_updated_itself(&self) -> bool {
        self.0.join("bin").is_symlink()
    }

    pub fn diag(&self) -> PathBuf {
        self.0.join("_diag")
    }

    /// `$RUNNER_TEMP`. The Worker empties it at a job's start and end, and mounts it into a job's container.
    pub fn job_temp(&self, runner: &Identity) -> PathBuf {
        self.0.join(runner.work_folder.as_deref().unwrap_or("_work")).join("_temp")
    }

    /// The update script touches it last, in the Listener's working directory.
    pub fn update_flag(&self) -> PathBuf {
        self.0.join(name::UPDATE_FLAG)
    }
}
