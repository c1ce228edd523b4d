//! What runs beside the runner pods.

mod inject;
pub mod manifest;
mod relay;
mod rerun;
mod retry;
mod sweep;

pub use inject::{Fleet, Injection, Review};
pub use relay::Relay;
pub use rerun::{Rerun, RerunPolicy, WorkflowGlob};
pub use sweep::Sweep;
