//! Watches the runners of a pod through their processes, their logs and the perf file.
//!
//! The perf file is a timing log in `RUNNER_PERFLOG`. A Listener appends a line to it for each job message, before it
//! acquires the job.

mod discovery;
mod entrypoint;
mod gate;
mod pending_messages;
mod perf_file;
mod pod;
mod receipt;
mod report_gate;
mod runner;
mod snapshot;
mod step_logs;
mod steps;

pub use discovery::{Discovery, JOB_VARIABLE, Provenance, UsedHome};
pub use entrypoint::role_of;
pub use gate::{Gate, GateGuard};
#[cfg(test)]
pub use pending_messages::PendingMessages;
#[cfg(test)]
pub use perf_file::PerfLine;
pub use perf_file::PerfLocation;
pub use pod::{PodSnapshot, PodWatcher};
pub use receipt::Receipt;
pub use report_gate::ReportGate;
pub use snapshot::{RunnerSnapshot, RunningJob};
pub use step_logs::StepLogs;
