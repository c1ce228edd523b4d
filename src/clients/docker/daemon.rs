//! Configures, starts and stops dockerd in the runner's own container, as ARC's dind images do.

use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde_json::{Map, Value, json};
use tracing::{debug, info, warn};

use crate::os::{Child, Command, Tools, files, off_loop};

const ROOTLESS_SCRIPT: &str = "bin/dockerd-rootless.sh";

/// The timeout for a helper command, such as `rm` or `ip`. The command is then killed.
const COMMAND_TIMEOUT: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DaemonConfig {
    pub mtu: Option<u64>,
    /// The `base` and `size` of the one entry in `default-address-pools`.
    pub address_pool: Option<(String, u64)>,
    pub registry_mirror: Option<String>,
    pub insecure_registry: Option<String>,
}

impl DaemonConfig {
    /// Applies these settings to the text of an existing `daemon.json`, and keeps every other key. A mirror or an
    /// insecure registry replaces the first entry of its list.
    pub fn merge_into(&self, existing: &str) -> Result<Value, serde_json::Error> {
        let mut config: Map<String, Value> =
            if existing.trim().is_empty() { Map::new() } else { serde_json::from_str(existing)? };
        config.extend(self.mtu.map(|mtu| ("mtu".into(), mtu.into())));
        config.extend(
            self.address_pool
                .as_ref()
                .map(|(base, size)| ("default-address-pools".into(), json!([{"base": base, "size": size}]))),
        );
        for (key, first) in
            [("registry-mirrors", &self.registry_mirror), ("insecure-registries", &self.insecure_registry)]
        {
            let Some(first) = first else { continue };
            let rest = config.get(key).and_then(Value::as_array).into_iter().flatten().skip(1).cloned();
            config.insert(key.into(), [first.as_str().into()].into_iter().chain(rest).collect::<Vec<Value>>().into());
        }
        Ok(config.into())
    }
}

#[derive(Clone, Debug)]
pub struct DaemonPlan {
    pub config: DaemonConfig,
    /// `$HOME`. In ARC's rootless image the daemon is installed there.
    pub user_home: PathBuf,
    /// `$XDG_RUNTIME_DIR`.
    pub runtime_dir: Option<PathBuf>,
}

impl DaemonPlan {
    async fn rootless(&self) -> bool {
        let script = self.user_home.join(ROOTLESS_SCRIPT);
        off_loop(move || script.is_file()).await
    }

    /// Starts dockerd. Call this only when no daemon answers. The merged `daemon.json` is written to `scratch`, since
    /// the original may be a read-only mount.
    pub async fn start(&self, tools: &Tools, scratch: &Path) -> Result<Daemon, String> {
        let rootless = self.rootless().await;
        let (command, original, run_dir) = if rootless {
            self.make_data_dir(tools).await;
            let mut command = Command::new(self.user_home.join(ROOTLESS_SCRIPT), &tools.environment);
            if let Some(mtu) = self.config.mtu {
                command = command.env("DOCKERD_ROOTLESS_ROOTLESSKIT_MTU", mtu.to_string());
            }
            (command, self.user_home.join(".config/docker/daemon.json"), self.runtime_dir.clone())
        } else {
            let command = tools
                .as_root("dockerd")
                .await
                .map_err(|cause| format!("DOCKERD_IN_RUNNER is set, but {cause}; use a dind image, or unset it"))?;
            (command, "/etc/docker/daemon.json".into(), Some("/var/run".into()))
        };
        // After a container restart the old pid files name some unrelated process, which dockerd would mistake for a
        // running daemon.
        let stale =
            run_dir.iter().flat_map(|dir| [dir.join("docker.pid"), dir.join("docker/containerd/containerd.pid")]);
        let remove = if rootless { tools.command("rm").await } else { tools.as_root("rm").await };
        run_helper(tools, remove.map(|remove| remove.args(["-f"]).args(stale)), "remove old pid files").await;

        let (plan, scratch) = (self.clone(), scratch.to_owned());
        let command = match off_loop(move || plan.merged(&original, &scratch)).await? {
            Some(merged) => command.args(["--config-file".as_ref(), merged.as_os_str()]),
            None => command,
        };
        info!("starting dockerd{}", if rootless { ", rootless" } else { "" });
        let child = tools.children.spawn(command).await.map_err(|error| format!("cannot start dockerd: {error}"))?;
        Ok(Daemon { child, tools: tools.clone() })
    }

    /// Sets the configured MTU on `docker0`. Older daemons leave that bridge at 1500 until a container joins it.
    pub async fn set_bridge_mtu(&self, tools: &Tools) {
        let rootless = self.rootless().await;
        let Some(mtu) = self.config.mtu.filter(|_| !rootless).map(|mtu| mtu.to_string()) else { return };
        let command = match tools.as_root("ifconfig").await {
            Ok(ifconfig) => Ok(ifconfig.args(["docker0", "mtu", &mtu, "up"])),
            Err(_) => tools.as_root("ip").await.map(|ip| ip.args(["link", "set", "docker0", "mtu", &mtu, "up"])),
        };
        run_helper(tools, command, "set the MTU of docker0").await;
    }

    /// Creates `~/.local/share` for the rootless daemon, as root if necessary. When a volume is mounted below `.local`,
    /// that directory belongs to root.
    async fn make_data_dir(&self, tools: &Tools) {
        let share = self.user_home.join(".local/share");
        let wanted = share.clone();
        if off_loop(|| std::fs::create_dir_all(wanted)).await.is_err() {
            let install = tools
                .as_root("install")
                .await
                .map(|install| install.args(["-d", "-o", &nix::unistd::geteuid().to_string()]).args([&share]));
            run_helper(tools, install, "create .local/share").await;
        }
    }

    /// Writes a copy of the `daemon.json` at `original`, with our settings merged in, and returns the copy's path.
    /// Returns None if there are no settings to merge.
    fn merged(&self, original: &Path, scratch: &Path) -> Result<Option<PathBuf>, String> {
        if self.config == DaemonConfig::default() {
            return Ok(None);
        }
        let existing = match files::read_text(original) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => String::new(),
            read => read.map_err(|error| format!("cannot read {}: {error}", original.display()))?,
        };
        let merged = self
            .config
            .merge_into(&existing)
            .map_err(|error| format!("{} is not a JSON object: {error}", original.display()))?;
        let path = scratch.join(".docker-daemon.json");
        files::replace(&path, 0o600, format!("{merged:#}\n").as_bytes())
            .map_err(|error| format!("cannot write {}: {error}", path.display()))?;
        Ok(Some(path))
    }
}

#[derive(Clone)]
pub struct Daemon {
    pub child: Child,
    tools: Tools,
}

impl Daemon {
    /// Sends dockerd SIGTERM and waits for it to exit. The wait has no timeout, so the caller must set one.
    pub async fn stop(&self) {
        debug!("stopping dockerd");
        // sudo sets all its user ids to root, so an ordinary user cannot signal it. The signal is then sent as root,
        // and sudo forwards it to dockerd.
        if self.child.try_signal(libc::SIGTERM).is_err() {
            let kill =
                self.tools.as_root("sh").await.map(|sh| sh.args(["-c", &format!("kill -TERM {}", self.child.pid())]));
            run_helper(&self.tools, kill, "signal dockerd").await;
        }
        self.child.exited().await;
    }
}

async fn run_helper(tools: &Tools, command: Result<Command, String>, what: &str) {
    if let Err(cause) = async { tools.run(command?, COMMAND_TIMEOUT).await }.await {
        warn!("cannot {what}: {cause}");
    }
}
