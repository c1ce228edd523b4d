//! One attempt at a time to register or deregister, and the files that go with it.

use std::cell::{Cell, RefCell};
use std::io;

use tracing::{info, warn};

use crate::lifecycle::{Fate, Owner, Registration, Removal, Setback};
use crate::runner::{Commands, Enrolment, Identity, Refusal, RegistrationFiles};
use crate::settings::{Secret, Source};

pub struct Registrar {
    source: Source,
    commands: Commands,
    files: RegistrationFiles,
    /// Read early, since the Listener may delete `.runner`.
    identity: RefCell<Option<Identity>>,
    /// An attempt was cut short, so GitHub may have a runner that no file shows.
    unconfirmed: Cell<bool>,
}

impl Registrar {
    /// Clears away what a killed container left, which would make `configure` refuse.
    pub fn new(source: Source, commands: Commands) -> Self {
        let files = RegistrationFiles::of(&commands.home);
        if matches!(source, Source::Register { .. }) {
            warn_unless_done(files.move_aside(), &files);
        }
        Self { source, commands, files, identity: RefCell::default(), unconfirmed: Cell::new(false) }
    }

    pub fn identity(&self) -> Option<Identity> {
        self.identity.borrow().clone()
    }

    pub async fn register(&self) -> Result<Registration, Setback> {
        let owner = match &self.source {
            Source::Existing => Owner::User,
            Source::Jit(config) => {
                self.files.install(config).map_err(|error| self.unwritable(error))?;
                Owner::Controller
            }
            Source::Register { enrolment, token } => {
                self.configure(enrolment, token).await?;
                Owner::Supervisor
            }
        };
        let identity = self.files.identity().unwrap_or_default();
        let ephemeral = identity.ephemeral;
        self.identity.replace(Some(identity));
        Ok(Registration { ephemeral, owner })
    }

    async fn configure(&self, enrolment: &Enrolment, token: &Secret) -> Result<(), Setback> {
        let token = token.read().map_err(Setback::passing)?;
        self.files.delete().map_err(|error| self.unwritable(error))?;
        info!("registering runner {:?} with {}", enrolment.name, enrolment.url);
        self.identity.replace(Some(Identity { name: Some(enrolment.name.clone()), ..Identity::default() }));
        let earlier = self.unconfirmed.replace(true);
        let result = self.commands.configure(enrolment, &token).await;
        self.unconfirmed.set(earlier);
        let saved = self.files.saved().identity().filter(|_| self.files.saved().whole());
        match (result, saved) {
            (Ok(new), saved) => {
                if let Some(old) = saved.filter(|old| old.name != new.name) {
                    warn!(
                        "{old}, of an earlier start, may still be registered; remove it under Settings, Actions, Runners"
                    );
                }
                warn_unless_done(self.files.discard_saved(), &self.files);
                Ok(())
            }
            (Err(Refusal::TokenRejected(_)), Some(saved))
                if saved
                    .url
                    .as_ref()
                    .is_some_and(|url| url.trim_end_matches('/').eq_ignore_ascii_case(&enrolment.url)) =>
            {
                warn!("GitHub rejected RUNNER_TOKEN; going on as {saved}, which an earlier start could not remove");
                self.files.take_back().map_err(|error| self.unwritable(error))
            }
            (Err(refusal), _) => Err(setback(
                refusal,
                &format!("it has expired (it lasts an hour), or is not a registration token for {}", enrolment.url),
            )),
        }
    }

    pub async fn deregister(&self) -> Result<Removal, Setback> {
        let Source::Register { token, .. } = &self.source else { return Err(Setback::last("no credential is set")) };
        let confirmed = self.identity().is_some_and(|identity| identity.id.is_some());
        match self.files.identity() {
            None if !confirmed && self.unconfirmed.get() => Err(Setback::last(
                "its registration was cut short and may have gone through, and a token can only remove a runner that has its files",
            )),
            None if !confirmed => Ok(Removal::Absent),
            _ => {
                let removal = self.commands.remove(&token.read().map_err(Setback::passing)?).await;
                removal.map_err(|refusal| {
                    setback(refusal, "it has expired (it lasts an hour), or the runner is already gone")
                })
            }
        }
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

fn setback(refusal: Refusal, why_rejected: &str) -> Setback {
    match refusal {
        Refusal::TokenRejected(cause) => {
            Setback::last(format!("GitHub rejected RUNNER_TOKEN: {why_rejected} ({cause})"))
        }
        Refusal::Invalid(cause) => Setback::last(cause),
        Refusal::Other(cause) => Setback::passing(cause),
    }
}

fn warn_unless_done(result: io::Result<()>, files: &RegistrationFiles) {
    if let Err(error) = result {
        warn!("cannot clear the registration files in {}: {error}", files.path().display());
    }
}
