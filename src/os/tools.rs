//! Runs helper programs to their end and captures their output. `Tools` finds the programs that the image provides, and
//! runs them through `sudo` where they need root.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::ffi::{OsStr, OsString};
use std::io;
use std::path::PathBuf;
use std::process::ExitStatus;
use std::rc::Rc;
use std::time::Duration;

use nix::unistd::{self, AccessFlags, access, geteuid};
use tokio::net::unix::pipe;
use tokio::task::{spawn_local, yield_now};

use super::children::{Children, KillOnDrop};
use super::command::Command;
use super::threads::off_loop;

/// Directories that are searched after `PATH`. They are on `sudo`'s path, but often not on an ordinary user's.
const SYSTEM_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// How many bytes are kept from the end of a captured command's output.
const CAPTURE_LIMIT: usize = 64 * 1024;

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
            // With `-n`, `sudo` fails instead of asking for a password.
            false => Ok(self.command("sudo").await?.args([OsStr::new("-n"), self.locate(name).await?.as_os_str()])),
        }
    }

    /// Runs a command for at most `limit`. If the command fails, the error holds the last line that it printed.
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

pub struct Captured {
    pub status: ExitStatus,
    pub output: String,
}

impl Children {
    /// Runs a command until it exits, and returns the last part of its combined stdout and stderr. Dropping the future
    /// kills the command and its process group.
    pub async fn capture(&self, command: Command) -> io::Result<Captured> {
        let (reader, writer) = io::pipe()?;
        let command = command.stdout(writer.try_clone()?.into()).stderr(writer.into());
        let output = Rc::new(Output { pipe: pipe::Receiver::from_owned_fd(reader.into())?, end: RefCell::default() });
        // The pipe is read even after the command exits. A process that the command leaves running may still print, and
        // a closed pipe would kill that process.
        spawn_local(output.clone().follow());
        let child = self.spawn(command).await?;
        let _kill_on_drop = KillOnDrop(Some(child.clone()));
        let status = child.exited().await;
        let _ = output.read_some();
        Ok(Captured { status, output: String::from_utf8_lossy(output.end.take().make_contiguous()).into_owned() })
    }
}

/// The pipe that a captured command prints to, and the last bytes that were read from the pipe.
struct Output {
    pipe: pipe::Receiver,
    end: RefCell<VecDeque<u8>>,
}

impl Output {
    async fn follow(self: Rc<Self>) {
        while self.pipe.readable().await.is_ok() {
            match self.pipe.try_io(|| self.read_some()) {
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Ok(1..) => yield_now().await,
                Ok(0) | Err(_) => return,
            }
        }
    }

    /// Reads from the pipe once, which is enough to empty a pipe of the default size.
    fn read_some(&self) -> io::Result<usize> {
        let mut chunk = vec![0; CAPTURE_LIMIT];
        let length = unistd::read(&self.pipe, &mut chunk)?;
        let mut end = self.end.borrow_mut();
        let excess = (end.len() + length).saturating_sub(CAPTURE_LIMIT);
        end.drain(..excess);
        end.extend(&chunk[..length]);
        Ok(length)
    }
}
