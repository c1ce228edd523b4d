//! The policy in simulated time.

mod deadlines;
mod properties;
mod stories;
mod world;
