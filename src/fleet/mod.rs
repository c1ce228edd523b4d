//! What runs beside the runner pods.

mod relay;
mod rerun;
mod sweep;

pub use relay::Relay;
pub use rerun::{Rerun, RerunPolicy, WorkflowGlob};
pub use sweep::Sweep;
