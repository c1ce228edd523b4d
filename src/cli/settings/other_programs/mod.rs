//! Reads the variables that the runner, docker, Kubernetes and common conventions define.

pub mod connections;
pub mod job_pod;
