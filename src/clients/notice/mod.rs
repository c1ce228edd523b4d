//! Warnings that the machine is about to go away. No source is asked unless it is set.

mod aws;
mod azure;
mod file;
mod gcp;
mod metadata;
mod pace;
pub mod relayed;
mod source;
mod watcher;

pub use source::{GKE_WARNING, Health, Notice, NoticeSource, Notices, SourceState, time_left};
