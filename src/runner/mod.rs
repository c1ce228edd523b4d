//! What we know about actions/runner: its directory, its files, its commands and its traces.

mod changes;
mod commands;
mod evidence;
mod home;
mod identity;
mod jit;
mod job_message;
mod lines;
mod logs;
mod perf_space;
mod registration_files;
mod stdout;
mod step;
mod traces;

pub use changes::Changes;
pub use commands::{Commands, Enrolment, Refusal, exit_cause};
pub use evidence::{LISTENER_NAME, Observer, RunningJob, Sighting};
pub use home::Home;
pub use identity::Identity;
pub use jit::JitConfig;
pub use job_message::JobIdentity;
pub use logs::tail;
pub use perf_space::PerfSpace;
pub use registration_files::RegistrationFiles;
pub use stdout::{Notice, watch_stdout};
