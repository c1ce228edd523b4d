//! The policy in simulated time.
//!
//! A `Plan` says what will happen. The `World` plays it, with a GitHub, Listeners and the processes above them, and
//! knows the truth that the lifecycle only has evidence of. A `Life` is the loop between the two.

mod deadlines;
mod faults;
mod life;
mod managed_driver;
mod plan;
mod processes;
mod properties;
mod random;
mod runner;
mod stories;
mod stray_events;
mod world;
mod wrap_driver;
mod wrap_stories;
