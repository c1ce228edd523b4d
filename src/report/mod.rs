//! Views of what the lifecycle reports. Nothing here can delay or fail a job.

pub mod log;
mod narrate;
mod status;

use std::time::{Duration, SystemTime};

pub use narrate::{narrate_signal, narrate_start};
pub use status::{JobInfo, Status};

use crate::handshake::StateDir;
use crate::lifecycle::{Deadlines, Ending, Phase, Report, Time};
use crate::runner::Identity;

pub struct Reporter {
    /// The wall-clock time of `Time::ZERO`.
    started: SystemTime,
    wrapping: bool,
    runner: Option<Identity>,
    job: Option<JobInfo>,
    written: Option<Status>,
    status_failing: bool,
}

impl Reporter {
    pub fn new(wrapping: bool) -> Self {
        Self { started: SystemTime::now(), wrapping, runner: None, job: None, written: None, status_failing: false }
    }

    pub fn set_runner(&mut self, runner: Option<Identity>) {
        self.runner = runner;
    }

    pub fn set_job(&mut self, job: Option<JobInfo>) {
        self.job = job;
    }

    pub fn report(&mut self, report: &Report, now: Time) {
        if self.quiet() {
            return;
        }
        narrate::narrate(report, &self.runner.clone().unwrap_or_default(), &self.job.clone().unwrap_or_default(), now);
    }

    pub fn ended(&self, ending: &Ending) {
        if !self.quiet() {
            narrate::narrate_ending(ending);
        }
    }

    /// As a plain init, with no runner below us, we have nothing to say.
    fn quiet(&self) -> bool {
        self.wrapping && self.runner.is_none()
    }

    /// Replaces `status.json` if it would change.
    pub fn publish(&mut self, state_dir: &StateDir, phase: Phase, deadlines: Option<Deadlines>) {
        let job = self.job.clone().filter(|_| matches!(phase, Phase::Busy | Phase::Draining | Phase::Aborting));
        let status = Status::new(phase, self.runner.as_ref(), job, deadlines, self.started);
        if self.written.as_ref() == Some(&status) {
            return;
        }
        let result = serde_json::to_vec(&status).map_err(Into::into).and_then(|json| state_dir.write_status(&json));
        if let (Err(error), false) = (&result, self.status_failing) {
            tracing::warn!(
                "cannot write status.json in {}: {error}; it is out of date, and nothing else is affected",
                state_dir.path().display()
            );
        }
        self.status_failing = result.is_err();
        self.written = result.is_ok().then_some(status);
    }
}

/// `1.5s` below ten seconds, whole seconds above: `1h 30m 5s`.
pub fn human(duration: Duration) -> String {
    match duration.as_secs_f64() {
        seconds @ ..9.95 => format!("{}s", (seconds * 10.0).round() / 10.0),
        seconds => humantime::format_duration(Duration::from_secs(seconds.round() as u64)).to_string(),
    }
}
