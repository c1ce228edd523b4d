//! Where the runner is, and what happens before it registers.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::{AccessFlags, access, geteuid};

use super::reader::Reader;
use super::values::{Limit, Value};
use super::variables::*;
use crate::docker::Address;
use crate::runner::Home;

const DEFAULT_DOCKER_WAIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug)]
pub struct Startup {
    pub delay: Duration,
    pub docker: Option<DockerWait>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DockerWait {
    pub address: Address,
    pub limit: Option<Duration>,
    /// ARC's wait fails when the time is up; that of `run.sh` goes on.
    pub required: bool,
}

impl Value for Address {
    fn parse(text: &str) -> Result<Self, String> {
        Self::parse(text).ok_or_else(|| "expected unix:///path or tcp://host:port".into())
    }
}

pub fn home(reader: &mut Reader) -> Home {
    let given = reader.get::<PathBuf>(RUNNER_HOME).map(|path| Home::new(&path));
    let home = given.or_else(Home::find).unwrap_or_else(|| Home::new(Path::new("/runner")));
    let shown = home.path().display();
    if !home.holds_runner() {
        match reader.is_set(RUNNER_HOME) {
            true => reader.reject(RUNNER_HOME, "expected the directory of actions/runner, which holds bin/Runner.Listener"),
            false => reader.problem("found no runner in /runner, /home/runner, /actions-runner or the working directory; set RUNNER_HOME to the directory that holds bin/Runner.Listener"),
        }
    } else if access(home.path(), AccessFlags::W_OK).is_err() {
        reader.problem(format!("user {} cannot write to {shown}, where the runner keeps its registration; run as its owner, or mount a volume there", geteuid()));
    }
    home
}

pub fn read(reader: &mut Reader) -> Startup {
    if geteuid().is_root() && !reader.is_set(RUNNER_ALLOW_RUNASROOT) {
        reader.problem("the runner must not run as root; run as another user, or set RUNNER_ALLOW_RUNASROOT=1");
    }
    Startup { delay: reader.get(STARTUP_DELAY_IN_SECONDS).unwrap_or_default(), docker: docker_wait(reader) }
}

fn docker_wait(reader: &mut Reader) -> Option<DockerWait> {
    let required = reader.flag(DOCKER_ENABLED) & !reader.flag(DISABLE_WAIT_FOR_DOCKER);
    let limit = match required {
        true => reader.get(WAIT_FOR_DOCKER_SECONDS).unwrap_or(Limit(Some(DEFAULT_DOCKER_WAIT))).0,
        false => Some(reader.get::<Limit>(RUNNER_WAIT_FOR_DOCKER_IN_SECONDS)?.0?),
    };
    Some(DockerWait { address: reader.get(DOCKER_HOST).unwrap_or_default(), limit, required })
}
