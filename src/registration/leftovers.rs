//! `RUNNER_DEREGISTER`: removing the runners that a wrapped command has left registered.

use std::sync::Arc;

use tracing::info;

use super::Access;
use super::removal::Credentials;
use crate::github::{ApiAddress, Namesake, Route, Target};
use crate::lifecycle::{Failure, Removal};
use crate::process::{Tools, off_loop};
use crate::runner::{Commands, Home, HomeLock, Identity, RegistrationFiles, UsedHome};

/// How the runner of a home reaches GitHub. It reads that home's `.env`, which the command may have written, so it may block.
type WayFrom = dyn Fn(&Home) -> (Route, ApiAddress) + Send + Sync;

pub struct Remover {
    /// Its target is for a runner whose own files name none.
    pub access: Access,
    pub way_from: Arc<WayFrom>,
}

impl Remover {
    /// Tries every home, so that one runner's failure leaves no other behind. `usual_home` may have been
    /// used unseen, but is left alone if it is another supervisor's, as it is when a job runs this one.
    pub async fn remove_all(
        &self,
        mut used: Vec<UsedHome>,
        usual_home: Home,
        tools: Tools,
    ) -> Result<Removal, Failure> {
        let home = usual_home.clone();
        if off_loop(move || HomeLock::take_vacant(&home).is_ok()).await {
            used.push(UsedHome { home: usual_home, runner: None });
        }
        let mut outcome = Ok(Removal::Absent);
        for UsedHome { home, runner } in used {
            let commands = Commands { home, environment: tools.environment.clone(), children: tools.children.clone() };
            outcome = match (outcome, self.remove(runner, commands).await) {
                (Err(failure @ Failure::Transient { .. }), _) | (_, Err(failure)) | (Err(failure), _) => Err(failure),
                (Ok(Removal::Absent), Ok(removal)) | (Ok(removal), Ok(_)) => Ok(removal),
            };
        }
        outcome
    }

    /// `seen` is the runner that the home had earlier. The files go with the runner, since they would make the next start's `config.sh` refuse.
    async fn remove(&self, seen: Option<Identity>, commands: Commands) -> Result<Removal, Failure> {
        let files = RegistrationFiles::of(&commands.home);
        let on_disk = files.off_loop(RegistrationFiles::identity).await;
        let Some(runner) = on_disk.clone().or(seen) else { return Ok(Removal::Absent) };
        let (way_from, home) = (self.way_from.clone(), commands.home.clone());
        let (route, api_address) = off_loop(move || way_from(&home)).await;
        let target = runner.url.as_ref().and_then(|url| Target::of_url(url, &api_address));
        let access = Access { target: target.or_else(|| self.access.target.clone()), route, ..self.access.clone() };
        // The runner's own `remove` needs the files. Without them a token can tell nothing.
        let token = access.token.clone().filter(|_| on_disk.is_some());
        let credentials = Credentials { api: access.api(), token, commands };
        let removal = match runner.id {
            _ if access.credential.is_some() && access.target.is_none() && credentials.token.is_none() => {
                let remedy = "nothing says where it is registered; set RUNNER_ORG, RUNNER_REPO or RUNNER_ENTERPRISE";
                return Err(Failure::permanent(remedy));
            }
            Some(_) if credentials.api.is_none() && credentials.token.is_none() => Removal::Absent,
            Some(id) => credentials.remove_by_id(id, false).await?,
            None => credentials.remove_by_name(runner.name.as_deref(), Namesake::OnlyOffline).await?,
        };
        if removal == Removal::Removed {
            info!("the command had left {runner} registered");
        }
        files.off_loop(|files| files.warn_unless_cleared(files.delete())).await;
        Ok(removal)
    }
}
