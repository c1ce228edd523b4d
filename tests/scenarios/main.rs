//! Black-box tests of the real binary in the rig's pods. Each scenario is judged by what the mock GitHub recorded. With
//! `RIG_RUNNER_DIR` the scenarios use a real actions/runner.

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
