//! Removing one runner, with a PAT or an App first and a registration token second.

use secrecy::SecretString;

use super::AttemptError;
use crate::github::{Api, ApiError, Namesake};
use crate::lifecycle::{Failure, Removal};
use crate::runner::Commands;
use crate::secret::Secret;

/// The ways to GitHub for the runner of one home.
pub(super) struct Credentials {
    pub api: Option<Api>,
    pub token: Option<Secret>,
    pub commands: Commands,
}

impl Credentials {
    /// `api_sees_it` is true if the PAT or App made this registration, so that its 404 means "gone" and not "hidden".
    pub async fn remove_by_id(&self, id: u64, api_sees_it: bool) -> Result<Removal, Failure> {
        let Some(api) = &self.api else { return Ok(self.remove_by_token().await?) };
        match api.remove(id).await {
            Ok(Removal::Absent) if !api_sees_it && self.token.is_some() => match self.remove_by_token().await {
                Err(AttemptError::Rejected(_)) => Ok(Removal::Absent),
                result => Ok(result?),
            },
            Err(ApiError::Rejected(_) | ApiError::Permanent(_)) if self.token.is_some() => {
                Ok(self.remove_by_token().await?)
            }
            result => Ok(result?),
        }
    }

    /// For a registration that was cut short, and so has no id and no files.
    pub async fn remove_by_name(&self, name: Option<&str>, which: Namesake) -> Result<Removal, Failure> {
        match self.api.as_ref().zip(name) {
            Some((api, name)) => Ok(api.remove_by_name(name, which).await?),
            None => Err(Failure::permanent(
                "its registration was cut short and may have gone through, and a token can only remove a runner that has its files",
            )),
        }
    }

    async fn remove_by_token(&self) -> Result<Removal, AttemptError> {
        let why = "it has expired (it lasts an hour), or the runner is already gone; with GITHUB_PAT or an App a runner can be removed at any age";
        self.commands.remove(&self.read_token().await?).await.map_err(|refusal| AttemptError::of(refusal, why))
    }

    pub async fn read_token(&self) -> Result<SecretString, AttemptError> {
        let token = self.token.as_ref().ok_or(AttemptError::Other(Failure::permanent("no credential is set")))?;
        token.read().await.map_err(|cause| AttemptError::Other(Failure::transient(cause)))
    }
}
