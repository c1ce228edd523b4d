//! `watch`: follows a cluster's runner pods, and counts what became of each job.
//!
//! `tracker` keeps what is known of each `pod` and `ephemeral_runner`, `settlement` decides when a job is counted, and
//! `verdict` what became of it. None of those does I/O or reads a clock.
//! `service` feeds them from the API server, and passes the results to `metrics` and `outputs`.

mod checkpoint;
mod ephemeral_runner;
mod lease;
mod metrics;
mod objects;
mod outputs;
mod pod;
mod record;
mod scale_set;
mod service;
mod settlement;
mod stream;
#[cfg(test)]
mod tests;
mod tracker;
mod verdict;

pub use service::{Watch, WatchConfig};
