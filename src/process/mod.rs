//! The duties of PID 1. The only module that starts processes, and the only one with unsafe code.

#![allow(unsafe_code)]

mod children;
mod environ;
mod pipes;
mod relay;
mod signals;
mod tools;
mod tree;
mod user;

use std::os::fd::OwnedFd;

use tokio::io::Interest;
use tokio::io::unix::AsyncFd;

pub use children::{Captured, Child, Children, Command, exit_code};
pub use environ::{use_plain_name_lookup, wipe_variables};
pub use pipes::PipeEnd;
pub use relay::{Relay, write_all};
pub use signals::{Signals, hold_signals, release_signals};
pub use tools::Tools;
pub use tree::{Process, ProcessTable, proc_is_ours};
pub use user::User;

/// Lets the runtime wait until `fd` can be read.
pub fn pollable(fd: OwnedFd) -> std::io::Result<AsyncFd<OwnedFd>> {
    // SAFETY: an `OwnedFd` stays open, and the same, until the `AsyncFd` that owns it is dropped.
    Ok(unsafe { AsyncFd::register_with_interest(fd, Interest::READABLE) }?)
}
