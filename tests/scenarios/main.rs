//! The real binary from outside, in the rig's pods. The mock GitHub judges each scenario.
//! `RIG_RUNNER_DIR` runs them over a real actions/runner.

mod abort;
mod check;
mod cleanup;
mod closing_record;
mod controls;
mod credentials;
mod deregistration;
mod docker;
mod drain;
mod event_hook;
mod fixtures;
mod images;
mod init;
mod listener_exits;
mod network;
mod notices;
mod plain_init;
mod probes;
mod retirement;
mod scene;
mod secrets;
mod self_update;
mod sidecars;
mod startup;
mod sweep;
mod wrap;
