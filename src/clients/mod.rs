//! One module for each outside system that the program talks to. None of them imports the lifecycle.

pub mod docker;
pub mod github;
pub mod http;
pub mod kube;
pub mod metrics;
pub mod notice;
