//! What we know about actions/runner: its directory, its files, its commands and its traces.

mod commands;
mod discovery;
mod entrypoint;
pub mod gate;
mod home;
mod home_lock;
mod identity;
mod jit;
mod job_message;
mod lines;
mod logs;
mod observer;
mod perf_space;
mod perf_watch;
mod registration_files;
mod stdout;
mod step;
mod survey;
mod traces;
mod view;

pub use commands::{Commands, Enrolment, Refusal, exit_cause};
pub use discovery::{Discovery, UsedHome};
pub use home::Home;
pub use home_lock::HomeLock;
pub use identity::Identity;
pub use jit::JitConfig;
pub use job_message::JobIdentity;
pub use logs::tail;
pub use perf_watch::PerfWatch;
pub use registration_files::RegistrationFiles;
pub use stdout::{StatusLine, watch_stdout};
pub use survey::{Snapshot, Survey};
pub use view::{JobDetails, RunnerView, RunningJob};

const LISTENER_NAME: &str = "Runner.Listener";
const WORKER_NAME: &str = "Runner.Worker";
/// In `RUNNER_PERFLOG`. Every Listener that has the same directory appends to this one file.
const PERF_FILE: &str = "Runner.perf";
