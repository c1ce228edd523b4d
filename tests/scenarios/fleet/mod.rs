//! The commands that run outside the runner pods. The tests of `inject` are in `tests/inject/`.

mod oom_group;
pub mod relay;
mod relay_pods;
pub mod rerun;
mod sweep;
pub mod watch;
