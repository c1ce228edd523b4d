//! What runs beside the runner pods.

mod sweep;

pub use sweep::Sweep;
