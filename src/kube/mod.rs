//! Our own pod in the Kubernetes API. Nothing here can delay or fail a job.

mod annotations;
mod grace_period;
mod guard;
mod pod;

pub use grace_period::GraceReader;
pub use guard::Guard;
pub use pod::OwnPod;
