//! Lifecycle events as JSON, and the names that JSON and metrics share.
//! Events, fields and names may be added, and never removed or changed.

use std::time::SystemTime;

use serde::{Deserialize, Serialize};

use super::closing;
use super::deadline::source_name;
use super::memory::{Memory, MemoryUse};
use super::run_record::{Job, RunRecord};
use crate::lifecycle::{
    Cause, Ending, ExitCause, Outcome, Reason, RegistrationOutcome, Report, Request, Schedule, Time,
};
use crate::runner::JobIdentity;

const EVENT_VERSION: u32 = 1;

type Name = &'static str;

/// One event, as the event hook gets it on stdin and as a JSON log shows it.
#[derive(Serialize)]
pub struct HookEvent {
    version: u32,
    pub event: Name,
    time: String,
    #[serde(flatten)]
    context: Context,
    #[serde(flatten)]
    fields: Option<Fields>,
}

/// The fields that every event and every line of a JSON log carries.
#[derive(Serialize)]
pub struct Context {
    runner: Option<RunnerFields>,
    job: Option<JobIdentity>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct RunnerFields {
    pub name: Option<String>,
    pub id: Option<u64>,
    pub ephemeral: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Fields {
    JobEnded {
        result: Option<Name>,
        seconds: f64,
        oom_kills: u64,
        in_drain: bool,
        failed_in_drain: bool,
        outcome: Outcome,
        cause: Option<Cause>,
    },
    JobAborted {
        reason: Option<Name>,
        reported: bool,
        cause: Option<Cause>,
    },
    StopRequested {
        reason: Name,
        job_seconds_left: Option<u64>,
        deadline_source: Option<Name>,
        cause: Option<Cause>,
    },
    Relaunching {
        attempt: u32,
    },
    Stopped {
        reason: Name,
        cause: Option<Cause>,
        exit_code: u8,
        registration: Name,
        result: Option<Name>,
        failed_in_drain: bool,
        memory: Option<MemoryUse>,
        message: String,
    },
}

impl HookEvent {
    fn new(event: Name, record: &RunRecord, fields: Option<Fields>) -> Self {
        Self { version: EVENT_VERSION, event, time: timestamp(SystemTime::now()), context: Context::of(record), fields }
    }

    pub fn json(&self) -> serde_json::Value {
        serde_json::json!(self)
    }
}

impl Context {
    pub fn of(record: &RunRecord) -> Self {
        Self { runner: RunnerFields::of(record), job: record.current_job() }
    }
}

impl RunnerFields {
    pub fn of(record: &RunRecord) -> Option<Self> {
        record.runner.as_ref().map(|runner| Self {
            name: runner.name.clone(),
            id: runner.id,
            ephemeral: runner.ephemeral,
        })
    }
}

/// The events that one of the lifecycle's reports gives rise to.
pub fn of(report: &Report, record: &RunRecord, now: Time) -> Vec<HookEvent> {
    let bare = |name| HookEvent::new(name, record, None);
    let with = |name, fields| HookEvent::new(name, record, Some(fields));
    match report {
        Report::Registered => vec![bare("registered")],
        Report::Listening => vec![bare("listening")],
        Report::Disconnected => vec![bare("disconnected")],
        Report::Reconnected => vec![bare("reconnected")],
        Report::JobStarted if record.current_job().is_some_and(|job| job.repository.is_some()) => {
            vec![bare("job_started"), job_identified(record)]
        }
        Report::JobStarted => vec![bare("job_started")],
        Report::JobEnded(end) => {
            let job = record.last_job.clone().unwrap_or_default();
            let reason = record.stop.as_ref().map(|(reason, _)| reason_name(reason));
            let (outcome, cause) = job.outcome();
            let aborted = (end.aborted && job.result() != Some("succeeded"))
                .then(|| with("job_aborted", Fields::JobAborted { reason, reported: end.reported, cause }));
            let ended = Fields::JobEnded {
                result: job.result(),
                seconds: end.duration.as_secs_f64(),
                oom_kills: job.memory_kills,
                in_drain: job.request.is_some(),
                failed_in_drain: job.failed_in_drain(),
                outcome,
                cause,
            };
            aborted.into_iter().chain([with("job_ended", ended)]).collect()
        }
        Report::StopRequested { request, schedule, moved: true, .. }
        | Report::Rescheduled { schedule: schedule @ Schedule { request, .. }, moved: true, .. } => {
            let fields = Fields::StopRequested {
                reason: reason_name(&Reason::Requested(*request)),
                job_seconds_left: schedule.deadlines.map(|deadlines| deadlines.job.saturating_sub(now).as_secs()),
                deadline_source: Some(source_name(schedule.source)),
                cause: Some(schedule.cause),
            };
            vec![with("stop_requested", fields)]
        }
        Report::Retiring(reason) => {
            let reason = reason_name(reason);
            vec![with(
                "stop_requested",
                Fields::StopRequested { reason, job_seconds_left: None, deadline_source: None, cause: None },
            )]
        }
        &Report::Relaunching { attempt, .. } => vec![with("relaunching", Fields::Relaunching { attempt })],
        Report::StopRequested { .. }
        | Report::Rescheduled { .. }
        | Report::NoticeWithdrawn { .. }
        | Report::PodRead(_)
        | Report::PodEvicted(_)
        | Report::RegistrationRetry { .. }
        | Report::LossFound(_)
        | Report::FailedByItself
        | Report::MessageAbandoned { .. }
        | Report::WorkerHangs { .. }
        | Report::StillDraining { .. }
        | Report::CleaningUp { .. }
        | Report::Aborting
        | Report::ListenerExited { .. }
        | Report::DeregistrationRetry { .. }
        | Report::RegistrationEnded(_)
        | Report::AwaitingRegistration
        | Report::OutOfTime => Vec::new(),
    }
}

pub fn job_identified(record: &RunRecord) -> HookEvent {
    HookEvent::new("job_identified", record, None)
}

pub fn stopped(ending: &Ending, record: &RunRecord) -> HookEvent {
    let job = record.last_job.as_ref();
    let fields = Fields::Stopped {
        reason: reason_name(&ending.reason),
        cause: job.and_then(Job::loss_cause).or(record.cause()),
        exit_code: ending.exit_code,
        registration: outcome_name(&ending.outcome),
        result: job.and_then(Job::result),
        failed_in_drain: job.is_some_and(Job::failed_in_drain),
        memory: record.memory.as_ref().map(Memory::usage),
        message: closing::summary(ending, record),
    };
    let mut event = HookEvent::new("stopped", record, Some(fields));
    event.context.job = job.map(|job| job.identity.clone());
    event
}

pub fn timestamp(time: SystemTime) -> String {
    humantime::format_rfc3339_millis(time.max(SystemTime::UNIX_EPOCH)).to_string()
}

pub fn reason_name(reason: &Reason) -> &'static str {
    match reason {
        Reason::Requested(Request::Terminate) => "sigterm",
        Reason::Requested(Request::Interrupt) => "sigint",
        Reason::Requested(Request::Abort) => "sigquit",
        Reason::Requested(Request::PreStop | Request::KubeletHook { .. }) => "prestop",
        Reason::Requested(Request::LastCall) => "last_call",
        Reason::Requested(Request::Notice | Request::MachineLeaves | Request::MachineEnds { .. })
        | Reason::NoticeWithdrawn => "notice",
        Reason::Idle => "idle_timeout",
        Reason::MaxAge => "max_age",
        Reason::JobNeverStarted => "pickup_timeout",
        Reason::JobDone | Reason::Lingering => "job_done",
        Reason::WorkerHung => "worker_hung",
        Reason::DockerLost => "docker_lost",
        Reason::RegistrationGone => "registration_gone",
        Reason::ListenerExited(ExitCause::SessionConflict) => "session_conflict",
        Reason::ListenerExited(ExitCause::Outdated) => "runner_outdated",
        Reason::ListenerExited(_) | Reason::NeverOnline => "listener_exited",
        Reason::CommandExited(_) => "command_exited",
        Reason::PreparationFailed(_) => "startup_failed",
        Reason::RegistrationFailed { .. } => "registration_failed",
    }
}

pub fn outcome_name(outcome: &RegistrationOutcome) -> &'static str {
    match outcome {
        RegistrationOutcome::NeverRegistered => "never_registered",
        RegistrationOutcome::Removed => "removed",
        RegistrationOutcome::Spent | RegistrationOutcome::AlreadyGone => "removed_by_github",
        RegistrationOutcome::LeftToController | RegistrationOutcome::LeftToScript | RegistrationOutcome::Kept => {
            "not_ours"
        }
        RegistrationOutcome::LeftBehind { .. } => "left_behind",
    }
}
