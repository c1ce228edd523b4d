//! Describes a program to start. Every child gets default signal handling and a process group of its own.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io;
use std::os::fd::OwnedFd;
use std::os::unix::fs::FileExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Stdio;

use nix::sys::memfd::{MFdFlags, memfd_create};
use nix::unistd;

use super::signals;

pub struct Command {
    inner: std::process::Command,
    foreground: bool,
}

impl Command {
    /// Creates a command with exactly this environment and no stdin. The command runs in a session of its own, so a
    /// Ctrl-C at our terminal does not reach it.
    pub fn new(program: impl AsRef<OsStr>, environment: &[(OsString, OsString)]) -> Self {
        let mut inner = std::process::Command::new(program);
        inner.env_clear().envs(environment.iter().map(|(name, value)| (name, value))).stdin(Stdio::null());
        Self { inner, foreground: false }
    }

    /// Marks this as the user's own command, which inherits our stdin and takes over our terminal, if we have one.
    pub fn foreground(mut self) -> Self {
        self.inner.stdin(Stdio::inherit());
        self.foreground = true;
        self
    }

    pub fn args(mut self, args: impl IntoIterator<Item = impl AsRef<OsStr>>) -> Self {
        self.inner.args(args);
        self
    }

    pub fn env(mut self, name: &str, value: impl AsRef<OsStr>) -> Self {
        self.inner.env(name, value);
        self
    }

    pub fn has_env(&self, name: &str) -> bool {
        self.inner.get_envs().any(|(key, _)| key == name)
    }

    pub fn dir(mut self, dir: &Path) -> Self {
        self.inner.current_dir(dir);
        self
    }

    /// Gives the command `bytes` as its stdin. They are passed in a memfd, which cannot fill up and block us as a pipe
    /// can.
    pub fn input(mut self, bytes: &[u8]) -> io::Result<Self> {
        let file = File::from(memfd_create(c"input", MFdFlags::MFD_CLOEXEC)?);
        file.write_all_at(bytes, 0)?;
        self.inner.stdin(file);
        Ok(self)
    }

    pub fn stdout(mut self, pipe: OwnedFd) -> Self {
        self.inner.stdout(pipe);
        self
    }

    pub(super) fn stderr(mut self, pipe: OwnedFd) -> Self {
        self.inner.stderr(pipe);
        self
    }

    /// Starts the program and returns its pid. Blocks until the program has been loaded.
    pub(super) fn start(self) -> io::Result<i32> {
        let Self { mut inner, foreground } = self;
        // SAFETY: between fork and exec the closure makes only system calls: no allocation, no lock.
        unsafe {
            inner.pre_exec(move || {
                if foreground {
                    take_terminal()?;
                } else {
                    unistd::setsid()?;
                }
                signals::reset_in_child()
            })
        };
        Ok(inner.spawn()?.id().cast_signed())
    }
}

/// Puts the child in a new process group, and makes that group the terminal's foreground group. Runs between fork and
/// exec.
///
/// In its own group the child gets each signal once, either from us or from the terminal. The child claims the terminal
/// itself, because it might read from the terminal before the parent could hand it over. SIGTTOU is still blocked at
/// this point, so the claim does not stop the child.
fn take_terminal() -> io::Result<()> {
    use nix::fcntl::{OFlag, open};
    let parents_group = unistd::getpgrp();
    unistd::setpgid(unistd::Pid::from_raw(0), unistd::Pid::from_raw(0))?;
    let claim = |terminal: std::os::fd::BorrowedFd| {
        // If a shell started the supervisor in the background, the terminal is not ours to hand over.
        if unistd::tcgetpgrp(terminal) == Ok(parents_group) {
            let _ = unistd::tcsetpgrp(terminal, unistd::getpgrp());
        }
    };
    match open(c"/dev/tty", OFlag::O_RDWR | OFlag::O_CLOEXEC, nix::sys::stat::Mode::empty()) {
        Ok(terminal) => claim(std::os::fd::AsFd::as_fd(&terminal)),
        // SAFETY: descriptor 0 is open, since Rust's runtime sees to that before `main`.
        Err(_) => claim(unsafe { std::os::fd::BorrowedFd::borrow_raw(0) }),
    }
    Ok(())
}
