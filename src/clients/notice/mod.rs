//! Reads stop notices, which warn that the machine is about to go away. No source is polled unless it is configured.

mod aws;
mod azure;
mod cloud;
mod file;
mod gcp;
mod metadata;
pub mod oom_group;
mod pace;
pub mod relayed;
mod source;
mod watcher;

pub use cloud::Cloud;
pub use source::{GKE_WARNING, Health, Notice, NoticeConfig, NoticeSource, PodDeletion, SourceState, time_left};
