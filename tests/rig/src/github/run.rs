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
    pub event: &'static str,
    /// The name of the branch, or of the tag. The API does not say which it is.
    pub branch: String,
    pub is_for_a_tag: bool,
    /// The commit, as a number. With 0, the run gets a commit of its own when it is added.
    pub commit: u64,
    pub commit_message: String,
    /// The repository of the branch, for a pull request from a fork.
    pub fork: Option<String>,
    pub attempt: u32,
    pub created: SystemTime,
    /// When the current attempt began, unless it is the first.
    pub restarted: Option<SystemTime>,
    /// When the run ended, or `None` while it is in progress.
    pub ended: Option<SystemTime>,
    /// The jobs of the current attempt.
    pub jobs: Vec<RunJob>,
    /// The jobs of each earlier attempt, from the first on.
    pub earlier_attempts: Vec<Vec<RunJob>>,
    /// Whether the search index behind filtered lists has the run. Unfiltered lists always have it.
    pub is_indexed: bool,
    /// If set, a re-run is refused with a 403 that has this message.
    pub refusal: Option<&'static str>,
}

#[derive(Clone, Debug)]
pub struct RunJob {
    pub name: String,
    /// The job's conclusion, or `None` while it is in progress.
    pub conclusion: Option<&'static str>,
    /// When the jobs that it needs had ended, and it began to wait for a runner.
    pub queued: SystemTime,
    pub started: SystemTime,
    pub ended: SystemTime,
    /// Each step's conclusion, or `in_progress` for a step whose end GitHub never heard of.
    pub steps: Vec<&'static str>,
    pub annotations: Vec<Annotation>,
    /// Errors that a test has reported against a line of its file.
    pub test_errors: Vec<String>,
    /// Who made a deployment while the job ran.
    pub deployer: Option<Deployer>,
    /// For a job that is queued for a runner: its index in the verdict's jobs.
    pub queued_as: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Deployer {
    /// GitHub, for the job's `environment`. The statuses link to the job.
    Environment,
    /// An action in the job, whose statuses link to the run.
    Action,
    /// A script in the job, with the job's token. It deploys another commit, and its statuses link to nothing.
    Script,
    /// A script in the job, with the key of the team's own App. Its statuses link to another site.
    OwnApp,
    /// A hosting service's App, which deploys each commit by itself and has nothing to do with the job.
    OutsideApp,
}

impl RunJob {
    /// A job that ran for ten minutes and ended a minute ago, with `errors` as its error annotations. Its second and
    /// last step ended as the job did, or never if the runner fell silent.
    pub fn new(name: &str, conclusion: &'static str, errors: &[&str]) -> Self {
        let ended = SystemTime::now() - Duration::from_secs(60);
        let started = ended - Duration::from_secs(600);
        Self {
            name: name.into(),
            conclusion: Some(conclusion),
            queued: started,
            started,
            ended,
            steps: vec!["success", if errors.contains(&LOST_COMMUNICATION) { "in_progress" } else { conclusion }],
            annotations: errors.iter().map(|error| Annotation { is_error: true, message: error.to_string() }).collect(),
            test_errors: Vec::new(),
            deployer: None,
            queued_as: None,
        }
    }

    pub fn lost(name: &str) -> Self {
        Self::new(name, "failure", &[LOST_COMMUNICATION])
    }

    pub fn failed(name: &str) -> Self {
        Self::new(name, "failure", &["Process completed with exit code 1."])
    }

    pub fn with_steps(self, steps: &[&'static str]) -> Self {
        Self { steps: steps.into(), ..self }
    }

    pub fn deploying(self, deployer: Deployer) -> Self {
        Self { deployer: Some(deployer), ..self }
    }

    /// Sets when the job was queued, started and ended, in seconds before `now`.
    pub fn seconds_before(self, now: SystemTime, times: [u64; 3]) -> Self {
        let [queued, started, ended] = times.map(|seconds| now - Duration::from_secs(seconds));
        Self { queued, started, ended, ..self }
    }

    pub fn has_failed(&self) -> bool {
        matches!(self.conclusion, Some("failure" | "cancelled"))
    }
}

impl Run {
    /// A run of `ci.yml` for a push to [`GitHub::REPO`], which was created an hour ago and has just ended.
    pub fn new(branch: &str, jobs: impl IntoIterator<Item = RunJob>) -> Self {
        Self {
            id: 0,
            repository: GitHub::REPO.into(),
            workflow: "ci.yml".into(),
            event: "push",
            branch: branch.into(),
            is_for_a_tag: false,
            commit: 0,
            commit_message: String::new(),
            fork: None,
            attempt: 1,
            created: SystemTime::now() - Duration::from_secs(3600),
            restarted: None,
            ended: Some(SystemTime::now()),
            jobs: jobs.into_iter().collect(),
            earlier_attempts: Vec::new(),
            is_indexed: true,
            refusal: None,
        }
    }

    pub fn passed(branch: &str) -> Self {
        Self::new(branch, [RunJob::new("build", "success", &[])])
    }

    pub fn failed(branch: &str) -> Self {
        Self::new(branch, [RunJob::failed("build")])
    }

    pub fn lost(branch: &str) -> Self {
        Self::new(branch, [RunJob::lost("build")])
    }

    pub fn of(self, repository: &str) -> Self {
        Self { repository: repository.into(), ..self }
    }

    pub fn on(self, event: &'static str) -> Self {
        Self { event, ..self }
    }

    pub fn for_a_tag(self) -> Self {
        Self { is_for_a_tag: true, ..self }
    }

    pub fn from_fork(self, fork: &str) -> Self {
        Self { fork: Some(fork.into()), ..self.on("pull_request") }
    }

    pub fn head_repository(&self) -> &str {
        self.fork.as_ref().unwrap_or(&self.repository)
    }

    pub fn conclusion(&self) -> Option<&'static str> {
        let any = |conclusion: &&str| self.jobs.iter().any(|job| job.conclusion == Some(conclusion));
        self.ended.map(|_| ["failure", "cancelled", "success"].into_iter().find(any).unwrap_or("skipped"))
    }
}
