//! Where the runner is, and what happens before it registers.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access, geteuid};
use url::Url;

use super::reader::Reader;
use super::values::Limit;
use super::variables::*;
use crate::docker::{Address, DaemonConfig, DaemonPlan, Endpoint};
use crate::http::{Tls, Trust};
use crate::lifecycle::timeouts;
use crate::prepare::{DockerWait, Mesh, Startup};
use crate::runner::Home;

const DEFAULT_WAIT: Limit = Limit(Some(timeouts::DEFAULT_NEIGHBOUR_WAIT));
const ARC_HOME: &str = "/runner";
const ARC_ASSETS: &str = "/runnertmp";

pub fn home(reader: &mut Reader) -> Home {
    let given = reader.get::<PathBuf>(RUNNER_HOME).map(|path| Home::new(&path));
    given.or_else(Home::find).unwrap_or_else(|| Home::new(Path::new(ARC_HOME)))
}

pub fn read(reader: &mut Reader, home: &Home) -> Startup {
    let assets = assets(reader, home);
    check_home(reader, home, assets.is_some());
    // The scripts make this check themselves.
    if geteuid().is_root() && !reader.is_set(RUNNER_ALLOW_RUNASROOT) && !home.is_scripted() {
        reader.problem("the runner must not run as root; run as another user, or set RUNNER_ALLOW_RUNASROOT=1");
    }
    let (dockerd, docker_wait) = (dockerd(reader), docker_wait(reader));
    Startup {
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

/// Also for a home that seems to hold a runner: an earlier copy may have been cut short.
pub fn assets(reader: &mut Reader, home: &Home) -> Option<PathBuf> {
    let assets = Home::new(&reader.get(RUNNER_ASSETS_DIR).unwrap_or(PathBuf::from(ARC_ASSETS)));
    let wanted = reader.is_set(RUNNER_ASSETS_DIR) || home.path() == Path::new(ARC_HOME) || !home.holds_runner();
    (wanted && assets.holds_runner() && assets != *home).then(|| assets.path().to_owned())
}

/// Each of these marks ARC's images, and the last two also one whose runner has been moved.
pub fn is_arc_image(assets: &Path) -> bool {
    assets.ends_with(ARC_ASSETS.trim_start_matches('/'))
        || assets.join("externalstmp").is_dir()
        || Path::new("/etc/arc/hooks").is_dir()
}

fn check_home(reader: &mut Reader, home: &Home, filled_from_assets: bool) {
    let shown = home.path().display();
    if filled_from_assets {
        if std::fs::metadata(home.path()).is_err()
            && home.path().parent().is_none_or(|parent| access(parent, AccessFlags::W_OK).is_err())
        {
            reader.problem(format!("{shown} does not exist; mount an emptyDir there, or set RUNNER_HOME to a directory that this user can write to"));
        }
    } else if !home.holds_runner() && !home.is_scripted() {
        match reader.is_set(RUNNER_HOME) {
            true => reader.reject(RUNNER_HOME, "expected the directory of actions/runner, which holds bin/Runner.Listener"),
            false => reader.problem(
                "found no runner in /runner, /home/runner, /actions-runner, the working directory or RUNNER_ASSETS_DIR; \
                 set RUNNER_HOME to the directory that holds bin/Runner.Listener",
            ),
        }
    } else if access(home.path(), AccessFlags::W_OK).is_err() {
        reader.problem(format!("user {} cannot write to {shown}, where the runner keeps its registration; run as its owner, or mount a volume there", geteuid()));
    }
}

fn docker_wait(reader: &mut Reader) -> Option<DockerWait> {
    let required =
        (reader.flag(DOCKER_ENABLED) | reader.flag(DOCKERD_IN_RUNNER)) & !reader.flag(DISABLE_WAIT_FOR_DOCKER);
    let limit = match required {
        true => reader.get(WAIT_FOR_DOCKER_SECONDS).unwrap_or(DEFAULT_WAIT).0,
        false => Some(reader.get::<Limit>(RUNNER_WAIT_FOR_DOCKER_IN_SECONDS)?.0?),
    };
    Some(DockerWait { limit, required })
}

fn docker_endpoint(reader: &mut Reader) -> Option<Endpoint> {
    if reader.raw("DOCKER_HOST").is_some_and(|host| host.starts_with("ssh://")) {
        reader
            .warnings
            .push("DOCKER_HOST is an ssh address, which cannot be asked, so nothing waits for docker".into());
        return None;
    }
    let address: Address = reader.get(DOCKER_HOST).unwrap_or_default();
    let dir = reader.get(DOCKER_CERT_PATH).unwrap_or_else(|| user_home(reader).join(".docker"));
    // As for the docker command, any value turns these on.
    let trust = match (reader.is_set(DOCKER_TLS_VERIFY), reader.is_set(DOCKER_TLS)) {
        (true, _) => Some(Trust::File(dir.join("ca.pem"))),
        (false, true) => Some(Trust::Anybody),
        (false, false) => None,
    };
    Some(Endpoint {
        address,
        tls: trust.map(|trust| Tls { trust, identity: Some((dir.join("cert.pem"), dir.join("key.pem"))) }),
    })
}

fn dockerd(reader: &mut Reader) -> Option<DaemonPlan> {
    reader.flag(DOCKERD_IN_RUNNER).then(|| DaemonPlan {
        config: DaemonConfig {
            mtu: reader.get(MTU),
            address_pool: reader
                .get(DOCKER_DEFAULT_ADDRESS_POOL_BASE)
                .zip(reader.get(DOCKER_DEFAULT_ADDRESS_POOL_SIZE)),
            registry_mirror: reader.get(DOCKER_REGISTRY_MIRROR),
            insecure_registry: reader.get(DOCKER_INSECURE_REGISTRY),
        },
        user_home: user_home(reader),
        runtime_dir: reader.raw("XDG_RUNTIME_DIR").map(PathBuf::from),
    })
}

fn user_home(reader: &Reader) -> PathBuf {
    reader.raw("HOME").unwrap_or("/home/runner").into()
}

pub fn mesh(reader: &mut Reader) -> Mesh {
    let mut neighbour = |variable| {
        let url = reader.get::<Url>(variable)?;
        if url.scheme() != "http" || !url.username().is_empty() || url.password().is_some() {
            reader.reject(variable, "expected a plain http URL, such as http://localhost:15021/healthz/ready");
        }
        Some(url)
    };
    let (ready, quit) = (neighbour(RUNNER_READY_URL), neighbour(RUNNER_QUIT_URL));
    Mesh { ready, quit, ready_limit: reader.get(RUNNER_READY_TIMEOUT).unwrap_or(DEFAULT_WAIT).0 }
}
