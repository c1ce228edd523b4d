//! Thousands of idle processes, as a large build or a leaking test suite has.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::unistd::{ForkResult, fork};

/// Forks children that sleep until they are killed, and then becomes `command`, which is thus their parent.
/// With no command it returns, and they are orphans once the caller exits. The caller must have only one thread.
pub fn start_crowd(size: usize, command: &[String]) -> io::Result<()> {
    for _ in 0..size {
        // SAFETY: the child makes only async-signal-safe calls, and never returns to code that uses the descriptors.
        unsafe {
            if let ForkResult::Child = fork()? {
                // The runner waits for the end of a step's output.
                (0..=2).for_each(|descriptor| _ = libc::close(descriptor));
                loop {
                    libc::pause();
                }
            }
        }
    }
    match command {
        [] => Ok(()),
        [program, arguments @ ..] => Err(Command::new(program).args(arguments).exec()),
    }
}
