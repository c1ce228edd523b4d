//! The settings for the steps before registration: the delay, copying the runner into its home, starting dockerd, and
//! waiting for docker and the service mesh.

use std::path::{Path, PathBuf};
use std::time::Duration;

use nix::unistd::geteuid;
use url::Url;

use super::legacy_arc::image::{assets, check_home, dockerd};
use super::other_programs::connections::docker_endpoint;
use super::reader::Reader;
use super::values::Limit;
use super::variables::*;
use crate::clients::docker::Endpoint;
use crate::runner::home::Home;
use crate::supervisor::startup::{DockerWait, Mesh, StartupPlan, WrapStartupPlan};

const DEFAULT_WAIT: Limit = Limit(Some(DEFAULT_NEIGHBOUR_WAIT));

/// Docker and a mesh proxy have this long to come up, unless a setting says otherwise.
const DEFAULT_NEIGHBOUR_WAIT: Duration = Duration::from_secs(120);

pub fn read(reader: &mut Reader, home: &Home) -> StartupPlan {
    let assets = assets(reader, home);
    check_home(reader, home, assets.is_some());
    // A home that has only scripts is exempt: `config.sh` and `run.sh` make this check themselves.
    if geteuid().is_root() && !reader.is_set(RUNNER_ALLOW_RUNASROOT) && !home.is_scripted() {
        reader.problem("the runner must not run as root; run as another user, or set RUNNER_ALLOW_RUNASROOT=1");
    }
    let (dockerd, docker_wait) = (dockerd(reader), docker_wait(reader));
    StartupPlan {
        delay: reader.get(STARTUP_DELAY_IN_SECONDS).unwrap_or_default(),
        update_ca_certs: reader.is_set(RUNNER_UPDATE_CA_CERTS),
        assets,
        status_hook: reader.flag(RUNNER_STATUS_UPDATE_HOOK),
        docker: if dockerd.is_some() || docker_wait.is_some() { docker_endpoint(reader) } else { own_daemon(reader) },
        dockerd,
        docker_wait,
        mesh: mesh(reader),
    }
}

/// The steps that wrap mode takes round `program`. Legacy ARC's start-up is left to the command, which may be that
/// image's own script.
pub fn read_for_wrap(reader: &mut Reader, home: &Home, program: &Path) -> WrapStartupPlan {
    // Only a command that starts one of the assets' own programs cannot have copied the assets by itself.
    let is_among_assets = |dir: &PathBuf| reader.environment.has(RUNNER_HOME.name) && program.starts_with(dir);
    let given = reader.raw(RUNNER_ASSETS_DIR.name).map(PathBuf::from).filter(is_among_assets);
    // These variables belong to the command, so a value that we do not understand is no problem of ours.
    reader.is_set(RUNNER_WAIT_FOR_DOCKER_IN_SECONDS);
    let docker_wait = docker_wait(&mut Reader::new(reader.environment));
    WrapStartupPlan {
        docker: if docker_wait.is_some() { jobs_daemon(reader) } else { own_daemon(reader) },
        docker_wait,
        docker_is_named: reader.raw(DOCKER_HOST.name).is_some(),
        assets: given.and_then(|_| assets(reader, home)),
        mesh: mesh(reader),
    }
}

/// The daemon that a job would use, if there is one. None if `DOCKER_HOST` has a form that only jobs understand.
pub fn jobs_daemon(reader: &Reader) -> Option<Endpoint> {
    Reader::new(reader.environment).all_or_nothing(DOCKER_HOST, docker_endpoint)
}

/// The daemon in this pod that `DOCKER_HOST` names. An image may set that variable for pods with no daemon too, so it
/// is no reason to wait.
fn own_daemon(reader: &Reader) -> Option<Endpoint> {
    reader.raw(DOCKER_HOST.name).and(jobs_daemon(reader)).filter(|endpoint| endpoint.address.is_local())
}

/// Both legacy ARC's variables and the runner's own say that there is a daemon.
fn docker_wait(reader: &mut Reader) -> Option<DockerWait> {
    let for_legacy_arc =
        (reader.flag(DOCKER_ENABLED) | reader.flag(DOCKERD_IN_RUNNER)) & !reader.flag(DISABLE_WAIT_FOR_DOCKER);
    let limit = match for_legacy_arc {
        true => reader.get(WAIT_FOR_DOCKER_SECONDS).unwrap_or(DEFAULT_WAIT).0,
        false => Some(reader.get::<Limit>(RUNNER_WAIT_FOR_DOCKER_IN_SECONDS)?.0?),
    };
    Some(DockerWait { limit })
}

pub fn mesh(reader: &mut Reader) -> Mesh {
    let mut mesh_url = |variable| {
        let url = reader.get::<Url>(variable)?;
        if url.scheme() != "http" || !url.username().is_empty() || url.password().is_some() {
            reader.reject(variable, "expected a plain http URL, such as http://localhost:15021/healthz/ready");
            return None;
        }
        Some(url)
    };
    let (ready, quit) = (mesh_url(RUNNER_READY_URL), mesh_url(RUNNER_QUIT_URL));
    Mesh { ready, quit, ready_limit: reader.get(RUNNER_READY_TIMEOUT).unwrap_or(DEFAULT_WAIT).0 }
}
