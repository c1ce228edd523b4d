//! Tests of the lifecycle in simulated time.
//!
//! A `Plan` describes a scenario. The `World` plays the plan, with a simulated GitHub, Listeners and the processes
//! above the Listeners. The `World` knows the true state, of which the lifecycle only sees evidence. A `Life` is one
//! run of the event loop between the `World` and the lifecycle.

mod deadlines;
mod deletions;
mod faults;
mod inquiries;
mod life;
mod managed_driver;
mod plan;
mod processes;
mod properties;
mod random;
mod runner;
mod scale_set;
mod stories;
mod stray_events;
mod world;
mod wrap_driver;
mod wrap_stories;
