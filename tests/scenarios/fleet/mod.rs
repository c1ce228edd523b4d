//! The commands that run outside the runner pods. The tests of `inject` are in `tests/inject/`.

pub mod relay;
mod relay_pods;
pub mod rerun;
mod rerun_every;
mod sweep;
pub mod watch;
