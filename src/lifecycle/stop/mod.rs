//! What a stop request is, and which deadlines follow from it. This is arithmetic, with no state.

mod deadlines;
mod request;
mod schedule;

pub use deadlines::{Deadlines, GracePeriod, StopLimits, Timing};
pub use request::{Deletion, PodReading, ReceivedRequest, Request};
pub use schedule::{CachedReading, DeadlineSource, Schedule};
