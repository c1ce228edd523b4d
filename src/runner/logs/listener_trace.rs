//! Parses the Listener's log: its session, its job messages, what became of each Worker, and its failed polls of
//! GitHub.
//!
//! Any line can be missing from the log. A missing line must only ever make the supervisor wait, up to a timeout.

use std::time::{Duration, SystemTime};

use super::entry::Entry;
use super::exit_code::cause_of_exit_code;
use super::stdout::{self, StatusLine};
use super::texts::{listener, poll, source, status};
use crate::lifecycle::{ExitCause, PollFailure, timeouts};

/// What the log shows of the latest launch of the Listener.
#[derive(Debug, Default)]
pub struct ListenerTrace {
    pub version: Option<[u32; 3]>,
    /// How many launches the log has shown. All other fields describe the latest launch.
    pub launches: u32,
    pub listening: bool,
    /// The Listener gets jobs as on github.com: a message offers the job, and a separate call acquires it.
    pub uses_broker: bool,
    pub registration_gone: bool,
    /// The Listener has begun to exit, and no signal has told it to.
    pub quitting: bool,
    signalled: bool,
    /// How the Listener has said that it is ending.
    pub exit: Option<ExitCause>,
    pub polls: PollTrace,
    /// The last job message has neither become a Worker nor been dropped.
    pub message_pending: bool,
    pub messages: u32,
    /// How many job messages were dropped, and will never become a Worker.
    pub dropped: u32,
    pub job_name: Option<String>,
    /// How many `Running job:` lines the log has copied from stdout, including any that a line break in a job's name
    /// has forged.
    pub announcements: u32,
    /// How many Workers the Listener has started.
    pub handovers: u32,
    /// The latest handover, followed by the handover before it.
    recent: [Handover; 2],
}

/// What became of a job that the Listener has handed to a Worker.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Handover {
    /// GitHub has ended the job, and so has refused to renew it.
    pub dismissed: bool,
    pub worker_exit: Option<u32>,
    /// When the last child of the Listener exited.
    pub exit_at: Option<SystemTime>,
    pub report_for_worker: ReportForWorker,
    /// The Listener has finished with the job, so it has had its chance to report for the Worker.
    pub finished: bool,
    /// The Listener has also logged that it is idle. Until then, on GHES, it may still be closing the job's request.
    pub closed: bool,
}

/// The progress of the Listener's own report. The Listener reports the job as failed when the Worker's exit code is not
/// that of a job result.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum ReportForWorker {
    #[default]
    NotBegun,
    Underway,
    Failed,
    Accepted,
}

impl ListenerTrace {
    /// Returns the handover to the Worker with this number, counted from 1. Only the last two handovers are kept.
    pub fn handover(&self, number: u32) -> Option<Handover> {
        self.recent.get(self.handovers.checked_sub(number).filter(|_| number > 0)? as usize).copied()
    }

    pub fn log_line(&mut self, line: &str) {
        const DROP: [&str; 4] =
            [listener::SKIPPED, listener::SKIPPED_FOR_UPDATE, listener::NOT_ACQUIRED, listener::NOT_RENEWED];
        let Some(entry) = Entry::parse(line) else {
            self.announcements += u32::from(matches!(stdout::parse(line.as_bytes()), Some(StatusLine::Running { .. })));
            return;
        };
        self.polls.entry(entry);
        match entry.source {
            // A Listener appends to the log of a `configure` or a `run` that began in the same second, so each version
            // line starts the trace afresh.
            source::LISTENER if entry.begins(listener::VERSION) => {
                let mut numbers = entry.text[listener::VERSION.len()..].trim().split('.').map(str::parse);
                let version = Some([(); 3].map(|()| numbers.next().and_then(Result::ok).unwrap_or(0)));
                *self = Self { version, launches: self.launches + 1, ..Self::default() };
            }
            source::LISTENER if entry.begins(listener::EXITING) => {
                self.exit = entry.number_after(listener::EXITING).map(|code| cause_of_exit_code(code.cast_signed()))
            }
            source::LISTENER if entry.begins(listener::INTERRUPTED) => self.exit = Some(ExitCause::Finished),
            source::LISTENER if entry.is_error => {
                self.exit = Some(ExitCause::Exception);
                self.registration_gone |= entry.has(listener::RUNNER_NOT_FOUND) || entry.has(listener::AGENT_NOT_FOUND)
            }
            source::HOST if entry.begins(listener::SIGNALLED) => self.signalled = true,
            source::DISPATCHER if entry.begins(listener::DISPATCHER_ENDS) => self.quitting = !self.signalled,
            source::TERMINAL => self.terminal(entry),
            source::BROKER_POLLING | source::GHES_POLLING if entry.begins(listener::SESSION) => {
                self.uses_broker = entry.source == source::BROKER_POLLING;
                self.polls.connected();
            }
            source::BROKER_POLLING | source::GHES_POLLING if entry.begins(listener::ACKNOWLEDGING) => {
                self.message_came()
            }
            source::RUNNER if entry.begins(listener::JOB_DECRYPTED) => self.message_came(),
            source::DISPATCHER if !entry.is_error && entry.has(listener::JOB_RECEIVED) => self.message_came(),
            source::RUNNER | source::DISPATCHER if DROP.iter().any(|words| entry.begins(words)) => {
                (self.dropped, self.message_pending) = (self.dropped + 1, false);
            }
            source::DISPATCHER if entry.begins(listener::HANDING_OVER) => {
                (self.handovers, self.message_pending) = (self.handovers + 1, false);
                self.recent = [Handover::default(), self.recent[0]];
            }
            _ => self.recent[0].entry(entry),
        }
    }

    /// Records a job message. One message can produce several log lines, but is counted only once.
    fn message_came(&mut self) {
        self.messages += u32::from(!std::mem::replace(&mut self.message_pending, true));
        self.polls.connected();
    }

    /// Handles the log's copy of a line of stdout or stderr. In wrap mode the supervisor does not see those streams
    /// themselves.
    fn terminal(&mut self, entry: Entry) {
        if entry.begins(listener::STDERR) {
            self.registration_gone |= entry.has(listener::REGISTRATION_DELETED) || entry.has(listener::RUNNER_DELETED);
        }
        let Some(line) = entry.text.strip_prefix(listener::STDOUT) else { return };
        match stdout::parse(line.as_bytes()) {
            Some(StatusLine::Listening) => self.listening = true,
            Some(StatusLine::Running { job }) => {
                (self.job_name, self.announcements) = (Some(job), self.announcements + 1)
            }
            None if line.ends_with(status::RECONNECTED) => self.polls.connected(),
            Some(StatusLine::Completed) | None => {}
        }
    }
}

impl Handover {
    fn entry(&mut self, entry: Entry) {
        let reporting = self.report_for_worker == ReportForWorker::Underway;
        match entry.source {
            source::BROKER_POLLING | source::GHES_POLLING if entry.begins(listener::IDLE_AGAIN) => {
                (self.finished, self.closed) = (true, true)
            }
            _ if self.finished => {}
            // Exit code 0 is ignored. A self-update's helper processes exit 0 while a job runs, and a Worker exits 0
            // only when .NET ends it.
            source::PROCESSES => {
                if let Some(code) = entry.number_after(listener::CHILD_EXITED) {
                    (self.worker_exit, self.exit_at) =
                        (Some(code).filter(|&code| code != 0).or(self.worker_exit), entry.time());
                }
            }
            source::DISPATCHER if entry.has(listener::JOB_INVALID) => self.dismissed = true,
            source::DISPATCHER if entry.has(listener::REPORTING_FOR_WORKER) => {
                self.report_for_worker = ReportForWorker::Underway
            }
            source::DISPATCHER if entry.begins(listener::REPORTING_AGAIN) => {
                self.report_for_worker = if reporting { ReportForWorker::Accepted } else { ReportForWorker::Underway }
            }
            source::DISPATCHER if entry.is_error && reporting => self.report_for_worker = ReportForWorker::Failed,
            source::DISPATCHER if entry.begins(listener::JOB_FINISHED) => {
                self.finished = true;
                if reporting {
                    self.report_for_worker = ReportForWorker::Accepted;
                }
            }
            _ => {}
        }
    }
}

/// The number of requests in one round of the Listener's retries. The registration counts as deleted once GitHub has
/// answered "not found" this many times in a row.
const ANSWERS_OF_A_ROUND: u32 = 5;

/// Tracks the failures of the Listener's polls of GitHub for a job.
#[derive(Debug, Default)]
pub struct PollTrace {
    failures: u32,
    /// The Listener's pause before it retries the failed poll. None once any line has shown that it is connected.
    retry_in: Option<Duration>,
    cause: Cause,
    answers_not_found: u32,
}

/// What is known of the cause of a failure that the Listener is logging over several entries.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Cause {
    #[default]
    NoFailure,
    /// A failure has been logged, and the next entry holds its exception.
    Follows,
    /// The exception was a real failure, and not the Listener's cancellation of its own poll.
    Real,
}

impl PollTrace {
    pub fn failure(&self) -> Option<PollFailure> {
        let registration_unknown = self.answers_not_found >= ANSWERS_OF_A_ROUND;
        self.retry_in.map(|retry_in| PollFailure { number: self.failures, retry_in, registration_unknown })
    }

    pub fn connected(&mut self) {
        *self = Self { failures: self.failures, ..Self::default() };
    }

    pub fn entry(&mut self, entry: Entry) {
        let pause = match (entry.source, self.cause) {
            (source::HTTP_CLIENT, _) if entry.has(poll::ATTEMPT) && entry.has(poll::ROUTE) => {
                entry.number_after(poll::ATTEMPT_AGAIN)
            }
            (source::BROKER_CLIENT | source::BROKER_POLLING | source::GHES_POLLING, cause) => match cause {
                _ if entry.begins(poll::REQUEST_FAILED) || entry.begins(poll::ROUND_FAILED) => {
                    return self.cause = Cause::Follows;
                }
                // The Listener cancels its own poll at each job's start and end, and logs that as a failure too.
                Cause::Follows if entry.has(poll::CANCELLED) => return self.cause = Cause::NoFailure,
                Cause::Follows => {
                    let not_found = entry.has(poll::TOKEN_REFUSED) && entry.has(poll::NOT_FOUND);
                    self.answers_not_found = if not_found { self.answers_not_found + 1 } else { 0 };
                    return self.cause = Cause::Real;
                }
                Cause::Real => entry.number_after(poll::REQUEST_AGAIN).or(entry.number_after(poll::ROUND_AGAIN)),
                Cause::NoFailure => None,
            },
            _ => None,
        };
        if let Some(seconds) = pause {
            // The pause is read in whole seconds, because the locale decides how its fraction is written.
            self.retry_in = Some(Duration::from_secs(seconds.into()).min(timeouts::SLOWEST_POLL_FAILURE));
            (self.failures, self.cause) = (self.failures + 1, Cause::NoFailure);
        }
    }
}
