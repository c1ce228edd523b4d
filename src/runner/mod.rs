//! What we know about actions/runner: its directory, its files, its commands and its traces.

mod commands;
mod discovery;
pub mod dot_env;
mod entry;
mod entrypoint;
pub mod gate;
mod home;
mod home_lock;
mod identity;
mod jit;
mod job_message;
mod lines;
mod listener_trace;
mod logs;
mod observer;
mod perf_dir;
mod perf_space;
mod poll_trace;
mod process_log;
mod proof;
mod registration_files;
#[cfg(test)]
mod replay;
pub mod route_cache;
mod stdout;
mod step;
mod survey;
mod texts;
mod unsettled;
mod view;
mod worker_trace;

pub use commands::{Commands, Enrolment, Refusal, exit_cause};
pub use discovery::{Discovery, Provenance, UsedHome};
pub use entrypoint::role_of;
pub use home::Home;
pub use home_lock::HomeLock;
pub use identity::{Identity, Registered};
pub use jit::JitConfig;
pub use job_message::JobIdentity;
pub use perf_dir::PerfPlace;
pub use registration_files::RegistrationFiles;
pub use stdout::{StatusLine, watch_stdout};
pub use survey::{Snapshot, Survey};
pub use view::{RunnerView, RunningJob};
