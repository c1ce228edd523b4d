//! Variables that the runner, docker and other programs define, which `docs/other-settings.md` lists.

use super::definition::{Section, Variable, variables};

variables! {
    OTHER_PROGRAMS:
    "actions/runner" {
        RUNNER_ALLOW_RUNASROOT = "", "Any value lets the runner run as root";
        RUNNER_UPDATE_CA_CERTS = "", "Any value runs `update-ca-certificates` or `update-ca-trust` at start, with `sudo`";
        RUNNER_WAIT_FOR_DOCKER_IN_SECONDS = "0", "The runner has a docker daemon, which may take this long to answer. No job is taken without it";
        RUNNER_PERFLOG = "`_diag/perf` in the home; in wrap mode `.supervisor/perf` in the home with a JIT config, and else `perf` in the state dir", "Where the runner writes the file in which a job first shows";
        PIPELINE_JOB_OOMSCOREADJ = "just above the runner's own, if 500 is not", "The `oom_score_adj` of steps. Give 500 for the runner's default";
        GITHUB_ACTIONS_RUNNER_EXTRA_USER_AGENT = "", "ARC names itself here. Beside a JIT config, that selects the exit codes of a scale set";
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
