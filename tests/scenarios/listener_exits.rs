//! The Listener ends unasked.

use rig::{Fault, Job, Launch, Outcome, Signal, skip_on_real_runner};

use crate::scene::*;

#[test]
fn after_a_self_update_the_new_version_runs_on_the_same_registration() {
    if skip_on_real_runner("the mock serves no runner package") {
        return;
    }
    for ephemeral in ["false", "true"] {
        let scene = Scene::new();
        scene.home.on_launch(1, Launch::SelfUpdate);
        let runner = scene.pod.start(scene.token().env("RUNNER_EPHEMERAL", ephemeral));
        runner.wait_for_log("version: '2.337.0'");
        scene.github.queue(Job::new(JOB).run("true"));
        scene.github.wait_for_result(JOB);
        scene.pod.evict();
        scene.ends_with(&runner, Outcome::Succeeded);
        assert_eq!((scene.home.launches(), scene.github.verdict().runners.len()), (2, 1));
    }
}

#[test]
fn a_stop_during_an_update_launches_nothing_and_leaves_the_home_whole() {
    if skip_on_real_runner("the mock serves no runner package") {
        return;
    }
    let scene = Scene::new();
    let script = scene.github.latch("update");
    scene.home.on_launch(1, Launch::SelfUpdateAfter(script.command()));
    let runner = scene.pod.start(scene.token());
    script.wait_until_held();
    runner.wait_for_log("exited to update itself");
    scene.pod.evict();
    runner.wait_for_log("stop requested");
    script.open();
    scene.ends_clean(&runner, 0);
    assert!(scene.home.launches() == 1 && scene.home.join("bin").is_symlink());
}

#[test]
fn each_exit_has_its_code_its_cause_and_a_bounded_number_of_launches() {
    if skip_on_real_runner("only the stand-in exits on order") {
        return;
    }
    for (launch, code, launches, cause) in [
        (Launch::Exit(1), 1, 1, "fatal error"),
        (Launch::Exit(2), 1, 6, "too many times in a row"),
        (Launch::Exit(5), 0, 1, "session conflict"),
        (Launch::Exit(42), 1, 1, "unknown code 42"),
        (Launch::Die(Signal::SIGSEGV), 1, 1, "killed by SIGSEGV"),
    ] {
        let scene = Scene::new();
        scene.home.on_every_launch(launch);
        let runner = scene.pod.start(scene.token());
        scene.ends_clean(&runner, code);
        assert_eq!(scene.home.launches(), launches);
        assert_says(&runner.log(), &[cause]);
    }
}

#[test]
fn a_retryable_exit_is_relaunched_on_the_same_jit_config() {
    let scene = Scene::new();
    scene.github.inject(
        "GET",
        "/broker/message",
        Fault::status(200).body(r#"{"messageType": "RunnerJobRequest", "body": "{"}"#).times(1),
    );
    let runner = scene.pod.start(scene.jit());
    runner.wait_for_log("relaunching the Listener");
    scene.github.queue(Job::new(JOB).run("true"));
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn exit_7_is_passed_on_only_when_the_listener_gives_it() {
    for (opt_in, code) in [("1", 7), ("", 1)] {
        let scene = Scene::new();
        let runner = scene.idle(scene.jit().env("ACTIONS_RUNNER_RETURN_VERSION_DEPRECATED_EXIT_CODE", opt_in));
        scene.github.inject("GET", "/broker/message", Fault::version_too_old());
        exits(&runner, code);
    }
}

#[test]
fn a_deleted_registration_exits_0() {
    let before = Scene::new();
    let spec = before.jit();
    before.github.delete_runner(NAME);
    let runner = before.pod.start(spec);
    before.ends_clean(&runner, 0);
    assert_says(&runner.log(), &["the registration was deleted on GitHub"]);

    let listening = Scene::new();
    let runner = listening.idle(listening.token());
    listening.github.delete_runner(NAME);
    listening.ends_clean(&runner, 0);
    assert!(listening.github.verdict().removal_calls().is_empty());
}

#[test]
fn a_worker_that_outlives_its_listener_keeps_docker_and_finishes() {
    let scene = Scene::new();
    let docker = scene.sidecar();
    let (runner, step) = scene.busy_with(scene.token(), |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
    runner.process("Runner.Listener").signal(Signal::SIGKILL);
    runner.wait_for_log("goes on without it");
    step.open();
    scene.ends_clean(&runner, 1);
    exits(&docker, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
}
