//! Follows one runner's job to its end, and ends the job if its time runs out.

mod abort;
mod cleanup;
mod inquiry;
mod tracker;

pub use abort::Listener;
pub use tracker::JobTracker;
