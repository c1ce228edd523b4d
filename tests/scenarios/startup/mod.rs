//! From the container's start to a runner that is listening.

mod check;
mod command_line;
mod credentials;
mod docker;
mod failures;
mod images;
mod init;
mod network;
mod second_supervisor;
mod stop_signal;
mod warnings;
