//! One runner's job: following it to its end, and ending it when it is out of time.

mod abort;
mod cleanup;
mod tracker;

pub use abort::Listener;
pub use tracker::JobTracker;
