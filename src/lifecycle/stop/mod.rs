//! What a stop request is, and which deadlines follow from it. This is arithmetic, with no state.

mod deadlines;
mod request;
mod schedule;

pub use deadlines::{Deadlines, GracePeriod, StopLimits, Timing};
pub use request::{Arrival, Deletion, PodReading, Request};
pub use schedule::{DeadlineSource, Known, Schedule};
