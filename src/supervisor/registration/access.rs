//! The credentials for registering and deregistering, and why an attempt with one can fail.

use crate::clients::github::{Api, ApiError, Credential, Route, Target};
use crate::lifecycle::Failure;
use crate::os::secret::Secret;
use crate::runner::home::{JitConfig, Refusal, RunnerConfig};

/// Where a managed runner's registration comes from.
pub enum RegistrationSource {
    Jit(JitConfig),
    Register(RunnerConfig),
    /// The home was already registered when the supervisor started.
    Existing,
}

/// The credentials from the settings, the scope that they are for, and how to connect to GitHub.
#[derive(Clone)]
pub struct Access {
    pub token: Option<Secret>,
    pub credential: Option<Credential>,
    pub target: Option<Target>,
    pub route: Route,
}

impl Access {
    /// A client that authenticates with the PAT or the App, if one is set.
    pub fn api(&self) -> Option<Api> {
        Some(Api::new(self.target.clone()?, self.route.clone(), self.credential.clone()?))
    }

    /// A client that authenticates with the registration token, `RUNNER_TOKEN`, if that is set.
    pub fn token_api(&self) -> Option<Api> {
        Some(Api::new(self.target.clone()?, self.route.clone(), Credential::Registration(self.token.clone()?)))
    }
}

/// Why an attempt with one credential failed. After `Rejected`, another credential may be tried.
pub(super) enum AttemptError {
    Rejected(String),
    Other(Failure),
}

impl AttemptError {
    pub(super) fn of(refusal: Refusal, why_rejected: &str) -> Self {
        match refusal {
            Refusal::TokenRejected(cause) => {
                Self::Rejected(format!("GitHub rejected RUNNER_TOKEN: {why_rejected} ({cause})"))
            }
            Refusal::Invalid(cause) => Self::Other(Failure::permanent(cause)),
            Refusal::Other(cause) => Self::Other(Failure::transient(cause)),
        }
    }
}

impl From<ApiError> for AttemptError {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Rejected(cause) | ApiError::NotFound(cause) => Self::Rejected(cause),
            other => Self::Other(other.into()),
        }
    }
}

impl From<AttemptError> for Failure {
    fn from(error: AttemptError) -> Self {
        match error {
            AttemptError::Rejected(cause) => Self::permanent(cause),
            AttemptError::Other(failure) => failure,
        }
    }
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Transient { cause, wait } => Self::Transient { cause, wait },
            ApiError::Conflict(cause) | ApiError::Unprocessable(cause) => Self::transient(cause),
            ApiError::Rejected(cause) | ApiError::NotFound(cause) | ApiError::Permanent(cause) => {
                Self::permanent(cause)
            }
        }
    }
}
