//! The entrypoints that are compared.

use std::fs;
use std::path::{Path, PathBuf};

use super::stage::Stage;
use crate::binaries::link_or_copy;
use crate::{GitHub, Spec};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Peer {
    Supervisor,
    /// The supervisor with the preStop hook `prestop --kubelet`, which `inject` adds.
    SupervisorWithHook,
    /// Another build of the supervisor, at this path.
    Baseline(PathBuf),
    /// `run.sh`, as the official image runs it.
    RunSh,
    /// `run.sh` with the often recommended preStop hook that waits for the Worker to exit.
    RunShWithHook,
    /// Legacy ARC's entrypoint scripts, from the checkout at this path.
    Arc(PathBuf),
    Command {
        name: String,
        command: String,
    },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Credential {
    Jit,
    Token,
    /// A personal access token. A peer that cannot use a PAT gets a registration token instead.
    Pat,
}

impl Peer {
    pub fn name(&self) -> String {
        match self {
            Self::Supervisor => "runner-supervisor",
            Self::SupervisorWithHook => "runner-supervisor, hook",
            Self::Baseline(_) => "the baseline",
            Self::RunSh => "run.sh",
            Self::RunShWithHook => "run.sh, preStop loop",
            Self::Arc(_) => "ARC's scripts",
            Self::Command { name, .. } => name,
        }
        .into()
    }

    pub fn is_ours(&self) -> bool {
        matches!(self, Self::Supervisor | Self::SupervisorWithHook)
    }

    /// Returns a preStop hook that waits for the job to end, for as long as the shell condition holds.
    pub fn waiting_hook(condition: &str) -> [String; 3] {
        ["bash", "-c", &format!("while {condition} && pgrep -x Runner.Worker >/dev/null; do sleep 1; done")]
            .map(String::from)
    }

    pub fn is_run_sh(&self) -> bool {
        matches!(self, Self::RunSh | Self::RunShWithHook)
    }

    pub fn spec(&self, stage: &Stage, credential: Credential, ephemeral: bool) -> Spec {
        let configure = match credential {
            Credential::Jit => String::new(),
            _ => format!(
                "./config.sh --unattended --url {} --name peer --token $RUNNER_TOKEN {} &&",
                GitHub::REPO_URL,
                if ephemeral { "--ephemeral" } else { "" }
            ),
        };
        let run_sh =
            || Spec::shell("runner", &format!("{configure} exec ./run.sh")).env("RUNNER_MANUALLY_TRAP_SIG", "1");
        let ours = || Spec::new("runner", ["runner-supervisor"]);
        let spec = match self {
            Self::Supervisor => ours(),
            Self::SupervisorWithHook => ours().pre_stop(["runner-supervisor", "prestop", "--kubelet"]),
            Self::Baseline(binary) => {
                link_or_copy(binary, &stage.pod.path("bin/runner-supervisor")).expect("the baseline can be read");
                ours()
            }
            Self::RunSh => run_sh(),
            Self::RunShWithHook => run_sh().pre_stop(Self::waiting_hook("true")),
            Self::Arc(checkout) => arc(stage, checkout),
            Self::Command { command, .. } => Spec::shell("runner", &format!("exec {command}")),
        };
        let spec = match credential {
            Credential::Jit => spec.env("ACTIONS_RUNNER_INPUT_JITCONFIG", stage.github.jit_config("peer")),
            Credential::Pat if self.is_ours() => spec.env("GITHUB_PAT", GitHub::PAT),
            Credential::Token | Credential::Pat => spec.env("RUNNER_TOKEN", stage.github.registration_token()),
        };
        spec.cwd(stage.home.path())
            .env("RUNNER_HOME", stage.home.path())
            .env("RUNNER_STATE_DIR", stage.pod.path("state"))
            .env("GITHUB_URL", GitHub::URL)
            .env("RUNNER_REPO", GitHub::REPO)
            .env("RUNNER_NAME", "peer")
            .env("RUNNER_EPHEMERAL", ephemeral.to_string())
    }
}

/// Installs ARC's scripts in the pod, and returns a container that runs them. The scripts name `/runner` and
/// `/etc/arc`, so the copies are edited to use the pod's runner home and to set no job hooks. They also get a `sudo`
/// and a `docker` that do nothing, and `UNITTEST`, which skips the copying of assets.
fn arc(stage: &Stage, checkout: &Path) -> Spec {
    let home = stage.home.path().display();
    for name in ["entrypoint.sh", "startup.sh", "graceful-stop.sh", "logger.sh", "update-status"] {
        let path = checkout.join("runner").join(name);
        let script = fs::read_to_string(&path).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let script = script.replace(" /runner", &format!(" {home}")).replace("export ACTIONS_RUNNER_HOOK_", ": ");
        stage.home.write(&format!("../bin/{name}"), &script);
    }
    for name in ["sudo", "docker"] {
        stage.home.write(&format!("../bin/{name}"), "#!/bin/sh\n");
    }
    Spec::shell("runner", "entrypoint.sh").env("UNITTEST", "true")
}
