//! A workflow run as a test describes it, and as the mock keeps it.

use std::time::{Duration, SystemTime};

use super::{Annotation, GitHub};

/// GitHub's annotation on a job whose runner has been silent for ten minutes.
pub const LOST_COMMUNICATION: &str = "The self-hosted runner lost communication with the server. Verify the machine is \
                                      running and has a healthy network connection.";

#[derive(Clone, Debug)]
pub struct Run {
    /// The run's id, which the mock assigns when the run is added.
    pub id: u64,
    pub repository: String,
    /// The name of the workflow's file.
    pub workflow: String,
    pub branch: String,
    /// If set, the run is for a pull request from this repository.
    pub fork: Option<String>,
    pub attempt: u32,
    pub created: SystemTime,
    /// When the run ended, or `None` while it is in progress.
    pub ended: Option<SystemTime>,
    /// The jobs of the current attempt.
    pub jobs: Vec<RunJob>,
    /// The jobs of the previous attempt.
    pub jobs_before: Vec<RunJob>,
    /// If set, a re-run is refused with a 403 that has this message.
    pub refusal: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct RunJob {
    pub name: String,
    /// The job's conclusion, or `None` while it is in progress.
    pub conclusion: Option<&'static str>,
    pub started: SystemTime,
    pub ended: SystemTime,
    pub annotations: Vec<Annotation>,
    /// For a job that is queued for a runner: its index in the verdict's jobs.
    pub(super) queued_as: Option<usize>,
}

impl RunJob {
    /// A job that ran for ten minutes and ended a minute ago, with `errors` as its error annotations.
    pub fn new(name: &str, conclusion: &'static str, errors: &[&str]) -> Self {
        let ended = SystemTime::now() - Duration::from_secs(60);
        Self {
            name: name.into(),
            conclusion: Some(conclusion),
            started: ended - Duration::from_secs(600),
            ended,
            annotations: errors.iter().map(|error| Annotation { is_error: true, message: error.to_string() }).collect(),
            queued_as: None,
        }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.conclusion, Some("failure" | "cancelled"))
    }
}

impl Run {
    /// A run of `ci.yml` in [`GitHub::REPO`] that was created an hour ago and has just ended.
    pub fn new(branch: &str, jobs: impl IntoIterator<Item = RunJob>) -> Self {
        Self {
            id: 0,
            repository: GitHub::REPO.into(),
            workflow: "ci.yml".into(),
            branch: branch.into(),
            fork: None,
            attempt: 1,
            created: SystemTime::now() - Duration::from_secs(3600),
            ended: Some(SystemTime::now()),
            jobs: jobs.into_iter().collect(),
            jobs_before: Vec::new(),
            refusal: None,
        }
    }

    pub fn passed(branch: &str) -> Self {
        Self::new(branch, [RunJob::new("build", "success", &[])])
    }

    pub fn failed(branch: &str) -> Self {
        Self::new(branch, [RunJob::new("build", "failure", &["Process completed with exit code 1."])])
    }

    pub fn lost(branch: &str) -> Self {
        Self::new(branch, [RunJob::new("build", "failure", &[LOST_COMMUNICATION])])
    }

    pub fn of(self, repository: &str) -> Self {
        Self { repository: repository.into(), ..self }
    }

    pub fn conclusion(&self) -> Option<&'static str> {
        let any = |conclusion: &&str| self.jobs.iter().any(|job| job.conclusion == Some(conclusion));
        self.ended.map(|_| ["failure", "cancelled"].into_iter().find(any).unwrap_or("success"))
    }
}
