//! The runner's home directory: its paths, its registration files, and the commands that are run in it.

mod commands;
pub mod dot_env;
mod identity;
mod jit;
mod lock;
mod paths;
mod registration_files;
pub mod route_cache;

#[cfg(test)]
pub use commands::refusal;
pub use commands::{Commands, Refusal, RunnerConfig, exit_cause};
pub use identity::{Identity, Registered};
pub use jit::JitConfig;
pub use lock::HomeLock;
pub use paths::Home;
pub use registration_files::RegistrationFiles;
