//! The duties of PID 1, and other plain work with the operating system: processes, signals, threads, files and waits.
//! This is the only module that starts processes, and the only one with unsafe code.

#![allow(unsafe_code)]

pub mod blind_spot;
mod capture;
mod children;
mod command;
pub mod container;
pub mod duration;
mod environ;
mod file_watch;
pub mod files;
mod lease;
mod pipes;
mod process;
mod scheduling;
pub mod secret;
mod signals;
mod stat;
mod stdout_pump;
mod table;
mod threads;
mod tools;
mod user;
pub mod wait;

use std::os::fd::OwnedFd;

pub use capture::Captured;
pub use children::{Child, Children, exit_code, is_shortage};
pub use command::Command;
pub use environ::{use_plain_name_lookup, wipe_variables};
pub use file_watch::{FileWatch, UNWATCHED_FILES_POLL, WatchedFiles};
pub use lease::Lease;
pub use pipes::PipeEnd;
pub use process::{Process, proc_is_ours};
pub use signals::{Received, Signals, hold_signals, release_signals};
pub use stdout_pump::{Relay, write_all, write_without_waiting};
pub use table::ProcessTable;
pub use threads::{Pending, keep_threads, lock, off_loop, start_thread};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
pub use tools::Tools;
pub use user::User;

/// Ends the process at once, whatever its other threads are doing or have locked.
pub fn exit_now(code: u8) -> ! {
    // SAFETY: `_exit` runs no code of ours, and touches no memory.
    unsafe { libc::_exit(code.into()) }
}

/// Lets the runtime wait until `fd` can be read.
pub fn pollable(fd: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, until the `AsyncFd` that owns it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}
