//! A runner that the supervisor registered is removed when its pod ends, or else the log says that it was left behind.

mod evidence;
mod forgery;

use rig::{Fault, Flow, GitHub, Job, Outcome, Spec};

use crate::scene::*;

#[test]
fn an_idle_runner_is_stopped_and_then_removed_in_either_flow() {
    for (flow, ephemeral) in [(Flow::Pipelines, "true"), (Flow::Admin, "false")] {
        let scene = Scene::new();
        scene.github.set(|knobs| knobs.flow = flow);
        let runner = scene.idle(scene.token().env("RUNNER_EPHEMERAL", ephemeral));
        scene.pod.evict();
        scene.ends_clean(&runner, 0);
        let verdict = scene.github.verdict();
        assert!(verdict.calls_to("DELETE", "/session")[0].at < verdict.removal_calls()[0].at);
        assert_says(&runner.log(), &["no job is running", "deregistered runner \"r1\" (id 1)"]);
    }
}

#[test]
fn a_finished_ephemeral_runner_exits_with_no_call() {
    let scene = Scene::new();
    let runner = scene.pod.start(scene.token().env("RUNNER_EPHEMERAL", "true"));
    scene.github.queue(Job::new(JOB).run("false"));
    scene.ends_with(&runner, Outcome::Failed);
    assert!(scene.github.verdict().removal_calls().is_empty());
}

#[test]
fn a_runner_that_github_still_calls_busy_is_tried_again() {
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.busy_linger = std::time::Duration::from_secs(3600));
    let (runner, step) = scene.busy(scene.token());
    scene.drain(&runner);
    step.open();
    runner.wait_for_log("cannot deregister");
    scene.github.set(|knobs| knobs.busy_linger = std::time::Duration::ZERO);
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_github_that_refuses_or_is_silent_for_ever_ends_in_time_with_the_runner_named() {
    for fault in [Fault::status(422), Fault::silence()] {
        let scene = Scene::with_grace(8);
        scene.github.inject("DELETE", "/agents/", fault);
        let runner = scene.idle(scene.token());
        scene.pod.evict();
        exits(&runner, 0);
        assert_says(&runner.log(), &["runner \"r1\" (id 1) is left behind on GitHub"]);
        assert!(scene.home.registration_files().is_empty());
    }
}

#[test]
fn after_an_expired_token_the_next_start_takes_the_registration_back() {
    let scene = Scene::new();
    let first = scene.idle(scene.token());
    scene.github.expire_tokens();
    first.signal(rig::Signal::SIGTERM);
    exits(&first, 0);
    assert_says(&first.log(), &["is left behind on GitHub: GitHub rejected RUNNER_TOKEN: it has expired"]);
    assert!(scene.home.registration_files().is_empty());
    // Later releases must go on reading this layout.
    for name in [".runner", ".credentials", ".credentials_rsaparams"] {
        assert!(scene.home.join(".saved-registration").join(name).is_file());
    }

    let _second = scene.pod.restart(&first);
    scene.github.queue(Job::new(JOB).run("true"));
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Succeeded);
    assert_eq!(scene.github.verdict().runners.len(), 1);
}

#[test]
fn a_registration_that_was_there_at_start_is_left_alone() {
    let scene = Scene::new();
    let configure = format!(
        "bin/Runner.Listener configure --unattended --url {} --name {NAME} --token {}",
        GitHub::REPO_URL,
        scene.github.registration_token()
    );
    exits(&scene.pod.start(Spec::shell("configure", &configure).cwd(scene.home.path())), 0);
    let (runner, step) = scene.busy(scene.runner([SUPERVISOR]));
    scene.drain(&runner);
    step.open();

    exits(&runner, 0);
    let verdict = scene.github.verdict();
    assert_eq!((verdict.outcome(JOB), verdict.left_registered()), (Outcome::Succeeded, vec![NAME]));
    assert_eq!(scene.home.registration_files().len(), 3);
}

#[test]
fn an_idle_scale_set_runner_is_left_to_its_controller() {
    let scene = Scene::new();
    let runner = scene.idle(scene.jit());
    scene.pod.evict();
    exits(&runner, 0);
    assert!(!scene.github.verdict().runner(NAME).is_online() && scene.home.registration_files().is_empty());
    assert_says(&runner.log(), &["its controller must remove it"]);
}

#[test]
fn a_pat_removes_a_jit_runner_that_is_stopped_before_its_listener_has_started() {
    let scene = Scene::new();
    let spec = crate::fixtures::by_pat(&scene).env(JIT, scene.github.jit_config(NAME));
    let runner = scene.pod.start(spec.env("STARTUP_DELAY_IN_SECONDS", "600"));
    scene.status_in(&runner, "starting");
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}
