//! Turns environment variables into typed, validated settings. No other module reads the environment.
//!
//! `variables/` declares every variable, and `commands.rs` has the entry point for each command. The code that reads
//! the variables is sorted by who defines them: `ours/`, `other_programs/` and `legacy_arc/`. `registration.rs` and
//! `startup.rs` combine variables of all three kinds.

mod commands;
mod environment;
mod legacy_arc;
mod other_programs;
mod ours;
mod reader;
mod registration;
mod runner_environment;
mod spelling;
mod startup;
#[cfg(test)]
mod tests;
mod values;
pub mod variables;

pub use commands::{
    ManagedSettings, Reading, RerunSettings, Supervision, WrapSettings, home, job_pods, log_style, managed, mesh,
    misspelt, own_pod, relay, rerun, state_location, sweep, termination_log, wrapped,
};
pub use environment::Environment;
