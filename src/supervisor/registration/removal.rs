//! Removes one runner from GitHub, trying a PAT or an App first and a registration token second.
//!
//! The supervisor makes the calls itself. The runner's own `remove` command would send the token to whatever server the
//! files in its home name, and its program is itself a file that a job can replace.

use tracing::info;

use super::access::{Access, AttemptError};
use crate::clients::github::{Api, ApiError, KeyStatus, Route};
use crate::lifecycle::{Failure, Removal};
use crate::runner::home::Identity;

/// The API clients for each credential that is set, all for the scope that the settings name.
pub(super) struct Credentials {
    pub api: Option<Api>,
    pub token: Option<Api>,
    pub route: Route,
}

/// Where a runner's id came from, which decides whether it can be trusted.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum IdSource {
    /// GitHub issued the id, for this scope, and no job has been able to change it.
    GitHub,
    /// The id is used only if GitHub lists it under the runner's name.
    Unverified,
}

impl Credentials {
    pub fn new(access: &Access) -> Self {
        Self { api: access.api(), token: access.token_api(), route: access.route.clone() }
    }

    /// Removes `runner` from GitHub. The caller must have made sure that the runner's name is this pod's. A runner with
    /// no id stands for a registration that was interrupted.
    pub async fn remove(&self, runner: &Identity, source: IdSource, key: &KeyStatus) -> Result<Removal, Failure> {
        if *key == KeyStatus::Refused {
            info!(
                "GitHub no longer accepts the key of {runner}: it was removed, or a runner of its name has replaced it"
            );
            return Ok(Removal::Absent);
        }
        let by_api = match &self.api {
            Some(api) => remove_with(api, runner, source, key).await,
            None => Err(ApiError::Permanent("no credential is set".into())),
        };
        match (by_api, &self.token) {
            (Err(ApiError::Rejected(_) | ApiError::NotFound(_) | ApiError::Permanent(_)), Some(token)) => {
                let by_token = async {
                    match runner.admin_flow {
                        true => remove_with(token, runner, source, key).await,
                        false => remove_with(&token.actions_service("remove").await?, runner, source, key).await,
                    }
                };
                by_token.await.map_err(|error| match error.into() {
                    AttemptError::Rejected(cause) => Failure::permanent(format!(
                        "GitHub rejected RUNNER_TOKEN: it has expired (it lasts an hour), or is for another scope; \
                         with GITHUB_PAT or an App a runner can be removed at any age ({})",
                        cause.split(';').next().unwrap_or_default()
                    )),
                    AttemptError::Other(failure) => failure,
                })
            }
            (result, _) => Ok(result?),
        }
    }
}

async fn remove_with(api: &Api, runner: &Identity, source: IdSource, key: &KeyStatus) -> Result<Removal, ApiError> {
    let name = runner.name.as_deref().ok_or_else(|| ApiError::Permanent("its files do not give its name".into()))?;
    let delete = async |id| Ok(if api.remove(id, name).await? { Removal::Removed } else { Removal::Absent });
    if let (Some(id), IdSource::GitHub, KeyStatus::Accepted) = (runner.id, source, key) {
        return delete(id).await;
    }
    let listed = api.named(name).await?.filter(|listed| runner.id.is_none_or(|id| id == listed.id));
    match (listed, runner.id, key) {
        (None, Some(_), _) if runner.url.is_none() => Err(ApiError::Permanent(format!(
            "{} does not list it, and its JIT config does not say where it belongs; check RUNNER_ORG and RUNNER_REPO",
            api.target.scope
        ))),
        (None, ..) => Ok(Removal::Absent),
        // No Listener has run on a registration that was interrupted, so an online runner of that name is somebody
        // else's.
        (Some(listed), None, _) if !listed.is_offline() => Ok(Removal::Absent),
        // This pod's Listener has exited, but GitHub can take a while to show it as offline, so try again later.
        (Some(listed), _, KeyStatus::Unknown(cause)) if !listed.is_offline() => Err(ApiError::transient(format!(
            "it is online, so it may be a successor of the same name, and its key does not tell: {cause}"
        ))),
        (Some(listed), ..) => delete(listed.id).await,
    }
}
