//! What runs in a runner's pod: the event loop, its two modes, and the sidecar.

mod event_loop;
mod grace_period;
mod job_notice;
mod managed;
mod notifier;
pub mod registration;
pub mod report;
mod requests;
mod sidecar;
mod signaller;
pub mod startup;
pub mod stop_signal;
mod watchdog;
mod watcher;
mod workload;
mod wrapped;

pub use event_loop::Supervisor;
pub use grace_period::GraceReader;
pub use managed::ManagedRunner;
pub use notifier::{Notifier, NotifierPlan};
pub use requests::Requests;
pub use sidecar::Sidecar;
pub use wrapped::{WrapPlan, WrappedCommand};
