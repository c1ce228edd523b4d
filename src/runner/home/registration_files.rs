//! Reads, installs, saves and deletes the five files that hold a runner's registration.

use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::time::SystemTime;
use std::{fs, io};

use super::identity::{Identity, Registered};
use super::jit::JitConfig;
use super::paths::Home;
use crate::os::{Pending, files, off_loop};

/// The registration files, in the order in which they are copied and deleted. `configure` refuses to run if either
/// `.runner` file exists. `.runner` comes last, because its presence means that the set is complete, and because legacy
/// ARC's dind hook waits for it to disappear.
const NAMES: [&str; 5] =
    [".credentials_rsaparams", ".credentials", ".credentials_migrated", ".runner_migrated", ".runner"];
const SETTINGS: [&str; 2] = [".runner", ".runner_migrated"];
/// The directory that holds a saved registration's files, unchanged. Later releases must still be able to read this
/// directory, so a new layout needs a new name.
const SAVED: &str = ".saved-registration";
/// The file that proves to a later start that the supervisor, and not a job, made a registration.
const SEAL: &str = ".registration-seal";

#[derive(Clone)]
pub struct RegistrationFiles(PathBuf);

impl RegistrationFiles {
    pub fn of(home: &Home) -> Self {
        Self(home.path().to_owned())
    }

    /// Returns the saved registration files, which are those of a runner that could not be deregistered.
    pub fn saved(&self) -> Self {
        Self(self.0.join(SAVED))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    /// Runs `work` on a background thread. Every other method that touches the files may block, so the event loop calls
    /// those methods through this one.
    pub fn off_loop<T: Send + 'static>(&self, work: impl FnOnce(&Self) -> T + Send + 'static) -> Pending<T> {
        let files = self.clone();
        off_loop(move || work(&files))
    }

    pub fn warn_unless_cleared(&self, result: io::Result<()>) {
        if let Err(error) = result {
            tracing::warn!("cannot clear the registration files in {}: {error}", self.0.display());
        }
    }

    /// Reads the runner's identity. Returns None if there is no registration.
    pub fn identity(&self) -> Option<Identity> {
        SETTINGS.iter().find_map(|name| files::read_small(&self.0.join(name)).ok()).map(|bytes| Identity::parse(&bytes))
    }

    /// Whether there is a registration. Unlike reading the files, this check needs no file descriptor.
    pub fn exist(&self) -> bool {
        SETTINGS.iter().any(|name| self.0.join(name).is_file())
    }

    /// Whether all the files that a Listener needs are present.
    pub fn whole(&self) -> bool {
        let has = |name: &str| self.0.join(name).is_file();
        has(".runner") && has(".credentials_rsaparams") && (has(".credentials") || has(".credentials_migrated"))
    }

    pub fn install(&self, config: &JitConfig) -> io::Result<()> {
        self.delete()?;
        config.files.iter().try_for_each(|(name, content)| files::replace(&self.0.join(name), 0o600, content))
    }

    pub fn read(&self) -> Option<Registered> {
        Registered::read(|name| files::read_small(&self.0.join(name)).ok())
    }

    /// Whether `.runner` was written at or after `start`. The change time is checked too, because a process can set a
    /// file's modification time into the future, but not its change time.
    pub fn written_since(&self, start: SystemTime) -> bool {
        let start = start.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();
        let start = (start.as_secs().cast_signed(), i64::from(start.subsec_nanos()));
        fs::symlink_metadata(self.0.join(".runner")).is_ok_and(|file| {
            file.is_file() && (file.mtime(), file.mtime_nsec()).min((file.ctime(), file.ctime_nsec())) >= start
        })
    }

    pub fn seal(&self) -> Vec<u8> {
        files::read_small(&self.0.join(SEAL)).unwrap_or_default()
    }

    pub fn set_seal(&self, seal: &[u8]) -> io::Result<()> {
        files::replace(&self.0.join(SEAL), 0o600, seal)
    }

    /// Deletes all five files, carrying on after a failure, and returns the first failure.
    pub fn delete(&self) -> io::Result<()> {
        NAMES.map(|name| unless_absent(fs::remove_file(self.0.join(name)))).into_iter().collect()
    }

    /// Removes the registration from the home. A complete set of files replaces any registration that was saved before,
    /// and an incomplete set is deleted.
    pub fn move_aside(&self) -> io::Result<()> {
        if !self.whole() {
            return self.delete();
        }
        let saved = self.saved();
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&saved.0)?;
        self.move_to(&saved)
    }

    /// Moves the saved registration back into the home.
    pub fn restore_saved(&self) -> io::Result<()> {
        self.saved().move_to(self)?;
        self.discard_saved()
    }

    pub fn discard_saved(&self) -> io::Result<()> {
        unless_absent(fs::remove_dir_all(self.saved().0))
    }

    /// Moves the files to `other`. All are copied before any is deleted, so one directory has a complete set even if
    /// the supervisor is killed midway.
    fn move_to(&self, other: &Self) -> io::Result<()> {
        other.delete()?;
        for name in NAMES {
            unless_absent(
                files::read_small(&self.0.join(name))
                    .and_then(|content| files::replace(&other.0.join(name), 0o600, &content)),
            )?;
        }
        self.delete()
    }
}

fn unless_absent(result: io::Result<()>) -> io::Result<()> {
    result.or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}
