//! Variables of legacy ARC's controller and entrypoint scripts, which `docs/other-settings.md` lists.

use super::definition::{Section, Variable, variables};

variables! {
    LEGACY_ARC:
    "Legacy ARC: registration" {
        GITHUB_URL = "https://github.com", "The GitHub server. May include the organisation, repository or enterprise";
        RUNNER_ORG = "", "The organisation to register with";
        RUNNER_REPO = "", "The repository to register with, as `owner/name`";
        RUNNER_ENTERPRISE = "", "The enterprise to register with";
        RUNNER_TOKEN("secret") = "", "A registration token. It expires after an hour, and cannot deregister after that";
        RUNNER_NAME = "the host name", "The runner's name. It replaces a runner of the same name";
        RUNNER_LABELS = "", "Labels besides the default ones, separated by commas";
        RUNNER_GROUP = "the default group", "The runner group. Ignored for a repository, which has none";
        RUNNER_GROUPS = "", "Used if `RUNNER_GROUP` is unset";
        RUNNER_WORKDIR = "_work", "Where jobs run";
        RUNNER_EPHEMERAL = "false", "Take one job, then exit";
        RUNNER_FEATURE_FLAG_ONCE = "false", "Cancels `RUNNER_EPHEMERAL`, as in ARC";
        DISABLE_RUNNER_UPDATE = "false", "Turn the runner's self-update off";
    }
    "Legacy ARC: start-up" {
        RUNNER_HOME = "the first of `/runner`, `/home/runner`, `/actions-runner` and the working directory that holds a runner; else `/runner`", "The runner's root directory";
        RUNNER_ASSETS_DIR = "/runnertmp", "If it holds a runner, that is copied into the home, as in legacy ARC or for a read-only root";
        STARTUP_DELAY_IN_SECONDS = "0", "A pause before anything else";
        RUNNER_STATUS_UPDATE_HOOK = "false", "Run ARC's `update-status` when registering and when idle";
    }
    "Legacy ARC: docker" {
        DOCKER_ENABLED = "false", "Wait for docker before registering, and exit 1 if it does not come";
        WAIT_FOR_DOCKER_SECONDS = "120", "How long `DOCKER_ENABLED` waits. 0 is for ever";
        DISABLE_WAIT_FOR_DOCKER = "false", "Skip the wait of `DOCKER_ENABLED`";
        DOCKERD_IN_RUNNER = "false", "Run dockerd in this container, rootless if `$HOME/bin/dockerd-rootless.sh` exists, and wait for it";
        MTU = "", "For that daemon: `mtu`";
        DOCKER_REGISTRY_MIRROR = "", "For that daemon: the first of `registry-mirrors`";
        DOCKER_INSECURE_REGISTRY = "", "For that daemon: the first of `insecure-registries`";
        DOCKER_DEFAULT_ADDRESS_POOL_BASE = "", "For that daemon, with the next: `default-address-pools`";
        DOCKER_DEFAULT_ADDRESS_POOL_SIZE = "", "The prefix length of each network in that pool";
    }
    "Legacy ARC: logging" {
        LOG_DEBUG_DISABLED = "", "Mutes `debug` lines. This and the next four count even when empty";
        LOG_NOTICE_DISABLED = "", "Mutes `info` lines";
        LOG_SUCCESS_DISABLED = "", "Mutes the closing line of a clean exit";
        LOG_WARNING_DISABLED = "", "Mutes `warn` lines";
        LOG_ERROR_DISABLED = "", "Mutes `error` lines";
    }
}
