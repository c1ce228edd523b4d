//! How the mock behaves.

use std::sync::Arc;
use std::time::Duration;

use super::GitHub;

/// Behaviour in which the real GitHub varies, or is not known.
#[derive(Clone, Debug)]
pub struct Knobs {
    pub flow: Flow,
    /// For the runners that register from now on. `RIG_QUEUE` sets the default: `broker` or `ghes`.
    pub queue: Queue,
    pub pat: String,
    /// Where the App is installed: `org` or `enterprises/slug`. Ids count from 1.
    pub installations: Vec<String>,
    /// An installation token gets 401 for this long after it is made.
    pub token_spread: Duration,
    /// After each so many REST calls, the API answers 403 for a second or two.
    pub rate_limit: Option<usize>,
    /// What no credential has, of `actions=read`, `actions=write` and `checks=read`.
    pub missing_permissions: Vec<&'static str>,
    /// Sets the flag without which the runner only logs what concerns the whole job, such as a shutdown signal.
    pub job_level_annotations: bool,
    /// With this the mock accepts CONNECT, and is itself the other end of the tunnel.
    pub tls: Option<Arc<rustls::ServerConfig>>,
    /// The `user:password` that CONNECT needs.
    pub proxy_login: Option<String>,
    /// Ids count from 1.
    pub runner_groups: Vec<String>,
    /// How long a runner stays busy after its job is reported.
    pub busy_linger: Duration,
    /// Says `busy: false` during a job, and allows the runner to be deleted.
    pub denies_busy: bool,
    pub deleted_answer: DeletedAnswer,
    /// How long after it stops being busy an ephemeral runner is deleted, if ever.
    pub ephemeral_deletion: Option<Duration>,
    /// Lets a new session displace one that a dead Listener left open, instead of answering 409.
    pub replaces_sessions: bool,
    /// Refuses to remove a runner for a registration token.
    pub needs_removal_token: bool,
    pub jit_has_github_url: bool,
    /// After this, a job that was assigned and not acquired is queued again.
    pub assignment_timeout: Duration,
    pub poll_length: Duration,
    /// Added to every call before it takes effect, as GitHub's distance does.
    pub latency: Duration,
    /// Added to every call after it has taken effect, so that a client can die with its answer on the way.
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
            missing_permissions: Vec::new(),
            job_level_annotations: false,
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

/// How jobs reach a runner, and how it reports them.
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

/// How the runner registers and removes itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flow {
    /// `.../pools/N/agents`, with a tenant token.
    Pipelines,
    /// `.../actions/runners`, with the registration token. Such a runner uses the broker, whatever the [`Queue`].
    Admin,
}

/// What GitHub tells a runner that has been deleted.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeletedAnswer {
    NotFound,
    Unauthorized,
    Silent,
}
