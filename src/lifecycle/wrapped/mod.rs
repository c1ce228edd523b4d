//! The state machine of wrap mode, which drains the runners that the user's own script starts. If the script starts no
//! runner, the supervisor acts as a plain init.
//!
//! Wrap mode keeps a Listener from acquiring a job with the gate, a lease on the perf file, and never with SIGSTOP.
//! `sudo` and `su` stop themselves when their child stops, and a shell with job control treats a stopped child as
//! having ended, with status 147.

mod last_exit;
mod messages;
mod mode;

pub use messages::{Action, CommandEvidence, Event, Task};
pub use mode::{WrapMode, WrapPolicy};
