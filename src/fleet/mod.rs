//! What runs beside the runner pods.

mod relay;
mod sweep;

pub use relay::Relay;
pub use sweep::Sweep;
