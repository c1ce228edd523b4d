//! Reads legacy ARC's variables by the rules of its entrypoint scripts.

pub mod image;
pub mod target;
