//! Processes that take memory, as a compiler does alone or as a parallel build does together.

use std::hint::black_box;
use std::io;

use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::{Signal, raise};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, fork};

/// A memory limit that leaves the real runner room for a job, in bytes.
pub const MEMORY_LIMIT: u64 = 256 << 20;
/// A step's script in which one process outgrows [`MEMORY_LIMIT`]. It exits 137 if that is killed.
pub const ONE_BIG_PROCESS: &str = "rig hog 320";
/// A step's script in which forty processes, each smaller than the runner's, outgrow [`MEMORY_LIMIT`] together. It exits
/// 137 as soon as one is killed.
pub const FORTY_SMALL_PROCESSES: &str = "rig hog 8 --processes 40";

/// Has each of `processes` children take `mebibytes`, and returns 0 once they all hold that much, or what a shell would
/// for the first that is killed. The children die with the caller, which must have only one thread.
pub fn hog(mebibytes: usize, processes: usize) -> io::Result<i32> {
    for _ in 0..processes {
        // SAFETY: the caller has one thread, so the child can find no lock held.
        if let ForkResult::Child = unsafe { fork() }? {
            set_pdeathsig(Signal::SIGKILL)?;
            let _held = black_box(vec![1u8; mebibytes << 20]);
            raise(Signal::SIGSTOP)?;
            return Ok(0);
        }
    }
    for _ in 0..processes {
        if let WaitStatus::Signaled(_, signal, _) = waitpid(None, Some(WaitPidFlag::WUNTRACED))? {
            return Ok(128 + signal as i32);
        }
    }
    Ok(0)
}
