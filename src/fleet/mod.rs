//! The commands that run outside the runner pods: `inject`, `relay`, `rerun`, `sweep` and `watch`.

mod inject;
pub mod manifest;
mod relay;
mod rerun;
mod retry;
mod sweep;
mod watch;

pub use inject::{Delivery, Findings, Injection, Input, Review, Task, Variables, Verdict};
pub use relay::{OomGroups, PodWatch, Relay};
pub use rerun::{LONGEST_AGE, Pattern, Patterns, Rerun, RerunPolicy};
pub use sweep::Sweep;
pub use watch::{Watch, WatchConfig};
