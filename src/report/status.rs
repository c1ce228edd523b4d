//! `status.json`. Fields may be added, and never removed or changed.

use std::time::SystemTime;

use serde::Serialize;

use crate::handshake::FORMAT_VERSION;
use crate::lifecycle::{Deadlines, Phase};
use crate::runner::Identity;

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
pub struct Status {
    version: u32,
    phase: &'static str,
    runner: Option<RunnerInfo>,
    job: Option<JobInfo>,
    deadlines: Option<WallDeadlines>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct RunnerInfo {
    name: Option<String>,
    id: Option<u64>,
    ephemeral: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize)]
pub struct JobInfo {
    pub name: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub result: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
struct WallDeadlines {
    job: String,
    exit: String,
}

impl Status {
    pub fn new(
        phase: Phase,
        runner: Option<&Identity>,
        job: Option<JobInfo>,
        deadlines: Option<Deadlines>,
        started: SystemTime,
    ) -> Self {
        let wall = |time| humantime::format_rfc3339_millis(started + time).to_string();
        Self {
            version: FORMAT_VERSION,
            phase: phase.name(),
            runner: runner.map(|runner| RunnerInfo {
                name: runner.name.clone(),
                id: runner.id,
                ephemeral: runner.ephemeral,
            }),
            job,
            deadlines: deadlines.map(|deadlines| WallDeadlines { job: wall(deadlines.job), exit: wall(deadlines.end) }),
        }
    }
}

impl std::fmt::Display for JobInfo {
    /// The name is the workflow author's text, so it is quoted and escaped.
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        match &self.name {
            Some(name) => write!(out, "job {name:?}"),
            None => write!(out, "the job"),
        }
    }
}
