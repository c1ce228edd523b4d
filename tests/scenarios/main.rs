//! The real binary from outside, in the rig's pods. The mock GitHub judges each scenario.
//! `RIG_RUNNER_DIR` runs them over a real actions/runner.

mod abort;
mod annotations;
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
mod last_call;
mod listener_exits;
mod network;
mod notices;
mod plain_init;
mod pod_grace_period;
mod probes;
mod retirement;
mod scene;
mod secrets;
mod self_update;
mod sidecars;
mod startup;
mod stop_file;
mod sweep;
mod wrap;
