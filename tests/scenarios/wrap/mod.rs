//! Wrap mode: the supervisor in front of the user's own command.

pub mod deregistration;
mod launchers;
mod plain_init;
pub mod scripts;
mod several_listeners;
