//! Our own pod in the Kubernetes API. Nothing here can delay or fail a job.

pub mod annotations;
mod grace_period;
mod pod;

pub use grace_period::GraceReader;
pub use pod::OwnPod;
