//! A managed runner's registration, and the files that go with it.

use std::cell::{Cell, RefCell};
use std::io;

use secrecy::ExposeSecret;
use tracing::{info, warn};

use super::removal::Credentials;
use super::{Access, AttemptError, RegistrationSource};
use crate::github::{Api, ApiError, Namesake};
use crate::lifecycle::{Failure, Fate, Owner, Registration, Removal};
use crate::process::Pending;
use crate::runner::{Commands, Enrolment, Identity, JitConfig, Refusal, RegistrationFiles};

pub struct Registrar {
    source: RegistrationSource,
    credentials: Credentials,
    files: RegistrationFiles,
    /// Read early, since the Listener may delete `.runner`.
    identity: RefCell<Option<Identity>>,
    /// The runner's own `remove` needs the files. A job can delete them, and an ephemeral Listener does so even
    /// if GitHub has not had its job's result.
    copy_of_the_files: RefCell<Option<JitConfig>>,
    /// An attempt got no clear answer, so GitHub may have a runner that no file shows.
    unconfirmed: Cell<bool>,
    /// The PAT or App made this registration, so its 404 means "gone" and not "hidden from you".
    api_proven: Cell<bool>,
}

impl Registrar {
    /// Clears away what a killed container left, which would make `configure` refuse.
    pub fn new(source: RegistrationSource, access: Access, commands: Commands) -> Self {
        let files = RegistrationFiles::of(&commands.home);
        if matches!(source, RegistrationSource::Register(_)) {
            files.warn_unless_cleared(files.move_aside());
        }
        let credentials = Credentials { api: access.api(), token: access.token, commands };
        let identity = match &source {
            RegistrationSource::Jit(config) if credentials.api.is_some() => Some(config.identity()),
            RegistrationSource::Jit(_) | RegistrationSource::Register(_) | RegistrationSource::Existing => None,
        };
        Self {
            source,
            credentials,
            files,
            identity: RefCell::new(identity),
            copy_of_the_files: RefCell::default(),
            unconfirmed: Cell::new(false),
            api_proven: Cell::new(false),
        }
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity.borrow().clone()
    }

    pub fn made_beforehand(&self) -> Option<Registration> {
        let RegistrationSource::Jit(config) = &self.source else { return None };
        Some(Registration { ephemeral: config.identity().ephemeral, owner: self.owner_of_a_jit_runner() })
    }

    fn owner_of_a_jit_runner(&self) -> Owner {
        if self.credentials.api.is_some() { Owner::Supervisor } else { Owner::Controller }
    }

    pub async fn register(&self) -> Result<Registration, Failure> {
        let owner = match &self.source {
            RegistrationSource::Existing => Owner::User,
            RegistrationSource::Jit(config) => {
                self.install(config).await?;
                self.owner_of_a_jit_runner()
            }
            RegistrationSource::Register(enrolment) => {
                self.enrol(enrolment).await?;
                Owner::Supervisor
            }
        };
        let identity = self.files.off_loop(RegistrationFiles::identity).await.unwrap_or_default();
        let ephemeral = identity.ephemeral;
        self.identity.replace(Some(identity));
        // A PAT or an App that has made the registration can remove it with no file.
        if owner == Owner::Supervisor && self.credentials.token.is_some() && !self.api_proven.get() {
            self.copy_of_the_files.replace(self.files.off_loop(RegistrationFiles::copy).await);
        }
        self.credentials.api.iter().for_each(Api::rest);
        Ok(Registration { ephemeral, owner })
    }

    async fn enrol(&self, enrolment: &Enrolment) -> Result<(), Failure> {
        self.files.off_loop(RegistrationFiles::delete).await.map_err(|error| self.unwritable(error))?;
        info!("registering runner {:?} with {}", enrolment.name, enrolment.url);
        self.identity.replace(Some(Identity { name: Some(enrolment.name.clone()), ..Identity::default() }));
        let earlier = self.unconfirmed.replace(true);
        let result = self.enrol_with_any_credential(enrolment).await;
        // The reply to a call that did create the runner may have been lost.
        self.unconfirmed.set(
            earlier
                || (self.credentials.api.as_ref().is_some_and(Api::reached)
                    && matches!(result, Err(AttemptError::Other(Failure::Transient { wait: None, .. })))),
        );
        let same_place = |saved: &Identity| {
            saved.url.as_ref().is_some_and(|url| url.trim_end_matches('/').eq_ignore_ascii_case(&enrolment.url))
        };
        let saved = self.files.saved().off_loop(|saved| saved.identity().filter(|_| saved.whole()));
        let saved = saved.await.filter(same_place);
        match (result, saved) {
            (Ok(()), saved) => {
                if let Some(old) = saved.filter(|old| old.name.as_ref() != Some(&enrolment.name)) {
                    self.remove_predecessor(&old).await;
                }
                self.files.off_loop(|files| files.warn_unless_cleared(files.discard_saved())).await;
                Ok(())
            }
            (Err(AttemptError::Rejected(cause)), Some(saved)) => {
                warn!("{cause}; going on as {saved}, which an earlier start could not remove");
                self.files.off_loop(RegistrationFiles::take_back).await.map_err(|error| self.unwritable(error))
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    /// A pod may have a PAT for its jobs' own use, which cannot register runners.
    async fn enrol_with_any_credential(&self, enrolment: &Enrolment) -> Result<(), AttemptError> {
        if let Some(api) = &self.credentials.api {
            match self.enrol_by_api(api, enrolment).await {
                Err(AttemptError::Rejected(cause)) if self.credentials.token.is_some() => {
                    warn!("{cause}; using RUNNER_TOKEN instead")
                }
                result => return result.inspect(|()| self.api_proven.set(true)),
            }
        }
        let why = format!("it has expired (it lasts an hour), or is not a registration token for {}", enrolment.url);
        let token = self.credentials.read_token().await?;
        self.credentials.commands.configure(enrolment, &token).await.map_err(|refusal| AttemptError::of(refusal, &why))
    }

    async fn enrol_by_api(&self, api: &Api, enrolment: &Enrolment) -> Result<(), AttemptError> {
        // The call has no field for turning updates off.
        if enrolment.ephemeral && !enrolment.disable_update {
            match just_in_time(api, enrolment).await {
                Ok(config) => {
                    let Err(failure) = self.install(&config).await else { return Ok(()) };
                    // The runner exists, and no file says so.
                    self.identity.replace(Some(config.identity()));
                    return Err(AttemptError::Other(failure));
                }
                // An old GHES lacks the call, and only `configure` can replace a namesake that died in mid-job.
                Err(ApiError::NotFound(cause) | ApiError::Unprocessable(cause)) => {
                    info!("registering through the runner instead: {cause}")
                }
                Err(other) => return Err(other.into()),
            }
        }
        let configured = self.credentials.commands.configure(enrolment, &api.registration_token().await?).await;
        configured.map_err(|refusal| match refusal {
            Refusal::Invalid(cause) => AttemptError::Other(Failure::permanent(cause)),
            // The token is new, so the next may fare better.
            Refusal::TokenRejected(cause) | Refusal::Other(cause) => AttemptError::Other(Failure::transient(cause)),
        })
    }

    async fn remove_predecessor(&self, old: &Identity) {
        match (&self.credentials.api, old.id) {
            (Some(api), Some(id)) if api.remove(id).await.is_ok() => {
                info!("{old}, of an earlier start, is no longer registered")
            }
            _ => {
                warn!("{old}, of an earlier start, may still be registered; remove it under Settings, Actions, Runners")
            }
        }
    }

    pub async fn deregister(&self) -> Result<Removal, Failure> {
        let known = self.identity().unwrap_or_default();
        self.put_deleted_files_back().await;
        if let Some(id) = known.id {
            return self.credentials.remove_by_id(id, self.api_proven.get()).await;
        }
        match self.files.off_loop(RegistrationFiles::identity).await {
            Some(Identity { id: Some(id), .. }) => self.credentials.remove_by_id(id, self.api_proven.get()).await,
            None if self.unconfirmed.get() => {
                self.credentials.remove_by_name(known.name.as_deref(), Namesake::Any).await
            }
            Some(_) | None => Ok(Removal::Absent),
        }
    }

    /// If this fails, the runner's `remove` says that they are gone.
    async fn put_deleted_files_back(&self) {
        let Some(copy) = self.copy_of_the_files.borrow().clone() else { return };
        let _ = self.files.off_loop(move |files| if files.whole() { Ok(()) } else { files.install(&copy) }).await;
    }

    /// Once the Worker is gone. Legacy ARC's dind hook waits for `.runner` to go.
    pub fn put_files_away(&self, fate: &Fate) -> Pending<()> {
        let persistent = self.identity().is_some_and(|identity| !identity.ephemeral);
        let put_away: fn(&RegistrationFiles) -> io::Result<()> = match (&self.source, fate) {
            (RegistrationSource::Existing, _) => |_| Ok(()),
            (_, Fate::LeftBehind { .. }) if persistent => |files| files.move_aside().or_else(|_| files.delete()),
            _ => RegistrationFiles::delete,
        };
        self.files.off_loop(move |files| files.warn_unless_cleared(put_away(files)))
    }

    async fn install(&self, config: &JitConfig) -> Result<(), Failure> {
        let config = config.clone();
        self.files.off_loop(move |files| files.install(&config)).await.map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: io::Error) -> Failure {
        Failure::permanent(format!("cannot write the registration files in {}: {error}", self.files.path().display()))
    }
}

/// The call cannot replace, so a namesake is removed first. A crash loop thus holds one registration.
async fn just_in_time(api: &Api, enrolment: &Enrolment) -> Result<JitConfig, ApiError> {
    let group = api.group_id(enrolment.group.as_deref()).await?;
    let labels = enrolment.labels_with_defaults();
    let create = || api.jit_config(&enrolment.name, group, &labels, enrolment.work_dir.as_deref().unwrap_or("_work"));
    let encoded = match create().await {
        Err(ApiError::Conflict(_)) => {
            api.remove_by_name(&enrolment.name, Namesake::Any).await?;
            create().await?
        }
        created => created?,
    };
    JitConfig::parse(encoded.expose_secret())
        .map_err(|error| ApiError::transient(format!("GitHub's JIT config is unusable: {error}")))
}
