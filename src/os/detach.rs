//! Leaves a copy of this process behind, which outlives it.

use std::fs::File;
use std::io;

use nix::unistd::{ForkResult, dup2_stderr, dup2_stdin, dup2_stdout, fork, setsid};

use super::own_process::exit_now;

/// Runs `work` in a new process with a session of its own, and returns `ours`, which that process drops first. Call
/// this before the first thread starts.
///
/// The process gives up the standard streams, since a container runtime counts a hook as running while they are open.
pub fn detach<T>(ours: T, work: impl FnOnce()) -> io::Result<T> {
    let null = File::options().read(true).write(true).open("/dev/null")?;
    // SAFETY: the process has one thread, so the child can find no lock held.
    if let ForkResult::Parent { .. } = unsafe { fork() }? {
        return Ok(ours);
    }
    drop(ours);
    let _ = (setsid(), dup2_stdin(&null), dup2_stdout(&null), dup2_stderr(&null));
    work();
    exit_now(0)
}
