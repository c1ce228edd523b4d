//! The commands that run outside the runner pods. The tests of `inject` are in `tests/inject/`.

mod relay;
pub mod rerun;
mod rerun_every;
mod sweep;
