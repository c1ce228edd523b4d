//! One attempt at a time to register or deregister, and the files that go with it.

use std::cell::{Cell, RefCell};
use std::io;

use secrecy::{ExposeSecret, SecretString};
use tracing::{info, warn};

use crate::github::{Api, ApiError};
use crate::lifecycle::{Fate, Owner, Registration, Removal, Setback};
use crate::runner::{Commands, Enrolment, Identity, JitConfig, Refusal, RegistrationFiles};
use crate::settings::{Access, Secret, Source};

pub struct Registrar {
    source: Source,
    api: Option<Api>,
    token: Option<Secret>,
    commands: Commands,
    files: RegistrationFiles,
    /// Read early, since the Listener may delete `.runner`.
    identity: RefCell<Option<Identity>>,
    /// An attempt got no clear answer, so GitHub may have a runner that no file shows.
    unconfirmed: Cell<bool>,
    /// The PAT or App made this registration, so its 404 means "gone" and not "hidden from you".
    api_proven: Cell<bool>,
}

/// A failed attempt. After a rejection another credential may be tried.
enum Failure {
    Rejected(String),
    Other(Setback),
}

impl From<ApiError> for Failure {
    fn from(error: ApiError) -> Self {
        match error {
            ApiError::Rejected(cause) | ApiError::NotFound(cause) => Self::Rejected(cause),
            other => Self::Other(other.into()),
        }
    }
}

impl From<Failure> for Setback {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Rejected(cause) => Self::last(cause),
            Failure::Other(setback) => setback,
        }
    }
}

impl Registrar {
    /// Clears away what a killed container left, which would make `configure` refuse.
    pub fn new(source: Source, access: Access, commands: Commands) -> Self {
        let files = RegistrationFiles::of(&commands.home);
        if matches!(source, Source::Register(_)) {
            warn_unless_done(files.move_aside(), &files);
        }
        let (api, token) = (access.api(), access.token);
        Self {
            source,
            api,
            token,
            commands,
            files,
            identity: RefCell::default(),
            unconfirmed: Cell::new(false),
            api_proven: Cell::new(false),
        }
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity.borrow().clone()
    }

    pub async fn register(&self) -> Result<Registration, Setback> {
        let owner = match &self.source {
            Source::Existing => Owner::User,
            Source::Jit(config) => {
                self.identity.replace(Some(config.identity()).filter(|_| self.api.is_some()));
                self.files.install(config).map_err(|error| self.unwritable(error))?;
                if self.api.is_some() { Owner::Supervisor } else { Owner::Controller }
            }
            Source::Register(enrolment) => {
                self.enrol(enrolment).await?;
                Owner::Supervisor
            }
        };
        let identity = self.files.identity().unwrap_or_default();
        let ephemeral = identity.ephemeral;
        self.identity.replace(Some(identity));
        self.api.iter().for_each(Api::rest);
        Ok(Registration { ephemeral, owner })
    }

    async fn enrol(&self, enrolment: &Enrolment) -> Result<(), Setback> {
        self.files.delete().map_err(|error| self.unwritable(error))?;
        info!("registering runner {:?} with {}", enrolment.name, enrolment.url);
        self.identity.replace(Some(Identity { name: Some(enrolment.name.clone()), ..Identity::default() }));
        let earlier = self.unconfirmed.replace(true);
        let result = self.enrol_with_any_credential(enrolment).await;
        // The reply to a call that did create the runner may have been lost.
        self.unconfirmed.set(
            earlier
                || (self.api.as_ref().is_some_and(Api::reached)
                    && matches!(result, Err(Failure::Other(Setback::Passing { wait: None, .. })))),
        );
        let same_place = |saved: &Identity| {
            saved.url.as_ref().is_some_and(|url| url.trim_end_matches('/').eq_ignore_ascii_case(&enrolment.url))
        };
        let saved = self.files.saved().identity().filter(|saved| self.files.saved().whole() && same_place(saved));
        match (result, saved) {
            (Ok(()), saved) => {
                if let Some(old) = saved.filter(|old| old.name.as_ref() != Some(&enrolment.name)) {
                    self.remove_predecessor(&old).await;
                }
                warn_unless_done(self.files.discard_saved(), &self.files);
                Ok(())
            }
            (Err(Failure::Rejected(cause)), Some(saved)) => {
                warn!("{cause}; going on as {saved}, which an earlier start could not remove");
                self.files.take_back().map_err(|error| self.unwritable(error))
            }
            (Err(failure), _) => Err(failure.into()),
        }
    }

    /// A pod may have a PAT for its jobs' own use, which cannot register runners.
    async fn enrol_with_any_credential(&self, enrolment: &Enrolment) -> Result<(), Failure> {
        if let Some(api) = &self.api {
            match self.enrol_by_api(api, enrolment).await {
                Err(Failure::Rejected(cause)) if self.token.is_some() => warn!("{cause}; using RUNNER_TOKEN instead"),
                result => return result.inspect(|()| self.api_proven.set(true)),
            }
        }
        let why = format!("it has expired (it lasts an hour), or is not a registration token for {}", enrolment.url);
        self.commands.configure(enrolment, &self.read_token()?).await.map_err(|refusal| failure(refusal, &why))
    }

    async fn enrol_by_api(&self, api: &Api, enrolment: &Enrolment) -> Result<(), Failure> {
        // The call has no field for turning updates off.
        if enrolment.ephemeral && !enrolment.disable_update {
            match just_in_time(api, enrolment).await {
                Ok(config) => {
                    let Err(error) = self.files.install(&config) else { return Ok(()) };
                    // The runner exists, and no file says so.
                    self.identity.replace(Some(config.identity()));
                    return Err(Failure::Other(self.unwritable(error)));
                }
                // An old GHES lacks the call, and only `configure` can replace a namesake that died in mid-job.
                Err(ApiError::NotFound(cause) | ApiError::Unprocessable(cause)) => {
                    info!("registering through the runner instead: {cause}")
                }
                Err(other) => return Err(other.into()),
            }
        }
        let configured = self.commands.configure(enrolment, &api.registration_token().await?).await;
        configured.map_err(|refusal| match refusal {
            Refusal::Invalid(cause) => Failure::Other(Setback::last(cause)),
            // The token is new, so the next may fare better.
            Refusal::TokenRejected(cause) | Refusal::Other(cause) => Failure::Other(Setback::passing(cause)),
        })
    }

    async fn remove_predecessor(&self, old: &Identity) {
        match (&self.api, old.id) {
            (Some(api), Some(id)) if api.remove(id).await.is_ok() => {
                info!("{old}, of an earlier start, is no longer registered")
            }
            _ => {
                warn!("{old}, of an earlier start, may still be registered; remove it under Settings, Actions, Runners")
            }
        }
    }

    pub async fn deregister(&self) -> Result<Removal, Setback> {
        let known = self.identity().unwrap_or_default();
        let Some(id) = known.id.or_else(|| self.files.identity()?.id) else {
            return match (&self.api, known.name) {
                _ if !self.unconfirmed.get() || self.files.identity().is_some() => Ok(Removal::Absent),
                (Some(api), Some(name)) => Ok(api.remove_by_name(&name).await?),
                _ => Err(Setback::last(
                    "its registration was cut short and may have gone through, and a token can only remove a runner that has its files",
                )),
            };
        };
        let by_api = match &self.api {
            Some(api) => Some(api.remove(id).await),
            None => None,
        };
        match by_api {
            Some(Ok(Removal::Absent)) if !self.api_proven.get() && self.token.is_some() => {
                self.remove_by_token().await.or_else(|failure| match failure {
                    Failure::Rejected(_) => Ok(Removal::Absent),
                    Failure::Other(setback) => Err(setback),
                })
            }
            Some(Err(ApiError::Rejected(_) | ApiError::Lasting(_))) if self.token.is_some() => {
                Ok(self.remove_by_token().await?)
            }
            Some(result) => Ok(result?),
            None => Ok(self.remove_by_token().await?),
        }
    }

    async fn remove_by_token(&self) -> Result<Removal, Failure> {
        let why = "it has expired (it lasts an hour), or the runner is already gone; with GITHUB_PAT or an App a runner can be removed at any age";
        self.commands.remove(&self.read_token()?).await.map_err(|refusal| failure(refusal, why))
    }

    fn read_token(&self) -> Result<SecretString, Failure> {
        let token = self.token.as_ref().ok_or(Failure::Other(Setback::last("no credential is set")))?;
        token.read().map_err(|cause| Failure::Other(Setback::passing(cause)))
    }

    /// Once the Worker is gone. Legacy ARC's dind hook waits for `.runner` to go.
    pub fn put_files_away(&self, fate: &Fate) {
        let persistent = self.identity().is_some_and(|identity| !identity.ephemeral);
        let result = match (&self.source, fate) {
            (Source::Existing, _) => Ok(()),
            (_, Fate::LeftBehind { .. }) if persistent => self.files.move_aside().or_else(|_| self.files.delete()),
            _ => self.files.delete(),
        };
        warn_unless_done(result, &self.files);
    }

    fn unwritable(&self, error: io::Error) -> Setback {
        Setback::last(format!("cannot write the registration files in {}: {error}", self.files.path().display()))
    }
}

/// The call cannot replace, so a namesake is removed first. A crash loop thus holds one registration.
async fn just_in_time(api: &Api, enrolment: &Enrolment) -> Result<JitConfig, ApiError> {
    let group = api.group_id(enrolment.group.as_deref()).await?;
    let labels = enrolment.labels_with_defaults();
    let create = || api.jit_config(&enrolment.name, group, &labels, enrolment.work_dir.as_deref().unwrap_or("_work"));
    let encoded = match create().await {
        Err(ApiError::Conflict(_)) => {
            api.remove_by_name(&enrolment.name).await?;
            create().await?
        }
        created => created?,
    };
    JitConfig::parse(encoded.expose_secret())
        .map_err(|error| ApiError::passing(format!("GitHub's JIT config is unusable: {error}")))
}

fn failure(refusal: Refusal, why_rejected: &str) -> Failure {
    match refusal {
        Refusal::TokenRejected(cause) => {
            Failure::Rejected(format!("GitHub rejected RUNNER_TOKEN: {why_rejected} ({cause})"))
        }
        Refusal::Invalid(cause) => Failure::Other(Setback::last(cause)),
        Refusal::Other(cause) => Failure::Other(Setback::passing(cause)),
    }
}

fn warn_unless_done(result: io::Result<()>, files: &RegistrationFiles) {
    if let Err(error) = result {
        warn!("cannot clear the registration files in {}: {error}", files.path().display());
    }
}
