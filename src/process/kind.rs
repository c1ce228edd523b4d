//! The kinds of program that stand in front of another, and how a shell has started us.

use std::io;
use std::path::Path;
use std::sync::OnceLock;

use nix::fcntl::{FcntlArg, fcntl};
use nix::sys::stat::fstat;
use nix::unistd::{getpgid, getpgrp, getppid};

use super::Process;

const TINIS: [&str; 3] = ["tini", "tini-static", "docker-init"];
const OTHER_INITS: [&str; 3] = ["dumb-init", "catatonit", "podman-init"];
const SHELLS: [&str; 7] = ["sh", "bash", "dash", "ash", "ksh", "zsh", "busybox"];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    /// It passes signals on to its first child, perhaps with that child's process group, and ends with that child.
    Init {
        may_signal_group: bool,
    },
    /// It passes SIGTERM on to its command, and waits.
    Launcher,
    /// `su` and `runuser` pass SIGTERM on, and kill their command 2 s later.
    Su,
    Shell,
    Other,
}

impl Kind {
    /// May block.
    pub fn of(process: Process) -> Self {
        // For a script that was started through its `#!` line, the first argument is the interpreter.
        let arguments = process.arguments();
        let program = arguments.first().and_then(|first| Path::new(first).file_name()?.to_str());
        // A login shell has a dash in front of its name.
        match program.unwrap_or_default().trim_start_matches('-') {
            "sudo" | "timeout" => Self::Launcher,
            "su" | "runuser" => Self::Su,
            name if SHELLS.contains(&name) => Self::Shell,
            name if TINIS.contains(&name) => {
                let words = arguments.iter().skip(1).map(|word| word.to_string_lossy());
                let by_option =
                    words.take_while(|word| word != "--").any(|word| word.starts_with('-') && word.contains('g'));
                Self::Init { may_signal_group: by_option || process.variable("TINI_KILL_PROCESS_GROUP").is_some() }
            }
            name if OTHER_INITS.contains(&name) || process.waits_for_signals() => Self::Init { may_signal_group: true },
            _ => Self::Other,
        }
    }
}

/// Whether a shell that has started a process waits for it, or has gone on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Launch {
    Foreground,
    Background,
    Unknown,
}

static OWN_LAUNCH: OnceLock<Launch> = OnceLock::new();

impl Launch {
    pub fn own() -> Self {
        OWN_LAUNCH.get().copied().unwrap_or(Self::Unknown)
    }

    /// Before any handler is installed. A shell starts a command in the background with SIGINT and SIGQUIT ignored,
    /// which bash leaves out for a compound one, and with `/dev/null` opened for reading as stdin. A container's own
    /// `/dev/null` is open for writing too. With job control a shell does neither, and makes a process group.
    pub(super) fn note_own() {
        let reads_null = fstat(io::stdin()).is_ok_and(|stdin| stdin.st_rdev == libc::makedev(1, 3))
            && fcntl(io::stdin(), FcntlArg::F_GETFL).is_ok_and(|flags| flags & libc::O_ACCMODE == libc::O_RDONLY);
        let _ = OWN_LAUNCH.set(if [libc::SIGINT, libc::SIGQUIT].into_iter().all(is_ignored) {
            Self::Background
        } else if reads_null || getpgid(Some(getppid())) != Ok(getpgrp()) {
            Self::Unknown
        } else {
            Self::Foreground
        });
    }
}

fn is_ignored(signal: libc::c_int) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and with no new action the call only writes the old one there.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}
