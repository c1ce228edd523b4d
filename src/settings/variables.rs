//! Every variable that is read. The `settings` command, `docs/settings.md` and `docs/other-settings.md` are made from
//! these tables.

#[derive(Debug)]
pub struct Variable {
    pub name: &'static str,
    pub default: &'static str,
    pub meaning: &'static str,
    /// Never shown, never passed to the runner, and may be given as `NAME_FILE`.
    pub secret: bool,
}

/// The runner takes each of its options from a variable with this prefix, in any case.
const INPUT_PREFIX: &str = "ACTIONS_RUNNER_INPUT_";

pub fn is_input(name: &[u8]) -> bool {
    name.get(..INPUT_PREFIX.len()).is_some_and(|start| start.eq_ignore_ascii_case(INPUT_PREFIX.as_bytes()))
}

pub fn same_name(one: &[u8], other: &[u8]) -> bool {
    if is_input(one) { one.eq_ignore_ascii_case(other) } else { one == other }
}

pub struct Section {
    pub title: &'static str,
    pub variables: &'static [&'static Variable],
}

macro_rules! variables {
    ($table:ident: $($title:literal {
        $($name:ident $(as $spelling:literal)? $(($secret:literal))? = $default:literal, $meaning:literal;)*
    })*) => {
        $($(pub const $name: &Variable = &Variable {
            name: [$($spelling,)? stringify!($name)][0],
            default: $default,
            meaning: $meaning,
            secret: !concat!($($secret)?).is_empty(),
        };)*)*
        pub const $table: &[Section] = &[$(Section { title: $title, variables: &[$($name),*] }),*];
    };
}

variables! {
    OURS:
    "The stop" {
        RUNNER_TERMINATION_GRACE_PERIOD = "the hook's, or timeout + cleanup + 15 s; with neither set, 10 s outside Kubernetes", "A copy of the pod's `terminationGracePeriodSeconds`, or `pod` to ask the Kubernetes API. Optional with the preStop hook `prestop --kubelet`";
        RUNNER_GRACEFUL_STOP_TIMEOUT = "what the grace period leaves; without one 15 s, or 5 s outside Kubernetes", "How long a job may go on after a stop request. 0 aborts it at once. Legacy ARC has a variable of the same name";
        RUNNER_CLEANUP_TIMEOUT = "off", "Time for `always()`, `failure()` and post steps once the timeout has passed. With the preStop hook it needs one of the two settings above. It takes at most half of the time that a stop notice leaves";
        RUNNER_STOP_NOTICE = "off", "Where to look for a warning that the machine goes away: a relay's `http://HOST:PORT`, `aws`, `gcp`, `azure` or `file:PATH`. `gcp` counts on GKE's 15 s, and `gcp:DURATION` on another window";
        RUNNER_STOP_NOTICE_ENDPOINT = "http://169.254.169.254", "The cloud's metadata service. Only asked if `RUNNER_STOP_NOTICE` names a cloud";
        RUNNER_EVICTION_GUARD = "false", "Annotate the pod against autoscalers while a job runs";
    }
    "Time limits" {
        RUNNER_IDLE_TIMEOUT = "off", "Stop after this long without a job, plus up to 10%";
        RUNNER_MAX_AGE = "off", "Take no more jobs after this long, less up to 10%";
        RUNNER_PICKUP_TIMEOUT = "10m", "How long a job message may take to become a running job. 0 turns the limit off";
    }
    "Reporting" {
        RUNNER_LOG_LEVEL = "info", "`debug`, `info`, `warn` or `error`";
        RUNNER_LOG_FORMAT = "text", "`text` or `json`";
        RUNNER_HTTP_ADDR = "off", "Serve `/healthz`, `/readyz`, `/status` and `/metrics` here, as `:9478` or `127.0.0.1:9478`. Jobs share the pod's ports, so choose one that they do not use";
        RUNNER_EVENT_HOOK = "off", "A shell command that gets each event as JSON on stdin";
        RUNNER_EVENT_HOOK_TIMEOUT = "10s", "How long that command may take for one event";
        RUNNER_TERMINATION_LOG = "/dev/termination-log", "Where the closing record goes, if that file exists";
    }
    "Sidecars and service meshes" {
        RUNNER_STATE_DIR = "the first usable of `/run/runner-supervisor`, `/tmp/runner-supervisor-UID` and `.supervisor` in the home", "Where the files for sidecars and hooks are. Set it in each container";
        RUNNER_READY_URL = "", "Wait until a GET of this http URL succeeds before registering: a mesh proxy's readiness";
        RUNNER_READY_TIMEOUT = "120", "How long to wait for `RUNNER_READY_URL` before exit 1. 0 is for ever";
        RUNNER_QUIT_URL = "", "POST to this http URL after deregistering: a mesh proxy's shutdown";
    }
    "Credentials and registration" {
        GITHUB_PAT("secret") = "", "A personal access token, or any other token for the REST API. Tried before `RUNNER_TOKEN`";
        GITHUB_APP_ID = "", "A GitHub App's id or client id. An App is used before a PAT";
        GITHUB_APP_PRIVATE_KEY("secret") = "", "The App's key: PKCS#1 or PKCS#8 PEM, also with a literal `\\n` for each line end, or in base64";
        GITHUB_APP_INSTALLATION_ID = "looked up", "The App's installation";
        RUNNER_NO_DEFAULT_LABELS = "false", "Leave out `self-hosted`, `Linux` and the architecture. It needs `RUNNER_LABELS`";
        RUNNER_DEREGISTER = "false", "In wrap mode: once the command has ended, remove what it left registered, with the PAT, App or token given. It needs the scope too";
    }
}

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

variables! {
    OTHER_PROGRAMS:
    "actions/runner" {
        RUNNER_ALLOW_RUNASROOT = "", "Any value lets the runner run as root";
        RUNNER_UPDATE_CA_CERTS = "", "Any value runs `update-ca-certificates` or `update-ca-trust` at start, with `sudo`";
        RUNNER_WAIT_FOR_DOCKER_IN_SECONDS = "0", "Wait this long for docker, then go on without it, as `run.sh` does";
        RUNNER_PERFLOG = "`_diag/perf` in the home; in wrap mode `perf` in the state dir", "Where the runner writes the file in which a job first shows";
        GITHUB_ACTIONS_RUNNER_FORCE_GHES = "false", "Expect the API under `/api/v3` whatever the host's name";
        GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY = "false", "Accept any certificate, as the runner then does";
    }
    "actions/runner: options as variables" {
        ACTIONS_RUNNER_INPUT_JITCONFIG("secret") = "", "A ready registration, as ARC scale sets give it. No other setting is needed";
        ACTIONS_RUNNER_INPUT_URL = "", "Used if `GITHUB_URL` is unset";
        ACTIONS_RUNNER_INPUT_TOKEN("secret") = "", "Used if `RUNNER_TOKEN` is unset, unless the runner's home is already registered";
        ACTIONS_RUNNER_INPUT_PAT("secret") = "", "Used if `GITHUB_PAT` is unset, unless the runner's home is already registered";
        ACTIONS_RUNNER_INPUT_NAME = "", "Used if `RUNNER_NAME` is unset";
        ACTIONS_RUNNER_INPUT_LABELS = "", "Used if `RUNNER_LABELS` is unset";
        ACTIONS_RUNNER_INPUT_RUNNERGROUP = "", "Used if `RUNNER_GROUP` and `RUNNER_GROUPS` are unset";
        ACTIONS_RUNNER_INPUT_WORK = "", "Used if `RUNNER_WORKDIR` is unset";
        ACTIONS_RUNNER_INPUT_EPHEMERAL = "", "`true` turns `RUNNER_EPHEMERAL` on. As for the runner, no other word does";
        ACTIONS_RUNNER_INPUT_DISABLEUPDATE = "", "`true` turns `DISABLE_RUNNER_UPDATE` on";
        ACTIONS_RUNNER_INPUT_NO_DEFAULT_LABELS as "ACTIONS_RUNNER_INPUT_NO-DEFAULT-LABELS" = "", "`true` turns `RUNNER_NO_DEFAULT_LABELS` on. The hyphens are the runner's";
    }
    "GitHub Actions workflows" {
        GITHUB_API_URL = "derived from `GITHUB_URL`", "The base of the REST API";
        GITHUB_TOKEN = "", "Only for `rerun`, if it has neither a PAT nor an App: the token of the workflow that runs it";
    }
    "The docker command" {
        DOCKER_HOST = "unix:///var/run/docker.sock", "The daemon to wait for";
        DOCKER_TLS_VERIFY = "", "Any value: reach a tcp daemon over TLS, and verify it";
        DOCKER_TLS = "", "Any value: the same, without verifying it";
        DOCKER_CERT_PATH = "`.docker` in `$HOME`", "Where `ca.pem`, `cert.pem` and `key.pem` are, or will be";
    }
    "Common conventions: proxies, TLS and colour" {
        HTTPS_PROXY = "", "The proxy for https. For this and the next two, the lower-case name wins";
        HTTP_PROXY = "", "The proxy for http";
        NO_PROXY = "", "Hosts to reach directly, with their subdomains. Addresses and ranges are ignored, as by the runner";
        SSL_CERT_FILE = "", "Certificates to trust besides the system's, in PEM: a CA's, or the server's own if it is self-signed";
        SSL_CERT_DIR = "", "Directories of CAs' certificates";
        NO_COLOR = "", "Any value turns colour off. There is none unless stderr is a terminal";
    }
    "The evryfs operator" {
        GH_ORG = "", "The organisation, or the repository's owner. The rest of this section is read only when it is set";
        GH_REPO = "", "The repository's name";
        GH_API_ENDPOINT = "https://github.com", "The GitHub server";
        GH_TOKEN("secret") = "", "As `GITHUB_PAT`";
        RUNNER_ARGS = "", "Further arguments for the Listener, such as `--once`";
    }
}

fn sections() -> impl Iterator<Item = &'static Section> {
    [OURS, OTHER_PROGRAMS, LEGACY_ARC].into_iter().flatten()
}

pub fn all() -> impl Iterator<Item = &'static Variable> {
    sections().flat_map(|section| section.variables.iter().copied())
}

/// The secrets that reach beyond one runner. A JIT config holds only what jobs can read in the runner's home.
pub fn credentials() -> impl Iterator<Item = &'static str> {
    all().filter(|variable| variable.secret).map(|variable| variable.name).filter(|name| !name.ends_with("JITCONFIG"))
}

pub fn help() -> String {
    let mut text = String::from(
        "Settings are environment variables. Empty means unset. A duration is bare seconds or like 90s, 1h30m.\n\
         A secret can also be given as NAME_FILE, which is read again at each use.\n",
    );
    for section in sections() {
        text += &format!("\n{}:\n", section.title);
        for Variable { name, default, meaning, secret } in section.variables {
            let note = match (secret, *default) {
                (true, _) => " [secret]".into(),
                (false, "") => String::new(),
                (false, default) => format!(" [default: {default}]"),
            };
            text += &format!("  {name}{note}\n      {meaning}\n").replace('`', "");
        }
    }
    text
}
