//! The supervisor's own settings, which `docs/settings.md` lists.

use super::definition::{Section, Variable, variables};

variables! {
    OURS:
    "The stop" {
        RUNNER_TERMINATION_GRACE_PERIOD = "the hook's, or timeout + cleanup + 15 s; with neither set, 10 s outside Kubernetes", "A copy of the pod's `terminationGracePeriodSeconds`, or `pod` to ask the Kubernetes API. Optional with the preStop hook `prestop --kubelet`";
        RUNNER_GRACEFUL_STOP_TIMEOUT = "what the grace period leaves; without one 15 s, or 5 s outside Kubernetes", "How long a job may go on after a stop request. 0 aborts it at once. Legacy ARC has a variable of the same name";
        RUNNER_CLEANUP_TIMEOUT = "off", "Time for `always()`, `failure()` and post steps once the timeout has passed. With the preStop hook it needs one of the two settings above. It takes at most half of the time that a stop notice leaves";
        RUNNER_STOP_NOTICE = "the node's relay if the next two are set, or else off", "Where to look for a warning that the machine goes away: the node's relay as `node:ADDRESS`, another as `http://HOST:PORT`, `aws`, `gcp`, `azure`, `auto` for the cloud that the machine's DMI names, or `file:PATH`. `gcp` counts on GKE's 15 s, and `gcp:DURATION` on another window";
        RUNNER_POD_UID = "", "The pod's `metadata.uid`, from the downward API. With it a relay also tells the pod the deadline and the cause of its deletion";
        RUNNER_NODE_IP = "", "The pod's `status.hostIP`, from the downward API";
        RUNNER_STOP_NOTICE_ENDPOINT = "http://169.254.169.254", "The cloud's metadata service. Only asked if `RUNNER_STOP_NOTICE` names a cloud, or `auto` finds one";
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
        RUNNER_READY_URL = "", "Wait until a GET of this http URL succeeds before registering or starting the command: a mesh proxy's readiness";
        RUNNER_READY_TIMEOUT = "120", "How long to wait for `RUNNER_READY_URL` before exit 1, or in wrap mode before the command starts all the same. 0 is for ever";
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
