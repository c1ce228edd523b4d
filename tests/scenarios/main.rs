//! The real binary from outside, in the rig's pods. The mock GitHub judges each scenario.
//! `RIG_RUNNER_DIR` runs them over a real actions/runner.

mod abort;
mod cleanup;
mod closing_record;
mod controls;
mod deregistration;
mod drain;
mod event_hook;
mod init;
mod listener_exits;
mod notices;
mod probes;
mod retirement;
mod scene;
mod secrets;
mod sidecars;
mod startup;
