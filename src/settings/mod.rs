//! From the environment to typed, checked settings. Nothing else reads the environment.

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

pub use commands::*;
pub use environment::Environment;
