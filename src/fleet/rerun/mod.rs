//! Starts again the runs that stops have cost. No state is kept on disk: the evidence is in GitHub, and a run's
//! attempt is the only counter.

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
