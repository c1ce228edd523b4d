//! Lifecycle events as JSON, and the names that JSON and metrics share.
//! Events, fields and names may be added, and never removed or changed.

use std::time::SystemTime;

use serde_json::{Value, json};

use super::closing;
use super::deadline::source_name;
use super::story::{Job, Story};
use crate::lifecycle::{Ending, ExitCause, Fate, Reason, Report, Request, Schedule, Time};

const EVENT_VERSION: u32 = 1;

pub fn of(report: &Report, story: &Story, now: Time) -> Vec<Value> {
    let one = |name, fields| vec![event(name, story, fields)];
    match report {
        Report::Registered => one("registered", json!({})),
        Report::Listening => one("listening", json!({})),
        Report::JobStarted if story.current_job().is_some_and(|job| job.repository.is_some()) => {
            vec![event("job_started", story, json!({})), job_identified(story)]
        }
        Report::JobStarted => one("job_started", json!({})),
        Report::JobEnded(end) => {
            let job = story.job.clone().unwrap_or_default();
            let ended = event(
                "job_ended",
                story,
                json!({"result": job.result(), "seconds": end.duration.as_secs_f64(), "oom_kills": job.memory_kills, "failed_in_drain": job.failed_in_drain()}),
            );
            let aborted = (end.aborted && job.result() != Some("succeeded")).then(|| {
                event("job_aborted", story, json!({"reason": story.stop.as_ref().map(|(reason, _)| reason_name(reason)), "reported": end.reported}))
            });
            aborted.into_iter().chain([ended]).collect()
        }
        Report::StopRequested { request, schedule, moved: true, .. }
        | Report::Rescheduled { schedule: schedule @ Schedule { request, .. }, moved: true, .. } => one(
            "stop_requested",
            json!({
                "reason": reason_name(&Reason::Requested(*request)),
                "job_seconds_left": schedule.deadlines.map(|deadlines| deadlines.job.saturating_sub(now).as_secs()),
                "deadline_source": source_name(schedule.source),
            }),
        ),
        Report::Retiring(reason) => one(
            "stop_requested",
            json!({"reason": reason_name(reason), "job_seconds_left": null, "deadline_source": null}),
        ),
        Report::Relaunching { attempt, .. } => one("relaunching", json!({"attempt": attempt})),
        Report::StopRequested { .. }
        | Report::Rescheduled { .. }
        | Report::PodRead(_)
        | Report::RegistrationRetry { .. }
        | Report::MessageAbandoned { .. }
        | Report::StillDraining { .. }
        | Report::CleaningUp { .. }
        | Report::Aborting
        | Report::ListenerExited { .. }
        | Report::DeregistrationRetry { .. }
        | Report::RegistrationEnded(_)
        | Report::OutOfTime => Vec::new(),
    }
}

pub fn job_identified(story: &Story) -> Value {
    event("job_identified", story, json!({}))
}

pub fn stopped(ending: &Ending, story: &Story) -> Value {
    let fields = json!({
        "reason": reason_name(&ending.reason),
        "exit_code": ending.reason.exit_code(),
        "registration": fate_name(&ending.fate),
        "job": story.job.as_ref().map(|job| &job.identity),
        "result": story.job.as_ref().and_then(|job| job.result()),
        "failed_in_drain": story.job.as_ref().is_some_and(Job::failed_in_drain),
        "memory": story.memory.as_ref().map(|memory| memory.json()),
        "message": closing::record(ending, story),
    });
    event("stopped", story, fields)
}

/// What every event and every line of a JSON log carries.
pub fn context(story: &Story) -> Value {
    json!({"runner": runner(story), "job": story.current_job()})
}

fn event(name: &str, story: &Story, fields: Value) -> Value {
    let head = json!({"version": EVENT_VERSION, "event": name, "time": timestamp(SystemTime::now())});
    [head, context(story), fields]
        .into_iter()
        .filter_map(|part| if let Value::Object(part) = part { Some(part) } else { None })
        .flatten()
        .collect()
}

pub fn runner(story: &Story) -> Value {
    story
        .runner
        .as_ref()
        .map(|runner| json!({"name": runner.name, "id": runner.id, "ephemeral": runner.ephemeral}))
        .into()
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
        Reason::Requested(Request::Notice | Request::MachineEnds { .. }) => "notice",
        Reason::Idle => "idle_timeout",
        Reason::MaxAge => "max_age",
        Reason::JobNeverStarted => "pickup_timeout",
        Reason::JobDone | Reason::Lingering => "job_done",
        Reason::DockerLost => "docker_lost",
        Reason::RegistrationGone => "registration_gone",
        Reason::ListenerExited(ExitCause::SessionConflict) => "session_conflict",
        Reason::ListenerExited(ExitCause::Outdated) => "runner_outdated",
        Reason::ListenerExited(_) => "listener_exited",
        Reason::CommandExited(_) => "command_exited",
        Reason::PreparationFailed(_) => "startup_failed",
        Reason::RegistrationFailed(_) => "registration_failed",
    }
}

pub fn fate_name(fate: &Fate) -> &'static str {
    match fate {
        Fate::NeverRegistered => "never_registered",
        Fate::Removed => "removed",
        Fate::Spent | Fate::AlreadyGone => "removed_by_github",
        Fate::LeftToController | Fate::LeftToScript | Fate::Kept => "not_ours",
        Fate::LeftBehind { .. } => "left_behind",
    }
}
