//! The variables. `check` shows one only if the code that `run` uses has read it, and then as it was understood.

use rig::{Authority, RsaKey};

use super::*;
use crate::fixtures::put;

/// Several, since some variables shadow others. `POD` is the pod's directory, and a secret's value is its file there.
const ENVIRONMENTS: [(&str, &str); 8] = [
    ("repository", "RUNNER_TOKEN=token GITHUB_URL=http://github.test RUNNER_REPO=org/repo RUNNER_NAME=r1"),
    (
        "token",
        "RUNNER_TOKEN=token GITHUB_URL=http://github.test RUNNER_ORG=org RUNNER_NAME=r1 RUNNER_LABELS=a,b
         RUNNER_GROUP=g RUNNER_WORKDIR=/work RUNNER_EPHEMERAL=yes DISABLE_RUNNER_UPDATE=1
         RUNNER_GRACEFUL_STOP_TIMEOUT=90 RUNNER_CLEANUP_TIMEOUT=1m RUNNER_STOP_NOTICE=aws
         RUNNER_STOP_NOTICE_ENDPOINT=http://metadata.test RUNNER_EVICTION_GUARD=on RUNNER_IDLE_TIMEOUT=1h30m
         RUNNER_MAX_AGE=24h RUNNER_PICKUP_TIMEOUT=0 RUNNER_LOG_LEVEL=warn RUNNER_LOG_FORMAT=json NO_COLOR=1
         LOG_DEBUG_DISABLED=1 LOG_NOTICE_DISABLED=1 LOG_SUCCESS_DISABLED=1 LOG_WARNING_DISABLED=1 LOG_ERROR_DISABLED=1
         RUNNER_HTTP_ADDR=:8080 RUNNER_EVENT_HOOK=true RUNNER_EVENT_HOOK_TIMEOUT=3s RUNNER_TERMINATION_LOG=POD/last",
    ),
    (
        "pat",
        "GITHUB_PAT=pat GITHUB_URL=https://ghes.test RUNNER_ORG=org RUNNER_NAME=r1 RUNNER_GROUPS=g
         RUNNER_EPHEMERAL=true RUNNER_FEATURE_FLAG_ONCE=true GITHUB_API_URL=https://api.test/v3
         RUNNER_TERMINATION_GRACE_PERIOD=10m RUNNER_STOP_NOTICE=file:POD/notice HTTPS_PROXY=http://proxy.test:1
         HTTP_PROXY=http://proxy.test:2 NO_PROXY=ghes.test SSL_CERT_FILE=POD/certs/ca.pem SSL_CERT_DIR=POD/certs
         RUNNER_UPDATE_CA_CERTS=1",
    ),
    (
        "app",
        "GITHUB_APP_ID=4711 GITHUB_APP_PRIVATE_KEY=key GITHUB_APP_INSTALLATION_ID=5 GITHUB_URL=https://a.ghe.com
         RUNNER_ENTERPRISE=big GITHUB_ACTIONS_RUNNER_FORCE_GHES=true ACTIONS_RUNNER_INPUT_NAME=r2
         ACTIONS_RUNNER_INPUT_LABELS=c ACTIONS_RUNNER_INPUT_RUNNERGROUP=h RUNNER_STOP_NOTICE=gcp
         RUNNER_STOP_NOTICE_ENDPOINT=http://metadata.test",
    ),
    (
        "evryfs",
        "GH_TOKEN=pat GH_ORG=org GH_REPO=repo GH_API_ENDPOINT=https://api.ghes.test RUNNER_ARGS=--once RUNNER_NAME=r1
         RUNNER_STOP_NOTICE=azure RUNNER_STOP_NOTICE_ENDPOINT=http://metadata.test",
    ),
    (
        "start-up",
        "ACTIONS_RUNNER_INPUT_JITCONFIG=jit RUNNER_HOME=POD/empty RUNNER_ASSETS_DIR=POD/runner RUNNER_PERFLOG=POD/perf
         STARTUP_DELAY_IN_SECONDS=2 RUNNER_STATUS_UPDATE_HOOK=true RUNNER_READY_URL=http://mesh.test/ready
         RUNNER_READY_TIMEOUT=7 RUNNER_QUIT_URL=http://mesh.test/quit",
    ),
    (
        "docker-sidecar",
        "ACTIONS_RUNNER_INPUT_JITCONFIG=jit DOCKER_ENABLED=true DISABLE_WAIT_FOR_DOCKER=true
         RUNNER_WAIT_FOR_DOCKER_IN_SECONDS=8 DOCKER_HOST=tcp://docker.test:2376 DOCKER_TLS_VERIFY=1 DOCKER_TLS=1
         DOCKER_CERT_PATH=POD/certs",
    ),
    (
        "dockerd",
        "ACTIONS_RUNNER_INPUT_JITCONFIG=jit DOCKERD_IN_RUNNER=true WAIT_FOR_DOCKER_SECONDS=9 MTU=1400
         DOCKER_REGISTRY_MIRROR=https://mirror.test DOCKER_INSECURE_REGISTRY=registry.test
         DOCKER_DEFAULT_ADDRESS_POOL_BASE=10.9.0.0/16 DOCKER_DEFAULT_ADDRESS_POOL_SIZE=24",
    ),
];

/// It is read only as root, and has a test of its own.
const AS_ROOT: &str = "RUNNER_ALLOW_RUNASROOT";
/// The first release's `check` left it out. `network::verification_can_be_turned_off_as_for_the_runner` tests it.
const NO_VERIFY: &str = "GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY";

#[test]
fn each_variable_is_read_and_understood_as_it_was() {
    let (scene, mut facts) = (Scene::new(), Facts::default());
    let pod = scene.pod.dir().to_str().unwrap();
    let (key, jit) = (RsaKey::shared().pkcs1_pem(), scene.github.jit_config(NAME));
    let secrets = [("token", "TOKEN"), ("pat", "PAT"), ("key", &key), ("jit", &jit)];
    secrets.iter().for_each(|(name, value)| _ = put(&scene, name, value));
    put(&scene, "certs/ca.pem", Authority::generate().pem());
    let documented = fixture("variable-names.txt", || {
        let help = outcome(&scene, client(&scene, "--help")).1;
        let names = help.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
        let is_name = |name: &&str| name.len() > 2 && name.chars().all(|c| c.is_ascii_uppercase() || c == '_');
        names.filter(is_name).map(|name| format!("{name}\n")).collect()
    });

    for ((title, assignments), in_files) in ENVIRONMENTS.into_iter().flat_map(|each| [(each, false), (each, true)]) {
        let mut spec = scene.runner([SUPERVISOR, "check"]).without_env(GRACE_PERIOD);
        // `check` contacts nobody without `--online`, and the pod's own proxies would shadow the upper-case names.
        spec = spec.env("http_proxy", "").env("https_proxy", "");
        for (name, value) in assignments.split_whitespace().filter_map(|each| each.split_once('=')) {
            spec = match secrets.iter().find(|(file, _)| *file == value) {
                Some((file, _)) if in_files => spec.env(&format!("{name}_FILE"), scene.pod.path(file)),
                Some((_, secret)) => spec.env(name, secret),
                None => spec.env(name, value.replace("POD", pod)),
            };
        }
        let (code, text) = outcome(&scene, spec);
        facts.note(format!("{title}: exit {code}"));
        let is_reading = |line: &str| line.contains("  (environment") || line.contains("  (file ");
        let conclusions = ["  home:", "  registration:", "  deregistration:", "The pod needs"];
        for line in text.replace(pod, "POD").lines().filter(|line| !line.contains(AS_ROOT)) {
            if is_reading(line) || conclusions.iter().any(|start| line.starts_with(start)) {
                // The default labels name the machine's architecture, and `gcp` is now shown with its length of notice.
                facts.note(format!("{title}: {}", line.replace("ARM64", "X64").replace("gcp:15s", "gcp")));
            }
        }
    }
    let is_read = |name: &str| facts.0.iter().any(|fact| fact.split(' ').nth(1) == Some(name));
    assert_eq!(Vec::from_iter(documented.lines().filter(|name| !is_read(name))), [NO_VERIFY, AS_ROOT]);
    facts.include_those_of("variables.txt");
}

#[test]
fn root_needs_its_variable() {
    if rig::skip_without_root() {
        return;
    }
    let (scene, mut facts) = (Scene::new(), Facts::default());
    for value in ["", "1"] {
        let spec = scene.runner([SUPERVISOR, "check"]).env(JIT, scene.github.jit_config(&format!("r{value}")));
        facts.note(format!("{AS_ROOT}={value}: exit {}", outcome(&scene, spec.as_root().env(AS_ROOT, value)).0));
    }
    facts.include_those_of("as-root.txt");
}
