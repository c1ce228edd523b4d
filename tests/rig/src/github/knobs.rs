//! The settings with which a test changes how the mock behaves.

use std::sync::Arc;
use std::time::Duration;

use super::GitHub;

/// The mock's settings, for behaviour in which the real GitHub varies or is not known.
#[derive(Clone, Debug)]
pub struct Knobs {
    pub flow: Flow,
    /// The message flow of runners that register from now on. `RIG_QUEUE` sets the default: `broker` or `ghes`.
    pub queue: Queue,
    pub pat: String,
    /// The accounts where the App is installed, each `org` or `enterprises/slug`. Installation ids count from 1.
    pub installations: Vec<String>,
    /// How long a new installation token is answered with 401 before it starts to work.
    pub token_spread: Duration,
    /// The primary rate limit: the number of REST calls after which the API answers 403 until the limit is reset.
    pub rate_limit: Option<usize>,
    /// How often the primary limit is reset, which is hourly at GitHub. With `None`, it is reset once no call has been
    /// allowed for a second or two, so that a test reaches the limit however slowly it runs.
    pub rate_limit_window: Option<Duration>,
    /// Enforces github.com's secondary limit of 900 points a minute, where a read costs 1 and a write 5.
    pub secondary_rate_limit: bool,
    /// The permissions that every credential lacks, as in `actions=write` or `checks=read`.
    pub missing_permissions: Vec<&'static str>,
    /// Sets the feature flag that makes the runner annotate events of the whole job, such as a shutdown signal. Without
    /// the flag, the runner only logs those events.
    pub job_level_annotations: bool,
    /// Sets the feature flag without which annotations from within a composite action are the whole job's, and so need
    /// `job_level_annotations` except on GHES.
    pub composite_annotations: bool,
    /// If set, the mock accepts CONNECT, and itself serves TLS with this configuration inside the tunnel.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The `user:password` that CONNECT needs.
    pub proxy_login: Option<String>,
    /// The names of the runner groups. Group ids count from 1.
    pub runner_groups: Vec<String>,
    /// How long a runner stays busy after its job is reported.
    pub busy_linger: Duration,
    /// Makes the mock report `busy: false` during a job, and allow the runner to be deleted.
    pub denies_busy: bool,
    pub deleted_answer: DeletedAnswer,
    /// How long the mock waits to delete an ephemeral runner that has reported its job and is no longer busy. With
    /// `None` the mock never deletes the runner.
    pub ephemeral_deletion: Option<Duration>,
    /// Lets a new session displace one that a dead Listener left open, instead of answering 409.
    pub replaces_sessions: bool,
    /// Makes the mock accept only a removal token, and not a registration token, for removing a runner.
    pub needs_removal_token: bool,
    pub jit_has_github_url: bool,
    /// How long a job may stay assigned without being acquired. The job is then queued again.
    pub assignment_timeout: Duration,
    pub poll_length: Duration,
    /// A delay before every call takes effect, which simulates the network latency to GitHub.
    pub latency: Duration,
    /// A delay after every call has taken effect, so that a client can die while its answer is on the way.
    pub return_latency: Duration,
}

impl Default for Knobs {
    fn default() -> Self {
        Self {
            flow: Flow::Pipelines,
            queue: Queue::from_environment(),
            pat: GitHub::PAT.into(),
            installations: vec!["org".into()],
            token_spread: Duration::ZERO,
            rate_limit: None,
            rate_limit_window: None,
            secondary_rate_limit: false,
            missing_permissions: Vec::new(),
            job_level_annotations: false,
            composite_annotations: true,
            tls: None,
            proxy_login: None,
            runner_groups: vec!["Default".into()],
            busy_linger: Duration::ZERO,
            denies_busy: false,
            deleted_answer: DeletedAnswer::NotFound,
            ephemeral_deletion: Some(Duration::from_secs(2)),
            replaces_sessions: false,
            needs_removal_token: false,
            jit_has_github_url: true,
            assignment_timeout: Duration::from_secs(60),
            poll_length: Duration::from_secs(50),
            latency: Duration::ZERO,
            return_latency: Duration::ZERO,
        }
    }
}

/// The message flow: how jobs reach a runner, and how the runner reports them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Queue {
    /// As on github.com: a message names a job, which the Listener then acquires.
    Broker,
    /// As on GitHub Enterprise Server: the message is the job.
    Ghes,
}

impl Queue {
    pub fn from_environment() -> Self {
        match crate::setting("RIG_QUEUE").as_deref() {
            None | Some("broker") => Self::Broker,
            Some("ghes") => Self::Ghes,
            Some(other) => panic!("RIG_QUEUE is broker or ghes, not {other}"),
        }
    }
}

/// The registration flow: the API through which the runner registers and removes itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// `.../pools/N/agents`, with a tenant token.
    Pipelines,
    /// `.../actions/runners`, with the registration token. A runner that registers this way uses the broker, whatever
    /// the [`Queue`].
    Admin,
}

/// What GitHub tells a runner that has been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletedAnswer {
    NotFound,
    Unauthorized,
    Silent,
}
