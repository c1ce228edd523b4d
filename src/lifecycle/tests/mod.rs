//! The policy in simulated time.

mod properties;
mod stories;
mod world;
