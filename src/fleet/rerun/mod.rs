//! `rerun`: restarts workflow runs that lost a job to a stop or a dead node. No state is kept on disk: the evidence is
//! in GitHub, and a run's attempt number is the only counter.

mod case;
mod decision;
mod listing;
mod marks;
mod outcome;
mod round;
mod service;
#[cfg(test)]
mod tests;
mod workflows;

pub use decision::RerunPolicy;
pub use round::Rerun;
pub use workflows::WorkflowGlob;
