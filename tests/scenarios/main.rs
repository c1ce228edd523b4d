//! The real binary from outside, in the rig's pods. The mock GitHub judges each scenario.
//! `RIG_RUNNER_DIR` runs them over a real actions/runner.

mod abort;
mod controls;
mod deregistration;
mod drain;
mod init;
mod listener_exits;
mod scene;
mod secrets;
mod sidecars;
mod startup;
