//! The runner's logs and its stdout: the texts that are matched, and the parsers that follow them.

mod entry;
mod exit_code;
mod follow;
mod job_message;
mod lines;
mod listener_trace;
mod process_log;
pub mod proof;
mod stdout;
pub mod texts;
mod worker_trace;

#[cfg(test)]
pub use entry::Entry;
pub use entry::may_begin;
pub use exit_code::cause_of_exit_code;
pub use follow::{Log, LogFile};
pub use job_message::JobIdentity;
pub use listener_trace::{Handover, ListenerTrace};
pub use process_log::{FIRST_LOG_LINE, ProcessLog};
pub use stdout::{StatusLine, watch_stdout};
pub use worker_trace::WorkerTrace;
