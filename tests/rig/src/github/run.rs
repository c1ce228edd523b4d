//! A workflow run as a test describes it, and as the mock keeps it.

use std::time::{Duration, SystemTime};

use super::{Annotation, GitHub};

/// What GitHub writes on a job whose runner has been silent for ten minutes.
pub const LOST_COMMUNICATION: &str = "The self-hosted runner lost communication with the server. Verify the machine is \
                                      running and has a healthy network connection.";

#[derive(Clone, Debug)]
pub struct Run {
    /// Given by the mock.
    pub id: u64,
    pub repository: String,
    /// The name of its file.
    pub workflow: String,
    pub branch: String,
    /// With this it is a run for a pull request from that repository.
    pub fork: Option<String>,
    pub attempt: u32,
    pub created: SystemTime,
    /// None while it runs.
    pub ended: Option<SystemTime>,
    /// Those of the present attempt.
    pub jobs: Vec<RunJob>,
    /// Those of the attempt before.
    pub jobs_before: Vec<RunJob>,
    /// The 403 that a re-run gets.
    pub refusal: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct RunJob {
    pub name: String,
    /// None while it runs.
    pub conclusion: Option<&'static str>,
    pub started: SystemTime,
    pub ended: SystemTime,
    pub annotations: Vec<Annotation>,
    /// For a job that a runner takes: its place among the mock's jobs.
    pub(super) queued_as: Option<usize>,
}

impl RunJob {
    /// It ran for ten minutes, until a minute ago.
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
    /// Of `ci.yml` in [`GitHub::REPO`]. It was created an hour ago, and has just ended.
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
