//! Waiting for docker, losing it, and running it in the runner's own container.

use std::path::Path;

use rig::{Authority, Job, Outcome, Signal, Spec};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::scene::*;

fn needing_docker(scene: &Scene, spec: Spec) -> Spec {
    spec.env("DOCKER_ENABLED", "true").env("DOCKER_HOST", format!("unix://{}", scene.docker_socket().display()))
}

#[test]
fn registration_waits_for_a_slow_daemon() {
    let scene = Scene::new();
    let runner = scene.pod.start(needing_docker(&scene, scene.token()));
    runner.wait_for_log("waiting for docker");
    // Only waiting can show that the runner does not go on to register.
    assert!(!runner.exits_by(std::time::Instant::now() + std::time::Duration::from_secs(1)));
    assert!(!runner.log().contains("registering"));
    let docker = scene.sidecar();
    scene.github.wait_until_listening();
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    exits(&docker, 0);
}

#[test]
fn a_daemon_that_never_comes_fails_arcs_wait_and_not_that_of_run_sh() {
    let scene = Scene::new();
    let spec = needing_docker(&scene, scene.token()).env("WAIT_FOR_DOCKER_SECONDS", "1");
    assert_says(&never_registers(&scene, spec.clone(), 1), &["did not answer in 1", "DOCKER_HOST"]);
    assert!(
        !comes_and_goes(&scene, spec.clone().env("DISABLE_WAIT_FOR_DOCKER", "true")).contains("waiting for docker")
    );
    let log = comes_and_goes(&scene, spec.without_env("DOCKER_ENABLED").env("RUNNER_WAIT_FOR_DOCKER_IN_SECONDS", "1"));
    assert_says(&log, &["did not answer in 1", "going on without it"]);
}

#[test]
fn an_idle_runner_withdraws_when_its_daemon_dies() {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&[]));
    let runner = scene.idle(needing_docker(&scene, scene.token()));
    docker.signal(Signal::SIGKILL);
    scene.ends_clean(&runner, 1);
    assert_says(&runner.log(), &["docker no longer answers"]);
}

#[test]
fn a_busy_one_finishes_its_job_first() {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&[]));
    let (runner, step) = scene.busy(needing_docker(&scene, scene.token()));
    docker.signal(Signal::SIGKILL);
    // This wait is longer than an idle runner waits for the daemon to return.
    assert!(!runner.exits_by(std::time::Instant::now() + std::time::Duration::from_secs(8)));
    step.open();
    scene.ends_clean(&runner, 1);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
}

fn over_tcp(scene: &Scene, address: std::net::SocketAddr) -> Spec {
    let spec = one_job(by_pat(scene)).env("DOCKER_ENABLED", "true").env("DOCKER_HOST", format!("tcp://{address}"));
    spec.env("DOCKER_CERT_PATH", scene.pod.path("certs"))
}

#[test]
fn a_daemon_is_reached_over_tcp() {
    let scene = Scene::new();
    let log = comes_and_goes(&scene, over_tcp(&scene, rig::docker::serve_tcp(None).unwrap()));
    assert_says(&log, &["waiting for docker at tcp://127.0.0.1"]);
}

#[test]
fn and_over_tls_with_certificates_that_dind_writes_late() {
    let (scene, authority) = (Scene::new(), Authority::generate());
    let address = rig::docker::serve_tcp(Some(authority.server("127.0.0.1", true))).unwrap();
    let spec = over_tcp(&scene, address).env("DOCKER_TLS_VERIFY", "1");
    let (certificate, key) = authority.client();
    put(&scene, "certs/cert.pem", certificate);
    put(&scene, "certs/key.pem", key);
    put(&scene, "certs/ca.pem", Authority::generate().pem());
    assert_says(&never_registers(&scene, spec.clone().env("WAIT_FOR_DOCKER_SECONDS", "1"), 1), &["certificate"]);

    std::fs::remove_file(scene.pod.path("certs/ca.pem")).unwrap();
    let runner = scene.pod.start(spec);
    runner.wait_for_log("waiting for docker");
    put(&scene, "certs/ca.pem", authority.pem());
    scene.github.wait_until_listening();
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}

#[test]
fn a_client_certificate_is_optional_as_for_the_docker_command() {
    let (scene, authority) = (Scene::new(), Authority::generate());
    let address = rig::docker::serve_tcp(Some(authority.server("127.0.0.1", false))).unwrap();
    comes_and_goes(&scene, over_tcp(&scene, address).env("DOCKER_TLS", "1").env("WAIT_FOR_DOCKER_SECONDS", "20"));
}

/// Installs a fake `dockerd`. Like the real one, it refuses to start if its pid file exists. It writes `home/stopped`
/// when it gets SIGTERM.
fn fake_dockerd(scene: &Scene, path: &str, pid_file: &str) {
    let script = format!(
        "#!/bin/bash
        [[ -e {pid_file} ]] && {{ echo 'pid file found, ensure docker is not running'; exit 1; }}
        [[ $1 == --config-file ]] && cp \"$2\" \"$HOME/daemon.json\"
        echo \"$DOCKERD_ROOTLESS_ROOTLESSKIT_MTU|$RUNNER_TOKEN\" >\"$HOME/environment\"
        trap 'echo stopped >\"$HOME/stopped\"; kill $!; exit' TERM
        rig dockerd {} & wait\n",
        scene.docker_socket().display()
    );
    put(scene, path, script);
    fake_sudo(scene);
    recorder(scene, "ifconfig");
}

/// Runs a job through an eviction, and returns the daemon's configuration.
fn life_with_dockerd(scene: &Scene, pid_file: &str, image: impl FnOnce(Spec) -> Spec) -> Value {
    let start = format!("sleep 3600 & echo $! >{pid_file}; exec {SUPERVISOR}");
    let spec = scene.runner(["bash", "-c", &start]).env("GITHUB_URL", rig::GitHub::REPO_URL);
    let spec = needing_docker(scene, spec.env("RUNNER_TOKEN", scene.github.registration_token()))
        .env("DOCKERD_IN_RUNNER", "true")
        .env("MTU", "1400")
        .env("DOCKER_REGISTRY_MIRROR", "https://mirror.test")
        .env("DOCKER_DEFAULT_ADDRESS_POOL_BASE", "172.17.0.0/12")
        .env("DOCKER_DEFAULT_ADDRESS_POOL_SIZE", "24");
    let (runner, step) = scene.busy_with(image(spec), |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
    // The stale pid file names this `sleep`, which any signal would have ended.
    runner.process("sleep");
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(contents(scene, "home/stopped"), "stopped\n");
    assert_says(&runner.log(), &["deregistered runner", "stopping dockerd"]);
    serde_json::from_str(&contents(scene, "home/daemon.json")).unwrap()
}

const OWN_CONFIG: &str = r#"{"mtu": 9000, "debug": true, "registry-mirrors": ["https://a.test", "https://b.test"]}"#;

fn merged_config() -> Value {
    json!({
        "mtu": 1400,
        "debug": true,
        "registry-mirrors": ["https://mirror.test", "https://b.test"],
        "default-address-pools": [{"base": "172.17.0.0/12", "size": 24}],
    })
}

/// A rootful daemon's files are in `/etc` and `/var/run`, which must be the container's own.
fn skip_without_own_root_dirs() -> bool {
    let shared = !Path::new("/var/run").canonicalize().is_ok_and(|path| path == Path::new("/run"));
    if shared {
        rig::say_skipped("/var/run is not /run");
    }
    shared || skip_without_namespaces()
}

#[test]
fn a_rootful_dockerd_starts_over_a_stale_pid_file_and_stops_last() {
    if skip_without_own_root_dirs() {
        return;
    }
    let scene = Scene::new();
    fake_dockerd(&scene, "bin/dockerd", "/var/run/docker.pid");
    put(&scene, "etc/docker/daemon.json", OWN_CONFIG);
    let image = |spec| with_own_etc(&scene, spec).env("DOCKER_INSECURE_REGISTRY", "registry.test:5000");
    let mut expected = merged_config();
    expected["insecure-registries"] = json!(["registry.test:5000"]);
    assert_eq!(life_with_dockerd(&scene, "/var/run/docker.pid", image), expected);
    assert_says(&contents(&scene, "home/ran"), &["sudo dockerd", "ifconfig docker0 mtu 1400 up"]);
    assert_eq!(contents(&scene, "home/environment"), "|\n");
    assert_eq!(contents(&scene, "etc/docker/daemon.json"), OWN_CONFIG);
}

#[test]
fn a_rootless_one_does_so_without_sudo() {
    let scene = Scene::new();
    fake_dockerd(&scene, "home/bin/dockerd-rootless.sh", "$XDG_RUNTIME_DIR/docker.pid");
    put(&scene, "home/.config/docker/daemon.json", OWN_CONFIG);
    let image = |spec: Spec| spec.env("XDG_RUNTIME_DIR", scene.pod.path("tmp"));
    assert_eq!(life_with_dockerd(&scene, "$XDG_RUNTIME_DIR/docker.pid", image), merged_config());
    assert_eq!(contents(&scene, "home/environment"), "1400|\n");
    assert!(scene.pod.path("home/.local/share").is_dir() && !scene.pod.path("home/ran").exists());
}

#[test]
fn a_dockerd_that_ends_at_once_or_has_a_broken_config_is_named() {
    let scene = Scene::new();
    put(&scene, "home/bin/dockerd-rootless.sh", "#!/bin/sh\nexit 3\n");
    let spec =
        needing_docker(&scene, scene.token()).env("DOCKERD_IN_RUNNER", "true").env("WAIT_FOR_DOCKER_SECONDS", "0");
    assert_says(&never_registers(&scene, spec.clone(), 1), &["dockerd ended at once", "privileged"]);
    put(&scene, "home/.config/docker/daemon.json", "{\"mtu\": 1,}");
    assert_says(&never_registers(&scene, spec.env("MTU", "1400"), 1), &["daemon.json is not a JSON object"]);
}
