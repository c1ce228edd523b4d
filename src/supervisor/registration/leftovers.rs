//! `RUNNER_DEREGISTER`: removing the runners that a wrapped command has left registered.

use tracing::{info, warn};

use super::access::Access;
use super::removal::{Credentials, IdSource};
use crate::clients::github::{ApiAddress, KeyStatus, Route, Target};
use crate::lifecycle::{Failure, Removal};
use crate::os::off_loop;
use crate::runner::home::{Home, HomeLock, Registered, RegistrationFiles};
use crate::runner::{Provenance, UsedHome};

pub struct Remover {
    credentials: Credentials,
    pub access: Access,
    /// The names that the pod's owner has given its runner.
    names: Vec<String>,
}

impl Remover {
    pub fn new(access: Access, names: Vec<String>) -> Self {
        Self { credentials: Credentials::new(&access), access, names }
    }

    pub fn route(&self) -> Route {
        self.credentials.route.clone()
    }

    /// Removes the runners of all the `used` homes. Every home is tried, so that a failure for one runner leaves no
    /// other behind.
    ///
    /// `usual_home` is tried too, since the command may have used it without being seen. It is skipped if another
    /// supervisor is using it, as is the case when a job has started this supervisor.
    pub async fn remove_all(
        &self,
        mut used: Vec<UsedHome>,
        usual_home: Home,
        provenance: Provenance,
    ) -> Result<Removal, Failure> {
        let home = usual_home.clone();
        if off_loop(move || HomeLock::take_vacant(&home).is_ok()).await {
            used.push(UsedHome::new(usual_home, None));
        }
        let mut outcome = Ok(Removal::Absent);
        for home in used {
            outcome = worse(outcome, self.clear(home, provenance.clone()).await);
        }
        outcome
    }

    /// Removes the runner that the home was seen to have, and any other that its files name now. The registration files
    /// are then deleted, since `config.sh` would refuse to register over them at the next start.
    async fn clear(&self, used: UsedHome, mut provenance: Provenance) -> Result<Removal, Failure> {
        let files = RegistrationFiles::of(&used.home);
        let (on_disk, names) = files.off_loop(move |files| (provenance.read(files), provenance.names)).await;
        let seen = used.runner.filter(|seen| on_disk.is_none() || seen.identity.id.is_some());
        let mut outcome = None;
        for runner in seen.iter().chain(on_disk.iter().filter(|_| on_disk != seen)) {
            let (identity, key) = (&runner.identity, runner.key.status(&self.credentials.route).await);
            let result = match self.objection(runner, &names).filter(|_| key != KeyStatus::Refused) {
                None => self.credentials.remove(identity, IdSource::Unverified, &key).await,
                Some(objection) if outcome.is_none() => Err(Failure::permanent(objection)),
                Some(objection) => {
                    warn!("{objection}");
                    continue;
                }
            };
            if result == Ok(Removal::Removed) {
                info!("the command had left {identity} registered");
            }
            outcome = Some(worse(outcome.unwrap_or(Ok(Removal::Absent)), result));
        }
        let Some(removal) = outcome.transpose()? else { return Ok(Removal::Absent) };
        files.off_loop(|files| files.warn_unless_cleared(files.delete())).await;
        Ok(removal)
    }

    /// Returns the reason why the credential must not be used to remove this runner, if there is one.
    fn objection(&self, Registered { identity, .. }: &Registered, seen_names: &[String]) -> Option<String> {
        let is_named = |name: &String| identity.name.as_ref().is_some_and(|own| own.eq_ignore_ascii_case(name));
        if !self.names.iter().chain(seen_names).any(is_named) {
            return Some(format!(
                "only a file that a job can write shows {identity} to be this pod's, so it is not removed; \
                 if it is, put its name in RUNNER_NAME"
            ));
        }
        let (given, its_own) = (self.access.target.as_ref()?.web_url(), identity.url.as_ref()?);
        let its_own = Target::of_url(its_own, &ApiAddress::Usual).map(|target| target.web_url());
        (!its_own.is_some_and(|url| url.eq_ignore_ascii_case(&given))).then(|| {
            format!(
                "the files of {identity} name another place than {given}, where alone the credential is used; \
                 set GITHUB_URL to the URL that config.sh is given"
            )
        })
    }
}

/// Combines two results into the one to report. A transient failure wins, since another attempt may cure it. Then comes
/// any other failure, then `Removed`, and last `Absent`.
fn worse(one: Result<Removal, Failure>, other: Result<Removal, Failure>) -> Result<Removal, Failure> {
    match (one, other) {
        (Err(failure @ Failure::Transient { .. }), _) | (_, Err(failure)) | (Err(failure), _) => Err(failure),
        (Ok(Removal::Absent), Ok(removal)) | (Ok(removal), Ok(_)) => Ok(removal),
    }
}
