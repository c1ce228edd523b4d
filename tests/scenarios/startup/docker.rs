//! Waiting for docker, losing it, and running it in the runner's own container.

use std::path::Path;
use std::time::{Duration, Instant};

use rig::{Authority, Container, Fault, Job, Outcome, Signal, Spec};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::scene::*;

fn needing_docker(scene: &Scene, spec: Spec) -> Spec {
    scene.with_docker(spec).env("DOCKER_ENABLED", "true")
}

const WAIT: &str = "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS";

/// Queues a job that needs docker, for a Listener that is as slow to get it as a real one that has to reach GitHub.
fn queue_docker_job(scene: &Scene) {
    scene.github.inject("GET", "/broker/message", Fault::delay(Duration::from_millis(700)));
    scene.github.queue(Job::new(JOB).run("docker ps"));
}

/// Kills the daemon, and returns once the runner's supervisor holds the lease that keeps jobs out.
fn kill_under_idle_runner(docker: &Container, runner: &Container) {
    docker.signal(Signal::SIGKILL);
    let holder = format!(" {} ", runner.pid());
    let is_lease = |line: &str| line.contains("LEASE") && line.contains(&holder);
    runner.wait_for_processes("the lease", |_| std::fs::read_to_string("/proc/locks").unwrap().lines().any(is_lease));
}

#[test]
fn registration_waits_for_a_slow_daemon() {
    let scene = Scene::new();
    let runner = scene.pod.start(needing_docker(&scene, scene.token()));
    runner.wait_for_log("waiting for docker");
    // Only waiting can show that the runner does not go on to register.
    assert!(!runner.exits_by(Instant::now() + secs(1)));
    assert!(!runner.log().contains("registering"));
    let docker = scene.sidecar();
    scene.github.wait_until_listening();
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    exits(&docker, 0);
}

#[test]
fn a_daemon_that_never_comes_fails_the_start() {
    let scene = Scene::new();
    let spec = needing_docker(&scene, scene.token()).env("WAIT_FOR_DOCKER_SECONDS", "1");
    assert_says(&never_registers(&scene, spec.clone(), 1), &["did not answer in 1", "DOCKER_HOST"]);
    assert!(
        !comes_and_goes(&scene, spec.clone().env("DISABLE_WAIT_FOR_DOCKER", "true")).contains("waiting for docker")
    );
}

#[test]
fn no_job_is_taken_after_the_wait_of_run_sh_has_run_out() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        put(&scene, "termination-log", "");
        queue_docker_job(&scene);
        exits(&scene.pod.start(scene.with_docker(mode(&scene)).env(WAIT, "1")), 1);
        assert_says(&contents(&scene, "termination-log"), &["docker at unix://", "did not answer", "dind"]);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Queued);
    }
}

#[test]
fn a_stop_does_not_wait_for_docker() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        let runner = scene.pod.start(scene.with_docker(mode(&scene)).env(WAIT, "3000"));
        runner.wait_for_log("aiting for docker");
        scene.pod.evict();
        assert!(!runner.wait().killed_by_kubelet);
    }
}

/// `run.sh` knows nothing of `DOCKER_ENABLED`, and starts its Listener at once.
#[test]
fn a_listener_that_comes_before_docker_is_kept_from_its_job_until_docker_answers() {
    let scene = Scene::new();
    queue_docker_job(&scene);
    let runner = scene.pod.start(needing_docker(&scene, scene.wrapped_run_sh()));
    runner.wait_for_log("kept from taking a job");
    // Only waiting can show that the Listener does not go on to take the job.
    assert!(!runner.exits_by(Instant::now() + secs(2)));
    let _docker = scene.start_docker(scene.dockerd(&[]));
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn such_a_listener_does_not_hold_up_a_stop() {
    let scene = Scene::new();
    let runner = scene.pod.start(needing_docker(&scene, scene.wrapped_run_sh()));
    runner.wait_for_log("kept from taking a job");
    scene.pod.evict();
    exits(&runner, 0);
    assert_says(&runner.log(), &["exit 0: stopped by SIGTERM"]);
    assert!(!runner.log().contains("killing"));
}

#[test]
fn a_script_may_start_dockerd_itself_before_run_sh() {
    let scene = Scene::new();
    let script = format!("rig dockerd {} & exec runner/run.sh", scene.docker_socket().display());
    let spec = scene.runner([SUPERVISOR, "--", "sh", "-c", &script]).env(JIT, scene.github.jit_config(NAME));
    runs_step(&scene, scene.with_docker(spec).env(WAIT, "3000"), "docker ps");
}

#[test]
fn a_daemon_that_only_the_docker_command_can_reach_keeps_no_job_out() {
    for host in [Some("ssh://builder.test"), None] {
        let scene = Scene::new();
        put(&scene, "bin/docker", "#!/bin/sh\n");
        let spec = scene.wrapped_run_sh().env(WAIT, "3000");
        runs_step(&scene, host.into_iter().fold(spec, |spec, host| spec.env("DOCKER_HOST", host)), "docker ps");
    }
}

#[test]
fn docker_host_alone_is_no_reason_to_wait_but_a_daemon_that_answers_there_is_watched() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        runs_step(&scene, scene.with_docker(mode(&scene)), "true");

        let scene = Scene::new();
        let docker = scene.start_docker(scene.dockerd(&[]));
        let runner = scene.idle(scene.with_docker(mode(&scene)));
        docker.wait_for_log("dockerd: is watched");
        kill_under_idle_runner(&docker, &runner);
        scene.github.queue(Job::new(JOB).run("docker ps"));
        exits(&runner, 1);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Queued);
    }
}

#[test]
fn a_job_that_comes_during_a_short_outage_runs_after_it() {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&[]));
    let runner = scene.idle(needing_docker(&scene, scene.jit()));
    kill_under_idle_runner(&docker, &runner);
    scene.github.queue(Job::new(JOB).run("docker ps"));
    assert!(!runner.exits_by(Instant::now() + secs(1)));
    let _docker = scene.pod.restart(&docker);
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_persistent_runner_takes_no_next_job_when_docker_has_just_gone() {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&[]));
    let (runner, step) = scene.busy(needing_docker(&scene, scene.token().env("RUNNER_EPHEMERAL", "false")));
    scene.queue_next_job();
    docker.signal(Signal::SIGKILL);
    runner.wait_for_log("has gone");
    step.open();
    scene.ends_clean(&runner, 1);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
    assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);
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
    assert!(!runner.exits_by(Instant::now() + secs(8)));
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
