//! Everything that is specific to GitHub's runner (actions/runner): its home directory and commands (`home`), its
//! `container_hooks`, the parsers for its logs (`logs`), and the watchers that combine logs and processes into snapshots
//! (`watch`).

pub mod container_hooks;
pub mod home;
mod logs;
#[cfg(test)]
mod replay;
mod watch;

pub use logs::{JobIdentity, StatusLine, watch_stdout};
pub use watch::{
    Discovery, Gate, GateGuard, JOB_VARIABLE, PerfLocation, PodSnapshot, PodWatcher, Provenance, Receipt, ReportGate,
    RunnerSnapshot, RunningJob, StepLogs, UsedHome, role_of,
};
