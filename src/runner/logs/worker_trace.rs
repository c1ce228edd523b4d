//! Parses a Worker's log: its job, its steps, its cancellation and its report.
//!
//! Any word in the log may be masked as a secret, so lines are matched cautiously. A line that allows a step to be
//! ended must match in full. A line that forbids ending a step counts even if a mask makes the match only possible.

use std::path::PathBuf;
use std::time::SystemTime;

use super::entry::{Entry, may_begin};
use super::job_message::JobMessage;
use super::texts::{MASK, source, worker};
use crate::lifecycle::{Cancellation, JobEvidence};

/// The most actions that are recorded for one job. All further actions count as a single unknown action.
const MAX_ACTIONS: usize = 256;

/// What one Worker's log has shown so far.
#[derive(Debug, Default)]
pub struct WorkerTrace {
    pub message: JobMessage,
    /// The whole job message has been read.
    pub has_job: bool,
    /// The current step is neither a post step nor one of the runner's own teardown steps.
    pub in_main_step: bool,
    /// For each action that a step has loaded: its directory, if the log shows that, and whether the current step
    /// loaded it.
    pub actions: Vec<(Option<PathBuf>, bool)>,
    /// The current step is a composite action, and one of its inner steps has failed.
    pub composite_failed: bool,
    /// The job has failed or been cancelled, so only cleanup steps will run from now on.
    pub failed: bool,
    /// How many steps have failed with `continue-on-error`.
    pub forgiven: u32,
    /// The Listener has told the Worker to cancel the job.
    pub told_to_cancel: bool,
    /// When a SIGTERM began the Worker's shutdown. None if a message from the Listener began the shutdown; a SIGTERM
    /// after that ends the Worker immediately.
    pub sigterm_at: Option<SystemTime>,
    pub result: Option<String>,
    pub report: OwnReport,
    pub steps_begun: u32,
    failed_at: Option<u32>,
    went_on: bool,
    in_message: bool,
    /// The previous entry was the one that logs the Listener's message to cancel.
    just_told: bool,
    shutting_down: bool,
    step_cancelled: bool,
}

/// What the log shows of the Worker's report to GitHub. No line is logged when the report succeeds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct OwnReport {
    pub may_have_begun: bool,
    pub begun: bool,
    pub an_attempt_failed: bool,
    failed_attempts: u32,
    refused: bool,
    pub given_up: bool,
    pub over: bool,
}

impl OwnReport {
    const MAX_ATTEMPTS: u32 = 5;

    pub fn may_have_run_out_of_attempts(&self) -> bool {
        self.refused || self.failed_attempts >= Self::MAX_ATTEMPTS
    }

    /// Whether a Worker that has exited did so in the middle of its report. The report may then have reached GitHub,
    /// though nothing proves it.
    pub fn was_cut_short(&self) -> bool {
        self.begun && !self.over && !self.an_attempt_failed
    }
}

impl WorkerTrace {
    pub fn log_line(&mut self, line: &str) {
        let Some(entry) = Entry::parse(line) else {
            if self.in_message {
                self.message.line(line);
            }
            return;
        };
        self.has_job |= std::mem::take(&mut self.in_message);
        let (may_be, just_told) = (|words| may_begin(entry.text, words), std::mem::take(&mut self.just_told));
        match entry.source {
            // A Worker appends to the log of another Worker that began in the same second, so each version line starts
            // the trace afresh.
            source::WORKER if entry.begins(worker::VERSION) => *self = Self::default(),
            source::WORKER if entry.is_error => self.report.given_up = true,
            source::WORKER if entry.begins(worker::JOB_MESSAGE) => self.in_message = !self.has_job,
            source::WORKER if entry.begins(worker::COMPLETED) => self.report.over = true,
            source::WORKER if self.has_job && may_be(worker::TOLD_TO_CANCEL) => {
                (self.told_to_cancel, self.just_told) = (true, true)
            }
            source::HOST if entry.begins(worker::SHUTTING_DOWN) && !self.shutting_down => {
                (self.shutting_down, self.sigterm_at) = (true, entry.time().filter(|_| !just_told))
            }
            source::JOB => self.job_entry(entry),
            source::STEPS => self.steps_entry(entry),
            source::ACTIONS if self.steps_begun > 0 && may_be(worker::ACTION_LOADED) => self.action_loaded(entry),
            source::COMPOSITE if may_be(worker::COMPOSITE_FAILED) => self.composite_failed = true,
            source::STEP if may_be(worker::STEP_FORGIVEN) => self.forgiven = self.forgiven.saturating_add(1),
            _ => {}
        }
    }

    pub fn was_reporting_a_success(&self) -> bool {
        let passed = self.result.as_deref().is_some_and(|result| result.starts_with("succeeded"));
        passed && self.report.begun && !self.report.given_up
    }

    pub fn evidence(&self) -> JobEvidence {
        JobEvidence {
            steps_begun: self.steps_begun,
            failed_at: self.failed_at,
            went_on: self.went_on,
            told_to_cancel: self.told_to_cancel,
            ends_badly: self.result.as_deref().is_some_and(|result| !result.starts_with("succeeded")),
            may_be_reported: self.report.begun && !self.report.an_attempt_failed,
        }
    }

    pub fn cancellation(&self) -> Cancellation {
        if self.step_cancelled {
            Cancellation::Underway
        } else if self.has_job && !self.shutting_down {
            Cancellation::NotYet
        } else {
            Cancellation::Unknown
        }
    }

    /// Records that the job has failed. A step that a cancellation ends fails too, but not by itself.
    fn note_failure(&mut self) {
        if !self.told_to_cancel && !self.shutting_down {
            self.failed_at.get_or_insert(self.steps_begun);
        }
    }

    fn job_entry(&mut self, entry: Entry) {
        if entry.begins(worker::SET_UP_FAILED) {
            self.result = Some("failed".into());
        } else if entry.begins(worker::SET_UP_CANCELLED) {
            self.result = Some("canceled".into());
        }
        if let Some(result) = entry.text.strip_prefix(worker::RESULT) {
            self.result = Some(result.trim().to_lowercase()).filter(|result| !result.contains(MASK));
        }
        if entry.begins(worker::UPLOAD_FAILED) {
            self.result
                .iter_mut()
                .filter(|result| result.starts_with("succeeded"))
                .for_each(|result| *result = "failed".into());
        }
        if self.result.as_deref() == Some("failed") {
            self.note_failure();
        }
        let report = &mut self.report;
        report.may_have_begun |= may_begin(entry.text, worker::REPORTING);
        report.begun |= entry.begins(worker::REPORTING);
        report.an_attempt_failed |= report.may_have_begun && entry.is_error;
        report.failed_attempts = report.failed_attempts.saturating_add(entry.begins(worker::ATTEMPT_FAILED).into());
        report.refused |=
            report.an_attempt_failed && (entry.has(worker::UNAUTHORIZED) || entry.has(worker::JOB_NOT_FOUND));
        report.given_up |= entry.is_error && entry.has(worker::PLAN_GONE);
    }

    fn steps_entry(&mut self, entry: Entry) {
        if entry.begins(worker::STEP_CANCELLED) {
            // The Worker marks the job as failed just before this line. A cancellation from GitHub also logs the line,
            // so it counts only during a shutdown.
            self.step_cancelled = self.shutting_down;
        } else if let Some(state) = entry.text.strip_prefix(worker::JOB_STATE) {
            self.failed = state.starts_with(worker::FAILED) || state.starts_with(worker::CANCELED);
            if state.starts_with(worker::FAILED) {
                self.note_failure();
            }
        } else if let Some(name) = entry.text.strip_prefix(worker::STEP_BEGINS) {
            let tidying = [worker::POST_STEP, worker::STOP_CONTAINERS, worker::COMPLETED_HOOK];
            self.in_main_step = !tidying.iter().any(|words| may_begin(name, words));
            (self.steps_begun, self.composite_failed) = (self.steps_begun.saturating_add(1), false);
            self.actions.iter_mut().for_each(|(_, by_current_step)| *by_current_step = false);
        } else if may_begin(entry.text, worker::STEP_BEGINS) {
            self.in_main_step = false;
        }
        self.went_on |= self.failed_at.is_some() && may_begin(entry.text, worker::STEP_RUNS);
    }

    fn action_loaded(&mut self, entry: Entry) {
        let dir = entry.text.strip_prefix(worker::ACTION_LOADED).and_then(|rest| rest.strip_suffix('\''));
        let dir = dir.filter(|dir| !dir.contains(MASK) && self.actions.len() < MAX_ACTIONS).map(PathBuf::from);
        self.actions.retain(|(earlier, _)| *earlier != dir);
        self.actions.push((dir, true));
    }
}
