//! `watch`: follows a cluster's runner pods, and counts what became of each job.
//!
//! `tracker` decides when a job is settled, and `verdict` what became of it. Neither does I/O or reads a clock.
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
#[cfg(test)]
mod tests;
mod tracker;
mod verdict;

pub use service::{Watch, WatchConfig};
