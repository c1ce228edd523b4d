//! Tests of the tracker, in simulated time.

mod cluster;
mod properties;
mod recording;
mod stories;
