//! Helpers for testing the supervisor as an init: a second init for a wrapped script to run under, a command that
//! prints the signals it gets, and a pseudo-terminal.

use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::Arc;
use std::thread;

use nix::sys::signal::{SigSet, Signal, kill};
use nix::unistd::{Pid, setsid};

use crate::pod::shell_code;
use crate::watched::{Watched, end_of_patience};

/// Runs a command under a minimal init, and returns the command's exit code. Like tini, the init blocks every signal
/// and forwards it. With `group` it imitates dumb-init, which signals the whole process group and installs handlers
/// that never run.
pub fn run(group: bool, words: &[OsString]) -> io::Result<i32> {
    SigSet::all().thread_block()?;
    let mut command = Command::new(&words[0]);
    if group {
        signal_hook::flag::register(libc::SIGTERM, Arc::default())?;
    }
    // SAFETY: the closure makes one system call.
    unsafe { command.args(&words[1..]).process_group(0).pre_exec(|| Ok(SigSet::empty().thread_set_mask()?)) };
    let mut child = command.spawn()?;
    let target = Pid::from_raw(child.id().cast_signed() * if group { -1 } else { 1 });
    loop {
        match (SigSet::all().wait()?, child.try_wait()?) {
            (_, Some(status)) => return Ok(shell_code(status)),
            (Signal::SIGCHLD, None) => {}
            (signal, None) => _ = kill(target, signal),
        }
    }
}

/// Prints the name of each signal that arrives, and returns at the signal `last`. A shell script cannot do this
/// reliably, because bash can miss a trap whose signal arrives as it enters `wait`.
pub fn name_signals(last: Signal) -> io::Result<()> {
    SigSet::all().thread_block()?;
    println!("up");
    loop {
        match SigSet::all().wait()? {
            signal if signal == last => return Ok(()),
            signal => println!("got {signal}"),
        }
    }
}

/// A command on a pseudo-terminal, as under `docker run -it`. It is killed when dropped.
pub struct Terminal {
    child: Child,
    keyboard: File,
    /// The output so far, and whether the terminal has closed.
    screen: Arc<Watched<(String, bool)>>,
}

impl Terminal {
    pub fn start(mut command: Command) -> io::Result<Self> {
        use nix::fcntl::OFlag;
        use nix::pty::{grantpt, posix_openpt, ptsname_r, unlockpt};
        let master = posix_openpt(OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC)?;
        grantpt(&master).and_then(|()| unlockpt(&master))?;
        let flags = OFlag::O_RDWR | OFlag::O_NOCTTY | OFlag::O_CLOEXEC;
        let slave = nix::fcntl::open(ptsname_r(&master)?.as_str(), flags, nix::sys::stat::Mode::empty())?;
        command.stdin(slave.try_clone()?).stdout(slave.try_clone()?).stderr(slave);
        // SAFETY: the closure makes only system calls, and this request of ioctl takes no pointer.
        unsafe {
            command.pre_exec(|| {
                setsid()?;
                libc::signal(libc::SIGINT, libc::SIG_DFL);
                Ok(nix::errno::Errno::result(libc::ioctl(0, libc::TIOCSCTTY, 0)).map(drop)?)
            })
        };
        let child = command.spawn()?;
        let keyboard = File::from(std::os::fd::OwnedFd::from(master));
        let screen = Arc::<Watched<(String, bool)>>::default();
        let (mut output, shown) = (keyboard.try_clone()?, screen.clone());
        thread::spawn(move || {
            let mut chunk = [0; 1024];
            while let Ok(length @ 1..) = output.read(&mut chunk) {
                shown.update(|(text, _)| text.push_str(&String::from_utf8_lossy(&chunk[..length])));
            }
            shown.update(|(_, closed)| *closed = true);
        });
        Ok(Self { child, keyboard, screen })
    }

    pub fn press(&mut self, keys: &str) {
        self.keyboard.write_all(keys.as_bytes()).expect("an open terminal");
    }

    #[track_caller]
    pub fn wait_for(&self, wanted: &str) {
        self.screen.wait_until(end_of_patience(), |(text, closed)| *closed || text.contains(wanted));
        let text = self.screen.lock().0.clone();
        assert!(text.contains(wanted), "{wanted:?} is not on the screen:\n{text}");
    }

    /// Waits for the terminal to close, and returns the command's exit code and all of its output.
    #[track_caller]
    pub fn finish(mut self) -> (i32, String) {
        let closed = self.screen.wait_until(end_of_patience(), |(_, closed)| *closed);
        let text = self.screen.lock().0.clone();
        assert!(closed, "the terminal is still in use:\n{text}");
        (shell_code(self.child.wait().expect("our child")), text)
    }
}

impl Drop for Terminal {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
