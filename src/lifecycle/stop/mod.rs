//! What a stop request is, and which deadlines follow from it. This is arithmetic, with no state.

mod deadlines;
mod schedule;

pub use deadlines::{Deadlines, GracePeriod, StopLimits, Timing};
pub use schedule::{DeadlineSource, Schedule};
