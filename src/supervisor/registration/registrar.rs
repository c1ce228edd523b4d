//! Registers and deregisters managed mode's runner, and looks after its registration files.

use std::cell::{Cell, RefCell};
use std::io;
use std::time::Duration;

use ring::hmac;
use secrecy::ExposeSecret;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::Instant;
use tracing::{info, warn};

use super::access::{Access, AttemptError, RegistrationSource};
use super::removal::{Credentials, IdSource};
use crate::clients::github::{Api, ApiError, KeyStatus};
use crate::lifecycle::{Failure, Owner, Registration, RegistrationOutcome, Removal};
use crate::os::Pending;
use crate::runner::home::{
    Commands, Identity, JitConfig, Refusal, Registered, RegistrationFiles, RunnerConfig, dot_env,
};

/// How long GitHub's answer on whether it accepts the runner's key is reused. This covers the whole of a last call.
const KEY_STATUS_LASTS: Duration = Duration::from_secs(2);

pub struct Registrar {
    source: RegistrationSource,
    credentials: Credentials,
    commands: Commands,
    files: RegistrationFiles,
    /// The runner's identity and key. They are read before any job runs, since a job can change the files and the
    /// Listener may delete them.
    runner: RefCell<Option<Registered>>,
    /// Whether an attempt to register got no clear answer, so that GitHub may have a runner that no file shows.
    unconfirmed: Cell<bool>,
    /// Whether the registration was restored from the saved files, which a job of an earlier start may have written.
    restored: Cell<bool>,
    /// The check of the runner's key that `expect_removal` started ahead of the removal, and when it started.
    key_status: RefCell<Option<(Instant, JoinHandle<KeyStatus>)>>,
}

impl Registrar {
    /// If the runner is to be registered anew, this moves aside any registration files that a killed container left,
    /// since `configure` would refuse to run with them there.
    pub fn new(source: RegistrationSource, access: Access, commands: Commands) -> Self {
        let files = RegistrationFiles::of(&commands.home);
        if matches!(source, RegistrationSource::Register(_)) {
            dot_env::restore(files.path());
            files.warn_unless_cleared(files.move_aside());
        }
        let credentials = Credentials::new(&access);
        let runner = match &source {
            RegistrationSource::Jit(config) if credentials.api.is_some() => Some(config.registered()),
            RegistrationSource::Jit(_) | RegistrationSource::Register(_) | RegistrationSource::Existing => None,
        };
        let (unconfirmed, restored, key_status) = Default::default();
        Self { source, credentials, commands, files, runner: RefCell::new(runner), unconfirmed, restored, key_status }
    }

    pub fn identity(&self) -> Option<Identity> {
        self.runner.borrow().as_ref().map(|runner| runner.identity.clone())
    }

    /// The registration that already exists on GitHub because the pod was given a JIT config.
    pub fn jit_registration(&self) -> Option<Registration> {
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
            RegistrationSource::Register(config) => {
                self.register_anew(config).await?;
                Owner::Supervisor
            }
        };
        let runner = self.files.off_loop(RegistrationFiles::read).await.unwrap_or_default();
        let ephemeral = runner.identity.ephemeral;
        self.runner.replace(Some(runner.clone()));
        if owner == Owner::Supervisor {
            self.credentials.route.load_certificates().await;
        }
        if matches!(self.source, RegistrationSource::Register(_))
            && !self.restored.get()
            && let Some(key) = self.sealing_key().await
        {
            let seal = hmac::sign(&key, &sealed_part(&runner));
            // If the seal cannot be written, a later start only names this runner in its log, and does not remove it.
            let _ = self.files.off_loop(move |files| files.set_seal(seal.as_ref())).await;
        }
        Ok(Registration { ephemeral, owner })
    }

    async fn register_anew(&self, config: &RunnerConfig) -> Result<(), Failure> {
        self.files.off_loop(RegistrationFiles::delete).await.map_err(|error| self.unwritable(error))?;
        info!("registering runner {:?} with {}", config.name, config.url);
        let identity = Identity { name: Some(config.name.clone()), ..Identity::default() };
        self.runner.replace(Some(Registered { identity, ..Registered::default() }));
        let earlier = self.unconfirmed.replace(true);
        let result = self.register_with_any_credential(config).await;
        // The reply to a call that did create the runner may have been lost.
        self.unconfirmed.set(
            earlier
                || (self.credentials.api.as_ref().is_some_and(Api::reached)
                    && matches!(result, Err(AttemptError::Other(Failure::Transient { wait: None, .. })))),
        );
        let same_url = |Registered { identity, .. }: &Registered| {
            identity.url.as_ref().is_some_and(|url| url.trim_end_matches('/').eq_ignore_ascii_case(&config.url))
        };
        let saved = self.files.saved().off_loop(|saved| saved.read().filter(|_| saved.whole()));
        let saved = saved.await.filter(same_url);
        match (result, saved) {
            (Ok(()), saved) => {
                if let Some(old) = saved.filter(|old| old.identity.name.as_ref() != Some(&config.name)) {
                    self.remove_predecessor(&old).await;
                }
                self.files.off_loop(|files| files.warn_unless_cleared(files.discard_saved())).await;
                Ok(())
            }
            (Err(AttemptError::Rejected(cause)), Some(saved)) => {
                warn!("{cause}; going on as {}, which an earlier start could not remove", saved.identity);
                self.restored.set(true);
                self.files.off_loop(RegistrationFiles::restore_saved).await.map_err(|error| self.unwritable(error))
            }
            (Err(error), _) => Err(error.into()),
        }
    }

    /// Registers with the PAT or the App, and falls back on `RUNNER_TOKEN` if GitHub rejects that. A pod may have a PAT
    /// that is meant for its jobs, and that cannot register runners.
    async fn register_with_any_credential(&self, config: &RunnerConfig) -> Result<(), AttemptError> {
        if let Some(api) = &self.credentials.api {
            match self.register_by_api(api, config).await {
                Err(AttemptError::Rejected(cause)) if self.credentials.token.is_some() => {
                    warn!("{cause}; using RUNNER_TOKEN instead")
                }
                result => return result,
            }
        }
        let why = format!("it has expired (it lasts an hour), or is not a registration token for {}", config.url);
        let token =
            self.credentials.token.as_ref().ok_or(AttemptError::Other(Failure::permanent("no credential is set")))?;
        let token = token.secret().await?;
        self.commands.configure(config, &token).await.map_err(|refusal| AttemptError::of(refusal, &why))
    }

    async fn register_by_api(&self, api: &Api, config: &RunnerConfig) -> Result<(), AttemptError> {
        // GitHub's call for a JIT config has no field for turning updates off.
        if config.ephemeral && !config.disable_update {
            match create_jit_config(api, config).await {
                Ok(config) => {
                    let Err(failure) = self.install(&config).await else { return Ok(()) };
                    // GitHub now has the runner, but no file records it. Remember it so that it can be removed.
                    self.runner.replace(Some(config.registered()));
                    return Err(AttemptError::Other(failure));
                }
                // An old GHES lacks the JIT call. And only `configure` can replace a runner of the same name that died
                // in the middle of a job.
                Err(ApiError::NotFound(cause) | ApiError::Unprocessable(cause)) => {
                    info!("registering through the runner instead: {cause}")
                }
                Err(other) => return Err(other.into()),
            }
        }
        let configured = self.commands.configure(config, &api.registration_token().await?).await;
        configured.map_err(|refusal| match refusal {
            Refusal::Invalid(cause) => AttemptError::Other(Failure::permanent(cause)),
            // The token was only just issued, so a rejection counts as transient: the next attempt gets another.
            Refusal::TokenRejected(cause) | Refusal::Other(cause) => AttemptError::Other(Failure::transient(cause)),
        })
    }

    /// The key for the *seal*, an HMAC by which a later start can tell that the supervisor made a saved registration.
    /// The key is the PAT or the App's private key. No job has either, so no job can forge a seal.
    async fn sealing_key(&self) -> Option<hmac::Key> {
        let secret = self.credentials.api.as_ref()?.secret().await.ok()?;
        Some(hmac::Key::new(hmac::HMAC_SHA256, secret.expose_secret().as_bytes()))
    }

    /// Removes the runner of another name that an earlier start left, if the seal vouches for it. Otherwise it only
    /// warns.
    async fn remove_predecessor(&self, old: &Registered) {
        let (seal, key) = (self.files.off_loop(RegistrationFiles::seal).await, self.sealing_key().await);
        let is_gone = key.is_some_and(|key| hmac::verify(&key, &sealed_part(old), &seal).is_ok()) && {
            let status = old.key.status(&self.credentials.route).await;
            self.credentials.remove(&old.identity, IdSource::GitHub, &status).await.is_ok()
        };
        let old = &old.identity;
        match is_gone {
            true => info!("{old}, of an earlier start, is no longer registered"),
            false => warn!(
                "the home names {old} as that of an earlier start, and it may still be registered; \
                 if it is this pod's, remove it under Settings, Actions, Runners"
            ),
        }
    }

    /// Starts to check whether GitHub still accepts the runner's key. This is called while the runner's processes are
    /// being stopped, so that the removal need not wait for the answer.
    pub fn expect_removal(&self) {
        let mut check = self.key_status.borrow_mut();
        if check.as_ref().is_none_or(|(at, _)| at.elapsed() >= KEY_STATUS_LASTS)
            && (self.credentials.api.is_some() || self.credentials.token.is_some())
            && let Some(runner) = self.runner.borrow().clone()
        {
            let route = self.credentials.route.clone();
            *check = Some((Instant::now(), spawn_local(async move { runner.key.status(&route).await })));
        }
    }

    pub async fn deregister(&self) -> Result<Removal, Failure> {
        // With no identity, no attempt to register has got as far as clearing the home, so any files there are not this
        // supervisor's.
        let Some(known) = self.identity() else { return Ok(Removal::Absent) };
        if known.id.is_none() {
            match self.files.off_loop(RegistrationFiles::read).await {
                Some(runner) if runner.identity.id.is_some() && runner.identity.name == known.name => {
                    self.runner.replace(Some(runner));
                }
                None if self.unconfirmed.get() => {}
                Some(_) | None => return Ok(Removal::Absent),
            }
        }
        let runner = self.identity().unwrap_or_default();
        let source = match &self.source {
            RegistrationSource::Register(config) if self.restored.get() => {
                if runner.name.as_ref() != Some(&config.name) {
                    let cause =
                        "it is a saved registration under another name than this pod's, and a job can write those";
                    return Err(Failure::permanent(cause));
                }
                IdSource::Unverified
            }
            // Runner ids are unique only within a repository, and this JIT config does not say where its runner
            // belongs.
            RegistrationSource::Jit(_) if runner.url.is_none() => IdSource::Unverified,
            RegistrationSource::Register(_) | RegistrationSource::Jit(_) | RegistrationSource::Existing => {
                IdSource::GitHub
            }
        };
        self.expect_removal();
        let key = match self.key_status.take() {
            Some((_, check)) => check.await.ok(),
            None => None,
        };
        self.credentials.remove(&runner, source, &key.unwrap_or(KeyStatus::Unknown("it was not asked".into()))).await
    }

    /// Deletes the registration files, or saves those of a persistent runner that could not be deregistered. The files
    /// of a home that was already registered stay. Call this only once the Worker is gone: legacy ARC's dind hook waits
    /// for `.runner` to disappear.
    pub fn put_files_away(&self, outcome: &RegistrationOutcome) -> Pending<()> {
        let persistent = self.identity().is_some_and(|identity| !identity.ephemeral);
        let put_away: fn(&RegistrationFiles) -> io::Result<()> = match (&self.source, outcome) {
            (RegistrationSource::Existing, _) => |_| Ok(()),
            (_, RegistrationOutcome::LeftBehind { .. }) if persistent => {
                |files| files.move_aside().or_else(|_| files.delete())
            }
            _ => RegistrationFiles::delete,
        };
        self.files.off_loop(move |files| {
            files.warn_unless_cleared(put_away(files));
            // `.env` is set aside while `configure` runs, and a stop may have interrupted that.
            dot_env::restore(files.path());
        })
    }

    async fn install(&self, config: &JitConfig) -> Result<(), Failure> {
        let config = config.clone();
        self.files.off_loop(move |files| files.install(&config)).await.map_err(|error| self.unwritable(error))
    }

    fn unwritable(&self, error: io::Error) -> Failure {
        Failure::permanent(format!("cannot write the registration files in {}: {error}", self.files.path().display()))
    }
}

/// The bytes that the seal covers: the runner's URL, id, name and key.
fn sealed_part(Registered { identity, key }: &Registered) -> Vec<u8> {
    let place = serde_json::json!([identity.url, identity.id, identity.name]);
    [place.to_string().into_bytes(), key.bytes()].concat()
}

/// Registers an ephemeral runner by asking GitHub for a JIT config. That call cannot replace a runner of the same name,
/// so such a runner is removed first. A pod in a crash loop thus holds only one registration.
async fn create_jit_config(api: &Api, config: &RunnerConfig) -> Result<JitConfig, ApiError> {
    let group = api.group_id(config.group.as_deref()).await?;
    let labels = config.labels_with_defaults();
    let create = || api.jit_config(&config.name, group, &labels, config.work_dir.as_deref().unwrap_or("_work"));
    let encoded = match create().await {
        Err(ApiError::Conflict(_)) => {
            if let Some(namesake) = api.named(&config.name).await? {
                api.remove(namesake.id, &namesake.name).await?;
            }
            create().await?
        }
        created => created?,
    };
    JitConfig::parse(encoded.expose_secret())
        .map_err(|error| ApiError::transient(format!("GitHub's JIT config is unusable: {error}")))
}
