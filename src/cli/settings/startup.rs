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
        docker: if dockerd.is_some() || docker_wait.is_some() { docker_endpoint(reader) } else { None },
        dockerd,
        docker_wait,
        mesh: mesh(reader),
    }
}

/// The steps that wrap mode takes round `program`. Legacy ARC's variables are left to the command, which may be that
/// image's own script.
pub fn read_for_wrap(reader: &mut Reader, home: &Home, program: &Path) -> WrapStartupPlan {
    // Only a command that starts one of the assets' own programs cannot have copied the assets by itself.
    let is_among_assets = |dir: &PathBuf| reader.environment.has(RUNNER_HOME.name) && program.starts_with(dir);
    let given = reader.raw(RUNNER_ASSETS_DIR.name).map(PathBuf::from).filter(is_among_assets);
    // `run.sh` waits only for a whole number of seconds, and `DOCKER_HOST` may have a form that only jobs understand.
    let waits_for_docker = reader.is_set(RUNNER_WAIT_FOR_DOCKER_IN_SECONDS)
        && reader.raw(RUNNER_WAIT_FOR_DOCKER_IN_SECONDS.name).and_then(|text| text.parse().ok()) > Some(0_u64);
    let docker = || Reader::new(reader.environment).all_or_nothing(DOCKER_HOST, docker_endpoint);
    WrapStartupPlan {
        docker: waits_for_docker.then(docker).flatten(),
        assets: given.and_then(|_| assets(reader, home)),
        mesh: mesh(reader),
    }
}

/// Legacy ARC's `DOCKER_ENABLED` fails the start if docker does not answer. The runner's
/// `RUNNER_WAIT_FOR_DOCKER_IN_SECONDS` waits, and then goes on without it.
fn docker_wait(reader: &mut Reader) -> Option<DockerWait> {
    let required =
        (reader.flag(DOCKER_ENABLED) | reader.flag(DOCKERD_IN_RUNNER)) & !reader.flag(DISABLE_WAIT_FOR_DOCKER);
    let limit = match required {
        true => reader.get(WAIT_FOR_DOCKER_SECONDS).unwrap_or(DEFAULT_WAIT).0,
        false => Some(reader.get::<Limit>(RUNNER_WAIT_FOR_DOCKER_IN_SECONDS)?.0?),
    };
    Some(DockerWait { limit, required })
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
