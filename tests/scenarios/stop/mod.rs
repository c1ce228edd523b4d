//! How a runner stops: the drain, the abort, the last call, the deregistration and the release of its sidecars.

mod abort;
pub mod controls;
mod deletions;
mod deregistration;
mod drain;
mod endings;
mod ghes;
mod job_pods;
mod last_call;
mod lingering;
mod listener_exits;
pub mod notices;
mod own_hooks;
mod pod_grace_period;
mod retirement;
mod self_update;
mod sidecars;
mod silent_source;
mod soak_seeds;
