//! The real binary from outside, in the rig's pods. The mock GitHub judges each scenario.
//! `RIG_RUNNER_DIR` runs them over a real actions/runner.

mod fixtures;
mod fleet;
mod hostile;
mod job;
mod promises;
mod report;
mod scene;
mod startup;
mod stop;
mod wrap;
