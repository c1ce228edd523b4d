//! Thousands of idle processes, as a large build or a leaking test suite has.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::errno::Errno;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use nix::unistd::{ForkResult, close, fork, pause};

/// Forks `size` children that sleep until they are killed, and then execs `command`, which is thus their parent. With
/// no command the function returns, and the children are orphans once the caller exits. The caller must have only one
/// thread.
///
/// With `until_refused` the children take every pid that is left, and are killed when their parent exits.
pub fn start_crowd(size: usize, until_refused: bool, command: &[String]) -> io::Result<()> {
    for _ in 0..size {
        // SAFETY: the child makes only async-signal-safe calls, and never returns to code that uses the descriptors.
        match unsafe { fork() } {
            Ok(ForkResult::Parent { .. }) => {}
            Ok(ForkResult::Child) => {
                let _ = set_pdeathsig(until_refused.then_some(Signal::SIGKILL));
                // The runner waits for end of file on a step's output, so the child must not keep that pipe open.
                (0..=2).for_each(|descriptor| _ = close(descriptor));
                loop {
                    pause();
                }
            }
            Err(Errno::EAGAIN) if until_refused => break,
            Err(error) => return Err(error.into()),
        }
    }
    match command {
        [] => Ok(()),
        [program, arguments @ ..] => Err(Command::new(program).args(arguments).exec()),
    }
}
