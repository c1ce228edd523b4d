//! The long-running code in a runner's pod: the event loop, the managed and wrap modes that it drives, and the
//! `sidecar` command's own loop. The decisions about the runner are made in `crate::lifecycle`; this module does the
//! I/O.

mod event_loop;
mod grace_period;
mod job_notice;
mod job_pods;
mod kill_timer;
mod managed;
mod notices;
mod notifier;
mod oom_killer;
mod own_hook;
pub mod registration;
pub mod report;
mod requests;
mod sidecar;
mod signaller;
pub mod startup;
pub mod stop_signal;
mod watchdog;
mod watcher;
mod witness;
mod workload;
mod wrapped;

pub use event_loop::Supervisor;
pub use grace_period::GraceReader;
pub use job_pods::{JobPods, stop_job_pods};
pub use kill_timer::KillTimer;
pub use managed::ManagedRunner;
pub use notifier::{Notifier, NotifierPlan};
pub use oom_killer::OomSetup;
pub use own_hook::OwnHook;
pub use requests::Requests;
pub use sidecar::{Sidecar, until_stopped_alone};
pub use witness::{WitnessPlan, Witnesses};
pub use wrapped::{WrapPlan, WrappedCommand};
