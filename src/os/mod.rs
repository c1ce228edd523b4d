//! The duties of PID 1, and other general work with the operating system: processes, signals, threads, files and waits.
//! This is the only module that starts processes, and the only module with unsafe code.

#![allow(unsafe_code)]

pub mod blind_spot;
pub mod cgroup;
mod children;
mod command;
pub mod container;
mod detach;
pub mod duration;
mod exit_status;
mod file_watch;
pub mod files;
mod lease;
pub mod libyaml;
mod own_process;
mod pipes;
mod process;
mod program_watch;
pub mod secret;
mod signals;
mod stat;
mod stdout_pump;
mod threads;
mod tools;
mod user;
pub mod wait;

pub use children::{Child, Children, KillOnDrop, exit_code};
pub use command::Command;
pub use detach::detach;
pub use file_watch::{FileWatch, UNWATCHED_FILES_POLL, WatchedFiles};
pub use lease::Lease;
pub use own_process::{exit_now, use_plain_name_lookup, wipe_variables};
pub use pipes::PipeEnd;
pub use process::{Process, ProcessTable, proc_is_ours};
pub use program_watch::{ProgramWatch, Runs};
pub use signals::{Received, Signals, hold_signals, release_signals};
pub use stdout_pump::{StdoutPump, write_all, write_without_waiting};
pub use threads::{Pending, keep_threads, lock, off_loop, start_thread};
pub use tools::{Captured, Tools};
pub use user::User;
