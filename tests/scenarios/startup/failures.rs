//! Bad settings, failed starts, and stops that come before the Listener.

use std::time::Instant;

use rig::{Fault, Job, Outcome};

use crate::fixtures::*;
use crate::scene::*;

#[test]
fn a_stop_during_the_delay_or_the_docker_wait_starts_nothing() {
    for (name, value, line) in
        [("STARTUP_DELAY_IN_SECONDS", "600", "delaying the start"), ("DOCKER_ENABLED", "true", "waiting for docker")]
    {
        let scene = Scene::new();
        let sidecar = scene.sidecar();
        let nowhere = format!("unix://{}", scene.pod.path("none.sock").display());
        let runner = scene.pod.start(scene.token().env(name, value).env("DOCKER_HOST", nowhere));
        runner.wait_for_log(line);
        runner.signal(rig::Signal::SIGTERM);
        scene.ends_clean(&runner, 0);
        exits(&sidecar, 0);
        assert!(scene.github.verdict().calls.is_empty());
    }
}

#[test]
fn a_stop_during_registration_removes_what_went_through() {
    let scene = Scene::new();
    let gate = scene.github.hold_answer("POST", "/agents");
    let sidecar = scene.sidecar();
    let runner = scene.pod.start(scene.token());
    gate.wait_until_held();
    scene.pod.evict();
    runner.wait_for_log("stop requested");
    gate.open();

    scene.ends_clean(&runner, 0);
    exits(&sidecar, 0);
    assert_eq!((scene.home.launches(), scene.github.verdict().runner(NAME).deleted), (0, true));
}

#[test]
fn a_registration_that_hangs_is_cut_short_and_removed_by_name() {
    let scene = Scene::with_grace(8);
    let gate = scene.github.hold_answer("POST", "/agents");
    let runner = scene.pod.start(scene.token());
    gate.wait_until_held();
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}

#[test]
fn registration_is_retried() {
    let scene = Scene::new();
    scene.github.inject("POST", "/agents", Fault::status(400).times(2));
    let runner = scene.pod.start(scene.token().env("RUNNER_EPHEMERAL", "true"));
    scene.github.queue(Job::new(JOB).run("true"));
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_says(&runner.log(), &["registration failed", "trying again"]);
}

#[test]
fn a_rejected_token_exits_2_at_once() {
    let scene = Scene::new();
    let runner = scene.pod.start(scene.token().env("RUNNER_TOKEN", "UNKNOWN"));
    scene.ends_clean(&runner, 2);
    assert_says(&runner.log(), &["GitHub rejected RUNNER_TOKEN", "404"]);
    assert_eq!(scene.github.verdict().calls.len(), 1);
}

#[test]
fn a_bad_setting_exits_2_before_anything_is_registered_and_releases_the_sidecar() {
    for (name, value, message) in [
        (TIMEOUT, "1 hour please", "RUNNER_GRACEFUL_STOP_TIMEOUT=\"1 hour please\": expected seconds"),
        ("RUNNER_EPHEMERAL", "maybe", "RUNNER_EPHEMERAL=\"maybe\": expected true or false"),
        ("RUNNER_HOME", "/nowhere", "RUNNER_HOME=\"/nowhere\": expected the directory of actions/runner"),
        ("RUNNER_TOKEN", "", "no credential is set"),
        (JIT, "secret!", "ACTIONS_RUNNER_INPUT_JITCONFIG: it is not base64"),
    ] {
        let scene = Scene::new();
        let sidecar = scene.sidecar();
        let runner = scene.pod.start(scene.token().env(name, value));
        exits(&runner, 2);
        exits(&sidecar, 0);
        assert_says(&runner.log(), &[message]);
        assert!(scene.github.verdict().calls.is_empty() && !runner.log().contains("secret!"));
    }
}

#[test]
fn a_second_supervisor_does_not_take_a_held_state_dir() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.jit());
    let other_home = format!("RUNNER_HOME={}", scene.pod.path("other").display());
    let second = runner.exec(["env", &other_home, SUPERVISOR]);
    assert_eq!(second.code, 2);
    assert_says(&second.stderr, &["another supervisor is using"]);
    assert_eq!(runner.exec([SUPERVISOR, "prestop", "--no-wait"]).code, 0);
    runner.wait_for_log("draining");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn an_outage_at_the_start_is_outlasted_with_every_credential() {
    let modes: [Mode; 3] =
        [|scene| one_job(scene.token()), |scene| one_job(by_pat(scene)), |scene| one_job(by_app(scene))];
    let pods = modes.map(|mode| {
        let scene = Scene::new();
        let outage = scene.github.inject("*", "/", Fault::status(502));
        scene.github.queue(Job::new(JOB).run("true"));
        (scene.pod.start(mode(&scene)), outage, scene)
    });
    let over = Instant::now() + secs(12);
    for (runner, outage, _) in &pods {
        assert!(!runner.exits_by(over), "{}", runner.log());
        outage.clear();
    }
    for (runner, _, scene) in &pods {
        scene.ends_with(runner, Outcome::Succeeded);
        assert!(runner.log().matches("registration failed").count() <= 5, "{}", runner.log());
    }
}
