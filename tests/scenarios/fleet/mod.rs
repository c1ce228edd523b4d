//! The commands that run beside the pods. `tests/inject/` has those of `inject`.

mod relay;
pub mod rerun;
mod rerun_every;
mod sweep;
