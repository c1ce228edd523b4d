//! What we know about actions/runner: its directory, its files, its commands and its traces.

pub mod home;
mod logs;
#[cfg(test)]
mod replay;
mod watch;

pub use logs::{JobIdentity, StatusLine, watch_stdout};
pub use watch::{
    Closed, Discovery, Gate, PerfLocation, PodWatcher, Provenance, RunnerSnapshot, RunningJob, Snapshot, UsedHome,
    role_of,
};
