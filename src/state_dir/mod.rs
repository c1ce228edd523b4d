//! The state dir, through which hooks and sidecars find the supervisor. This module has both the supervisor's side and
//! the clients' side. `docs/stop.md` gives the format, which other versions of the program also read.

mod claim;
mod client;
mod control;
mod hold;
mod location;
mod protocol;

pub use claim::{ClaimError, StateDir, Upkeep};
pub use client::{RequestedStop, StopRequest, read_status, request_stop, wait_while_held};
pub use control::{Control, StopCall};
pub use hold::{HOLD_POLL, HoldState, await_release};
pub use location::{IN_THE_HOME, Location};
pub use protocol::{FORMAT_VERSION, write_status};
