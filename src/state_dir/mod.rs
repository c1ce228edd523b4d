//! The state dir, from both sides. `docs/stop.md` gives its format, which other versions read.

mod claim;
mod client;
mod control;
mod hold;
mod location;
mod protocol;

pub use claim::{ClaimError, StateDir, Upkeep};
pub use client::{StopRequest, read_status, request_stop, wait_while_held};
pub use control::{Control, StopCall};
pub use hold::{HOLD_POLL, HoldState, await_release};
pub use location::Location;
pub use protocol::{FORMAT_VERSION, write_status};
