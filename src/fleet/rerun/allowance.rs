//! Counts the re-runs of the last hour, for `--max-per-hour`.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::clients::github::{Run, Timestamp};

const HOUR: Duration = Duration::from_secs(3600);

/// When each attempt began, by its run's id and its number.
#[derive(Default)]
pub struct Allowance(BTreeMap<(u64, u32), Timestamp>);

impl Allowance {
    /// Counts the attempts that a listed run has had after its first. This is how a new process learns of the re-runs
    /// before it, and it cannot tell them from those that people have started. A list gives only the start of the last
    /// attempt, so the others count from the run's creation.
    pub fn note_earlier(&mut self, run: &Run) {
        for attempt in 2..=run.run_attempt.min(MOST_ATTEMPTS) {
            let began = run.run_started_at.filter(|_| attempt == run.run_attempt).unwrap_or(run.created_at);
            self.0.insert((run.id, attempt), began);
        }
    }

    /// Whether the next attempt of `run` is within `limit`.
    pub fn has_room(&mut self, run: &Run, limit: u32, now: Timestamp) -> bool {
        self.0.retain(|_, began| *began > now.minus(HOUR));
        self.0.keys().filter(|attempt| **attempt != next_attempt(run)).count() < limit as usize
    }

    pub fn spend(&mut self, run: &Run, now: Timestamp) {
        self.0.insert(next_attempt(run), now);
    }
}

/// GitHub allows a run 50 re-runs.
const MOST_ATTEMPTS: u32 = 51;

fn next_attempt(run: &Run) -> (u64, u32) {
    (run.id, run.run_attempt.saturating_add(1))
}
