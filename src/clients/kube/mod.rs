//! Clients of the Kubernetes API, with the pod's own service account.

mod api;
mod event;
mod follower;
mod object;
mod session;
mod transport;

pub use api::{Answer, Api, Call, CallError, Freshness, Kind, OwnPod};
pub use event::EvictionEvent;
#[cfg(test)]
pub use follower::Failure;
pub use follower::{Change, Follower, Selection};
pub use object::{Followed, Resource};
pub use session::Session;
