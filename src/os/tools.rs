//! The image's own programs, run on the side, with `sudo` where they need root.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::time::Duration;

use nix::unistd::{AccessFlags, access, geteuid};

use super::children::Children;
use super::command::Command;
use super::threads::off_loop;

/// `sudo` has these on its path, and an ordinary user often does not.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

#[derive(Clone)]
pub struct Tools {
    pub children: Children,
    pub environment: Vec<(OsString, OsString)>,
}

impl Tools {
    pub async fn find(&self, name: &str) -> Option<PathBuf> {
        let path = self.environment.iter().find(|(key, _)| key == "PATH").map_or(OsStr::new(""), |(_, value)| value);
        let dirs =
            std::env::split_paths(path).chain(std::env::split_paths(SYSTEM_PATH)).filter(|dir| dir.is_absolute());
        let files: Vec<_> = dirs.map(|dir| dir.join(name)).collect();
        off_loop(|| files.into_iter().find(|file| file.is_file() && access(file, AccessFlags::X_OK).is_ok())).await
    }

    pub async fn command(&self, name: &str) -> Result<Command, String> {
        Ok(Command::new(self.locate(name).await?, &self.environment))
    }

    pub async fn as_root(&self, name: &str) -> Result<Command, String> {
        match geteuid().is_root() {
            true => self.command(name).await,
            // `-n` fails instead of asking for a password.
            false => Ok(self.command("sudo").await?.args([OsStr::new("-n"), self.locate(name).await?.as_os_str()])),
        }
    }

    /// The error holds the last line that the command printed.
    pub async fn run(&self, command: Command, limit: Duration) -> Result<(), String> {
        let finished = tokio::time::timeout(limit, self.children.capture(command)).await;
        let captured =
            finished.map_err(|_| format!("it took more than {limit:?}"))?.map_err(|error| error.to_string())?;
        let last_line: String = captured.output.lines().last().unwrap_or("no output").chars().take(300).collect();
        if captured.status.success() { Ok(()) } else { Err(format!("{last_line} ({})", captured.status)) }
    }

    async fn locate(&self, name: &str) -> Result<PathBuf, String> {
        self.find(name).await.ok_or_else(|| format!("the image has no {name}"))
    }
}
