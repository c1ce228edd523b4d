//! The mock's record of jobs, runners, calls and events, on which tests make their assertions.

use std::collections::{BTreeMap, VecDeque};
use std::fmt::{self, Display};
use std::time::Instant;

use serde_json::Value;

use super::Job;
use super::ghes::SessionKey;
use super::ghes::plan::Plan;
use super::ghes::pool::SentMessage;

#[derive(Clone, Debug, Default)]
pub struct Verdict {
    pub jobs: Vec<JobRecord>,
    /// Every runner that was registered, including deleted runners.
    pub runners: Vec<RunnerRecord>,
    /// The HTTP calls to the mock, in order of arrival.
    pub calls: Vec<Call>,
    pub events: Vec<(Instant, Event)>,
}

impl Verdict {
    #[track_caller]
    pub fn job(&self, name: &str) -> &JobRecord {
        let job = self.jobs.iter().find(|job| job.name == name);
        job.expect("a job of that name was queued")
    }

    #[track_caller]
    pub fn outcome(&self, job: &str) -> Outcome {
        self.job(job).outcome
    }

    /// The outcome of each attempt at the job of that name.
    pub fn attempts(&self, job: &str) -> Vec<Outcome> {
        self.jobs.iter().filter(|attempt| attempt.name == job).map(|attempt| attempt.outcome).collect()
    }

    /// The ids of the runs that were re-run, in the order of the re-runs.
    pub fn restarted_runs(&self) -> Vec<u64> {
        let run =
            |(_, event): &(Instant, Event)| if let Event::RunRestarted { run, .. } = event { Some(*run) } else { None };
        self.events.iter().filter_map(run).collect()
    }

    /// The latest runner of that name.
    #[track_caller]
    pub fn runner(&self, name: &str) -> &RunnerRecord {
        let runner = self.runners.iter().rfind(|runner| runner.name == name);
        runner.expect("a runner of that name was registered")
    }

    /// The names of the runners that are still registered. An ephemeral runner whose job was reported does not count,
    /// since GitHub itself removes it.
    pub fn left_registered(&self) -> Vec<&str> {
        let left = self.runners.iter().filter(|r| !r.deleted && !r.is_spent());
        left.map(|runner| runner.name.as_str()).collect()
    }

    /// The calls with this method (`*` for any) whose path contains `path`. A call of the GHES flow also matches the
    /// method and path of its counterpart in the broker flow.
    pub fn calls_to(&self, method: &str, path: &str) -> Vec<&Call> {
        let matching = |call: &&Call| matches(method, path, (&call.method, &call.path), call.aliases);
        self.calls.iter().filter(matching).collect()
    }

    pub fn rest_calls(&self) -> Vec<&Call> {
        self.calls.iter().filter(|call| call.is_rest()).collect()
    }

    /// Attempts to delete a runner, by REST or in either registration flow.
    pub fn removal_calls(&self) -> Vec<&Call> {
        let paths = ["/runners/", "/agents/"];
        paths.map(|path| self.calls_to("DELETE", path)).concat()
    }

    /// When the first event that satisfies `wanted` happened.
    pub fn time_of(&self, wanted: impl Fn(&Event) -> bool) -> Option<Instant> {
        let found = self.events.iter().find(|(_, event)| wanted(event));
        found.map(|(at, _)| *at)
    }
}

impl Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for job in &self.jobs {
            let attempt = if job.attempt > 1 { format!(", attempt {}", job.attempt) } else { String::new() };
            writeln!(f, "job {}{attempt}: {}", job.name, job.outcome)?;
        }
        match self.left_registered().as_slice() {
            [] => write!(f, "runners left registered: none"),
            names => write!(f, "runners left registered: {}", names.join(", ")),
        }
    }
}

/// The method and path of a GHES call's counterpart in the broker flow.
pub(super) type Alias = (&'static str, &'static str);

pub(super) fn matches(method: &str, fragment: &str, call: (&str, &str), aliases: &[Alias]) -> bool {
    let mut names = std::iter::once(call).chain(aliases.iter().copied());
    names.any(|(actual_method, path)| (method == "*" || method == actual_method) && path.contains(fragment))
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    /// The job is not acquired, so another runner could still take it.
    Queued,
    /// The job is acquired and not reported. This includes any job that is still running.
    Stranded,
    Succeeded,
    Failed,
    Cancelled,
}

impl Outcome {
    pub fn is_reported(self) -> bool {
        !matches!(self, Self::Queued | Self::Stranded)
    }
}

impl Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&format!("{self:?}").to_lowercase())
    }
}

#[derive(Clone, Debug)]
pub struct JobRecord {
    pub id: String,
    pub name: String,
    pub run_id: u64,
    pub attempt: u32,
    pub outcome: Outcome,
    /// The runner that the job is assigned to or ran on.
    pub runner_id: Option<u64>,
    /// Each step's name and conclusion: `succeeded`, `failed`, `canceled` or `skipped`.
    pub steps: Vec<(String, String)>,
    /// The same for the steps whose end the Worker has sent while the job ran, by the step's number. These stay when
    /// the job's report has no steps.
    pub live_steps: BTreeMap<u64, (String, String)>,
    /// The job's outputs, from its report.
    pub outputs: BTreeMap<String, String>,
    /// The job's own annotations, followed by the annotations of its steps.
    pub annotations: Vec<Annotation>,
    /// The steps' uploaded summaries.
    pub summary: String,
    /// The steps' uploaded logs. Lines start with a time, and scripts are echoed before they run.
    pub log: String,
    pub reported_at: Option<Instant>,
    pub(super) definition: Job,
    pub(super) assigned_at: Option<Instant>,
    pub(super) plan: Plan,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Annotation {
    pub is_error: bool,
    pub message: String,
}

impl JobRecord {
    /// The messages of the error annotations by which the supervisor says that a stop ended the job.
    pub fn stop_annotations(&self) -> Vec<&str> {
        let errors = self.annotations.iter().filter(|annotation| annotation.is_error);
        errors
            .map(|error| error.message.as_str())
            .filter(|message| {
                ["runner-supervisor: ", "Out of memory: ", "Out of disk: "].iter().any(|ours| message.starts_with(ours))
            })
            .collect()
    }

    /// The step's conclusion, if one was reported.
    pub fn step(&self, name: &str) -> Option<&str> {
        let found = self.steps.iter().find(|(step, _)| step == name);
        found.map(|(_, conclusion)| conclusion.as_str())
    }

    /// The step's conclusion, if the Worker sent one while the job ran.
    pub fn live_step(&self, name: &str) -> Option<&str> {
        self.live_steps.values().find(|(step, _)| step == name).map(|(_, conclusion)| conclusion.as_str())
    }

    /// Whether a step printed exactly this line. The echo of its script does not count.
    pub fn printed(&self, line: &str) -> bool {
        let mut lines = self.log.lines().filter_map(|line| line.split_once(' '));
        lines.any(|(_time, text)| text == line)
    }

    pub(super) fn append_log(&mut self, page: &[u8]) {
        self.log += String::from_utf8_lossy(page).trim_start_matches('\u{feff}');
    }
}

#[derive(Clone, Debug, Default)]
pub struct RunnerRecord {
    pub id: u64,
    pub name: String,
    pub ephemeral: bool,
    pub labels: Vec<String>,
    pub group_id: u64,
    pub deleted: bool,
    /// Whether the runner has polled in a session that is still open.
    pub listening: bool,
    /// Whether the runner is busy with a job that no test queued, as when its node died in mid-job.
    pub stuck: bool,
    pub(super) scale_set: Option<String>,
    pub(super) client_id: String,
    pub(super) session: Option<String>,
    /// The index of the runner's current job in the verdict's jobs.
    pub(super) job: Option<usize>,
    pub(super) last_report: Option<Instant>,
    /// The indexes of the jobs whose cancellation has not yet been sent to the runner.
    pub(super) cancellations: VecDeque<usize>,
    pub(super) public_key: Value,
    pub(super) session_key: SessionKey,
    /// On GHES, the messages that the runner was sent and has not yet deleted.
    pub(super) undeleted: Vec<SentMessage>,
}

impl RunnerRecord {
    pub fn is_online(&self) -> bool {
        self.session.is_some()
    }

    pub fn go_online(&mut self) {
        self.session = Some(crate::jwt::guid());
    }

    /// Whether this is an ephemeral runner whose one job has been reported.
    pub(crate) fn is_spent(&self) -> bool {
        self.ephemeral && self.last_report.is_some()
    }
}

#[derive(Clone, Debug)]
pub struct Call {
    pub at: Instant,
    pub method: String,
    pub path: String,
    pub query: BTreeMap<String, String>,
    /// The request's headers, with their names in lower case.
    pub headers: BTreeMap<String, String>,
    /// The response's status, or `None` while the call is unanswered.
    pub status: Option<u16>,
    pub(super) aliases: &'static [Alias],
}

impl Call {
    /// Whether this is a call to the public REST API, as opposed to the runner's own protocol. Part of that protocol
    /// uses the same paths, but carries a registration token.
    pub fn is_rest(&self) -> bool {
        let authorization = self.headers.get("authorization");
        self.path.starts_with("/api/v3/") && !authorization.is_some_and(|value| value.starts_with("RemoteAuth"))
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    RunnerRegistered { runner: String },
    RunnerReplaced { runner: String },
    RunnerDeleted { runner: String, by: &'static str },
    SessionCreated { runner: String },
    SessionEnded { runner: String },
    TokensExpired,
    JobQueued { job: String },
    JobAssigned { job: String, runner: String },
    JobRequeued { job: String },
    JobAcquired { job: String },
    JobCancelRequested { job: String },
    JobEndedByGitHub { job: String },
    JobReported { job: String, outcome: Outcome },
    RunRestarted { run: u64, attempt: u32 },
}

impl Display for Event {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::RunnerRegistered { runner } => write!(f, "runner {runner} registered"),
            Self::RunnerReplaced { runner } => write!(f, "runner {runner} replaced"),
            Self::RunnerDeleted { runner, by } => write!(f, "runner {runner} deregistered by {by}"),
            Self::SessionCreated { runner } => write!(f, "runner {runner} is online"),
            Self::SessionEnded { runner } => write!(f, "runner {runner} is offline"),
            Self::TokensExpired => write!(f, "tokens expired"),
            Self::JobQueued { job } => write!(f, "job {job} queued"),
            Self::JobAssigned { job, runner } => write!(f, "job {job} assigned to {runner}"),
            Self::JobRequeued { job } => write!(f, "job {job} is back in the queue"),
            Self::JobAcquired { job } => write!(f, "job {job} starts"),
            Self::JobCancelRequested { job } => write!(f, "job {job} is to be cancelled"),
            Self::JobEndedByGitHub { job } => write!(f, "GitHub gives up on job {job}"),
            Self::JobReported { job, outcome } => write!(f, "job {job} ends: {outcome}"),
            Self::RunRestarted { run, attempt } => write!(f, "run {run} is started again, as attempt {attempt}"),
        }
    }
}
