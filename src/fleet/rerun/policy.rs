//! What the operator allows to run again.

use std::time::Duration;

use super::patterns::{Patterns, file_name};
use crate::clients::github::{Run, Timestamp};

/// GitHub does not restart a run that was created longer ago than this.
pub const LONGEST_AGE: Duration = Duration::from_secs(30 * 24 * 3600);

pub struct RerunPolicy {
    pub workflows: Patterns,
    pub repositories: Patterns,
    pub events: Patterns,
    pub ignored_jobs: Patterns,
    pub max_age: Duration,
    pub max_attempts: u32,
    pub max_per_hour: u32,
}

impl RerunPolicy {
    pub(super) fn has_opted_in(&self, run: &Run) -> bool {
        self.workflows.choose_name(file_name(&run.path))
    }

    pub(super) fn is_recent(&self, end: Timestamp, now: Timestamp) -> bool {
        end >= now.minus(self.max_age)
    }
}
