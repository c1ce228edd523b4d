//! `rerun`: restarts workflow runs that lost a job to the infrastructure, where there is proof that this is safe. No
//! state is kept on disk: the evidence is in GitHub, and a run's attempt number is the only counter.
//!
//! `decision` and the modules that it uses do no I/O and read no clock. `round` finds the runs through `listing`, and
//! `case` fetches what the decision asks for through `reader`, and carries the decision out.

mod allowance;
mod case;
mod decision;
mod deployments;
mod ending;
mod jobs;
mod listing;
mod marks;
mod newest;
mod outcome;
mod patterns;
mod policy;
mod reader;
mod reasons;
mod repositories;
mod round;
mod service;

pub use patterns::{Pattern, Patterns};
pub use policy::{LONGEST_AGE, RerunPolicy};
pub use round::Rerun;
