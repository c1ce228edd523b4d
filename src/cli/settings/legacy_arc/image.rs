//! The layout of legacy ARC's images. They ship the runner in an assets directory, which is copied into the runner's
//! home at start, and some run dockerd in the runner's container.

use std::path::{Path, PathBuf};

use nix::unistd::{AccessFlags, access, geteuid};

use crate::cli::settings::other_programs::connections::user_home;
use crate::cli::settings::reader::Reader;
use crate::cli::settings::variables::*;
use crate::clients::docker::{DaemonConfig, DaemonPlan};
use crate::runner::home::Home;

const ARC_HOME: &str = "/runner";
const ARC_ASSETS: &str = "/runnertmp";

/// The runner's root directory: `RUNNER_HOME`, else the first usual place that holds a runner, else `/runner`.
pub fn home(reader: &mut Reader) -> Home {
    let given = reader.get::<PathBuf>(RUNNER_HOME).map(|path| Home::new(&path));
    given.or_else(Home::find).unwrap_or_else(|| Home::new(Path::new(ARC_HOME)))
}

/// The directory to copy the runner from, if a copy is needed. With `RUNNER_ASSETS_DIR` or ARC's home, the copy is made
/// even if the home seems to hold a runner, since an earlier copy may have been interrupted.
pub fn assets(reader: &mut Reader, home: &Home) -> Option<PathBuf> {
    let assets = Home::new(&reader.get(RUNNER_ASSETS_DIR).unwrap_or(PathBuf::from(ARC_ASSETS)));
    let wanted = reader.is_set(RUNNER_ASSETS_DIR) || home.path() == Path::new(ARC_HOME) || !home.holds_runner();
    (wanted && assets.holds_runner() && assets != *home).then(|| assets.path().to_owned())
}

/// Whether this is one of legacy ARC's images. The last two checks also recognise a derived image that keeps its assets
/// in another directory.
pub fn is_arc_image(assets: &Path) -> bool {
    assets.ends_with(ARC_ASSETS.trim_start_matches('/'))
        || assets.join("externalstmp").is_dir()
        || Path::new("/etc/arc/hooks").is_dir()
}

pub fn check_home(reader: &mut Reader, home: &Home, filled_from_assets: bool) {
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

pub fn dockerd(reader: &mut Reader) -> Option<DaemonPlan> {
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
