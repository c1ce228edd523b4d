//! Our own pod in the Kubernetes API. Nothing here can delay or fail a job.

pub mod annotations;
mod pod;

pub use pod::{Answer, Call, CallError, OwnPod};
