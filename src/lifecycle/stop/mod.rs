//! The kinds of stop request, and the deadlines that follow from a request. This module only calculates, and keeps no
//! state.

mod deadlines;
mod request;
mod schedule;

pub use deadlines::{Deadlines, GracePeriod, PeriodEnd, StopLimits, Timing};
pub use request::{Deletion, PodReading, ReceivedRequest, Request};
pub use schedule::{CachedReading, Circumstances, DeadlineSource, Schedule};
