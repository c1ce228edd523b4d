//! The policy in simulated time.

mod deadlines;
mod properties;
mod script;
mod stories;
mod world;
