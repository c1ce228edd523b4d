//! Everything that is specific to GitHub's runner (actions/runner): its home directory and commands (`home`), the
//! parsers for its logs (`logs`), and the watchers that combine logs and processes into snapshots (`watch`).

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
