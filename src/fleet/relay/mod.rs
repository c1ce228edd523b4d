//! `relay`: tells pods of their machine's stop notices, and each pod of its own deletion or eviction. One relay runs on
//! each node, on the host's network.

mod deletions;
mod evictions;
mod pod;
mod pod_watch;
mod server;

pub use pod_watch::PodWatch;
pub use server::Relay;
