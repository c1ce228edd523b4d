//! Wrap mode: the supervisor in front of the user's own command.

pub mod deregistration;
mod environment;
mod launchers;
mod plain_init;
mod scale_set;
pub mod scripts;
mod several_listeners;
mod startup;
