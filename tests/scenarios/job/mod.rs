//! What a job that a stop ends is told, and what GitHub is told of it.

mod annotations;
mod cleanup;
mod disk;
mod docker;
mod job_pod;
mod losses;
pub mod memory;
mod reports;
mod step_output;
mod stop_file;
