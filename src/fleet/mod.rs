//! The commands that run outside the runner pods: `inject`, `relay`, `rerun` and `sweep`.

mod inject;
pub mod manifest;
mod relay;
mod rerun;
mod retry;
mod sweep;

pub use inject::{Delivery, Findings, Injection, Input, Review, Task, Variables, Verdict};
pub use relay::{PodWatch, Relay};
pub use rerun::{Rerun, RerunPolicy, WorkflowGlob};
pub use sweep::Sweep;
