//! `relay`: tells pods of their machine's stop notices, and each pod of its own deletion or eviction. One relay runs on
//! each node, on the host's network.

mod cgroups;
mod deletions;
mod evictions;
mod oom_group;
mod pod;
mod pod_watch;
mod server;

pub use oom_group::OomGroups;
pub use pod_watch::PodWatch;
pub use server::Relay;
