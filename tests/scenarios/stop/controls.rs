//! The same pods without the supervisor, or with part of it left out. Each shows that the rig can
//! see the fault that a guarantee rules out.

use rig::{GitHub, Job, Outcome, Signal, Spec, Step};

use crate::scene::*;

/// The official image's entrypoint.
pub fn run_sh(scene: &Scene) -> Spec {
    let script = format!(
        "bin/Runner.Listener configure --unattended --url {} --name {NAME} --token $RUNNER_TOKEN && exec ./run.sh",
        GitHub::REPO_URL
    );
    let spec = scene.runner(["bash", "-c", &script]).cwd(scene.home.path());
    spec.env("RUNNER_MANUALLY_TRAP_SIG", "1").env("RUNNER_TOKEN", scene.github.registration_token())
}

#[test]
fn run_sh_loses_the_job_and_leaves_the_runner_registered() {
    let scene = Scene::new();
    let (runner, _step) = scene.busy(run_sh(&scene));
    scene.pod.evict();
    runner.wait();
    let verdict = scene.github.verdict();
    assert_eq!((verdict.outcome(JOB), verdict.left_registered()), (Outcome::Failed, vec![NAME]));
}

#[test]
fn a_hook_that_only_looks_for_a_worker_strands_an_arriving_job() {
    let scene = Scene::new();
    let gate = scene.github.hold_answer("POST", "/acquirejob");
    let hook = ["bash", "-c", "while grep -qsx Runner.Worker /proc/[0-9]*/comm; do sleep 0.1; done"];
    let runner = scene.pod.start(run_sh(&scene).pre_stop(hook));
    scene.github.queue(Job::new(JOB).run("true"));
    gate.wait_until_held();
    scene.pod.evict();
    runner.wait();
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Stranded);
}

#[test]
fn a_runner_that_is_only_left_alone_takes_the_second_job() {
    let scene = Scene::new();
    let (_runner, step) = scene.busy(run_sh(&scene).pre_stop(["sleep", "600"]));
    scene.queue_next_job();
    scene.pod.evict();
    step.open();
    assert_eq!(scene.github.wait_for_result("next"), Outcome::Succeeded);
}

#[test]
fn the_runners_own_cancellation_is_too_slow_for_a_short_reserve() {
    let scene = Scene::with_grace(8);
    let (runner, _step) =
        scene.busy_with(run_sh(&scene), |wait| Job::new(JOB).run(format!("trap '' INT TERM; {wait}")));
    scene.pod.evict();
    assert!(runner.wait().killed_by_kubelet);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Stranded);
}

#[test]
fn interrupting_the_step_before_the_worker_knows_turns_the_job_green() {
    let scene = Scene::new();
    let (runner, _step) =
        scene.busy_with(run_sh(&scene), |wait| Job::new(JOB).step(Step::new("last", format!("{wait} || true"))));
    runner.process("rig").signal(Signal::SIGINT);
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Succeeded);
}

#[test]
fn a_plain_sidecar_stops_under_the_job() {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&[]));
    let (runner, step) = scene.busy_with(scene.jit(), |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
    scene.drain(&runner);
    docker.wait();
    step.open();
    scene.ends_with(&runner, Outcome::Failed);
}

#[test]
fn under_run_sh_a_job_finds_the_token() {
    let scene = Scene::new();
    let _runner = scene.pod.start(run_sh(&scene));
    scene.github.queue(Job::new(JOB).run("grep -qsa RUNNER_TOKEN=RIG /proc/[0-9]*/environ"));
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Succeeded);
}
