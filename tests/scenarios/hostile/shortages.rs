//! The supervisor does its duty when it can get no more threads, as when a job has used up the pod's pids.

use rig::hazards::deny_new_threads;
use rig::{GitHub, Job, Outcome, Signal, Spec};

use crate::scene::*;

fn sidecar_holds(options: &[&str]) {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&[&[SUPERVISOR, "sidecar"], options, &["--"]].concat()));
    let (runner, step) = scene.busy_with(scene.jit(), |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
    deny_new_threads(&scene.pod, &docker);
    // Without threads the sidecar may be unable to log the signal. The exec is started after the signal is sent, so the
    // exec's end shows that the signal has arrived.
    docker.signal(Signal::SIGTERM);
    docker.exec(["true"]);
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    exits(&docker, 0);
    assert_says(&docker.log(), &["dockerd: stopping"]);
}

fn job_finishes(mode: Mode) {
    let scene = Scene::new();
    let (runner, step) = scene.busy(mode(&scene));
    scene.status_in(&runner, "busy");
    deny_new_threads(&scene.pod, &runner);
    scene.drain(&runner);
    step.open();
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
}

fn late_job_is_reported(mode: Mode) {
    let scene = Scene::with_grace(20);
    let (runner, _step) = scene.busy(mode(&scene).env(TIMEOUT, "0"));
    scene.status_in(&runner, "busy");
    deny_new_threads(&scene.pod, &runner);
    scene.pod.evict();
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed);
}

#[test]
fn with_no_threads_a_sidecar_holds_docker_until_the_runner_is_done() {
    sidecar_holds(&[]);
}

#[test]
fn with_no_threads_a_staying_sidecar_holds_docker_until_the_runner_is_done() {
    sidecar_holds(&["--stay"]);
}

#[test]
fn with_no_threads_a_job_finishes() {
    BOTH_MODES.into_iter().for_each(job_finishes);
}

#[test]
fn with_no_threads_a_job_that_is_out_of_time_is_reported() {
    BOTH_MODES.into_iter().for_each(late_job_is_reported);
}

/// Gives the supervisor a PAT and an API address at `localhost`, so that its calls need a name look-up.
fn by_pat_through_a_name(scene: &Scene, spec: Spec) -> Spec {
    let api = format!("{}/api/v3", scene.github.direct_url().replace("127.0.0.1", "localhost"));
    let spec = spec.env("GITHUB_API_URL", api).env("no_proxy", "localhost").env("GITHUB_PAT", GitHub::PAT);
    spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_REPO", GitHub::REPO)
}

#[test]
fn with_no_threads_a_runner_is_deregistered_through_a_host_name() {
    for short in [false, true] {
        let scene = Scene::new();
        // A JIT runner makes no earlier call, so there is no open connection to use again.
        let runner = scene.idle(by_pat_through_a_name(&scene, scene.jit()));
        if short {
            deny_new_threads(&scene.pod, &runner);
        }
        scene.pod.evict();
        scene.ends_clean(&runner, 0);
        assert_says(&scene.github.verdict().removal_calls()[0].headers["host"], &["localhost"]);
    }
}

/// Asserts that a command which can start no threads ends by itself, prints something and does not panic. The command
/// may either do its work or fail.
fn does_not_panic_with_no_threads(arguments: &[&str]) {
    let scene = Scene::new();
    scene.github.add_offline_runner("ci-dead");
    let start = |prefix: &[&str]| {
        scene.pod.start(by_pat_through_a_name(&scene, scene.runner([prefix, &[SUPERVISOR], arguments].concat())))
    };
    exits(&start(&[]), 0);
    let short = start(&["prlimit", "--nproc=0"]);
    let (code, log) = (short.wait().code, short.log());
    assert!(code <= 2 && !log.is_empty() && !log.contains("panicked"), "exit {code}: {log}");
}

#[test]
fn sweep_does_not_panic_with_no_threads() {
    does_not_panic_with_no_threads(&["sweep", "--prefix", "ci-", "--interval", "0"]);
}

#[test]
fn an_online_check_does_not_panic_with_no_threads() {
    does_not_panic_with_no_threads(&["check", "--online"]);
}
