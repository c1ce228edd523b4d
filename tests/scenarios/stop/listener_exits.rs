//! The Listener exits although no stop was requested.

use rig::{Fault, Job, Launch, Outcome, Signal, skip_on_real_runner};

use crate::scene::*;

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
    assert_says(&runner.log(), &["the registration was deleted on GitHub", "is no longer registered"]);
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
