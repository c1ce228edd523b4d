//! The docker daemon: checking whether it is up, and running it in the runner's own container.

mod client;
mod daemon;

pub use client::{Address, Container, Endpoint, Events, Socket};
pub use daemon::{Daemon, DaemonConfig, DaemonPlan};
