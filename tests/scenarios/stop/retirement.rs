//! Retirement, in which a runner exits with no stop request to free its slot, and the eviction guard, which keeps a
//! busy runner in place.

use rig::{Fault, Job, Launch, Outcome, Signal, skip_on_real_runner};

use crate::scene::*;

#[test]
fn an_unused_runner_is_removed_after_the_idle_timeout() {
    let scene = Scene::new();
    let runner = scene.pod.start(scene.token().env("RUNNER_EPHEMERAL", "true").env("RUNNER_IDLE_TIMEOUT", "2"));
    scene.ends_clean(&runner, 0);
    assert_says(&runner.log(), &["exit 0: no job came within RUNNER_IDLE_TIMEOUT"]);
}

#[test]
fn the_maximum_age_waits_for_the_job_whatever_the_timeout() {
    let scene = Scene::new();
    let (runner, step) =
        scene.busy(scene.token().env("RUNNER_MAX_AGE", "12").env("RUNNER_IDLE_TIMEOUT", "11").env(TIMEOUT, "0"));
    scene.queue_next_job();
    assert_eq!(scene.status_in(&runner, "draining")["stop_reason"], "max_age");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);
}

#[test]
fn a_job_that_is_on_its_way_at_the_idle_timeout_finishes() {
    let scene = Scene::new();
    let gate = scene.github.hold_answer("POST", "/acquirejob");
    scene.github.queue(Job::new(JOB).run("true"));
    let runner = scene.pod.start(scene.jit().env("RUNNER_IDLE_TIMEOUT", "10"));
    gate.wait_until_held();
    assert!(!runner.exits_by(std::time::Instant::now() + std::time::Duration::from_secs(11)));
    gate.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn an_ephemeral_runner_whose_job_is_refused_is_recycled() {
    if rig::skip_on_ghes("such a Listener exits by itself") {
        return;
    }
    let scene = Scene::new();
    scene.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    scene.github.queue(Job::new(JOB).run("true"));
    let runner = scene.pod.start(scene.jit().env("RUNNER_PICKUP_TIMEOUT", "2"));
    exits(&runner, 0);
    assert_says(&runner.log(), &["did not become a job within RUNNER_PICKUP_TIMEOUT"]);
}

#[test]
fn a_frozen_ephemeral_listener_is_recycled() {
    let scene = Scene::new();
    let gate = scene.github.hold_request("POST", "/acknowledge");
    scene.github.queue(Job::new(JOB).run("true"));
    scene.github.inject("POST", "/acquirejob", Fault::silence());
    scene.github.inject("DELETE", "/broker/session", Fault::silence());
    let runner = scene.pod.start(scene.jit().env("RUNNER_PICKUP_TIMEOUT", "2"));
    gate.wait_until_held();
    runner.process("Runner.Listener").signal(Signal::SIGSTOP);
    exits(&runner, 0);
    assert_says(&runner.log(), &["has not become a running job", "the Listener has not exited; killing it"]);
}

#[test]
fn a_frozen_persistent_listener_counts_as_idle_again() {
    if skip_on_real_runner("only the stand-in freezes on order") {
        return;
    }
    let scene = Scene::new();
    scene.home.on_launch(1, Launch::FreezeAfterJobMessage);
    scene.github.queue(Job::new(JOB).run("true"));
    let runner = scene.pod.start(scene.token().env("RUNNER_PICKUP_TIMEOUT", "1"));
    runner.wait_for_log("has not become a running job");
    scene.status_in(&runner, "idle");
}

#[test]
fn a_silent_job_outlasts_the_pickup_timeout() {
    let scene = Scene::new();
    let runner = scene.pod.start(scene.jit().env("RUNNER_PICKUP_TIMEOUT", "4"));
    scene.github.queue(Job::new(JOB).run("sleep 6"));
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_spent_runner_that_does_not_exit_is_stopped() {
    let scene = Scene::new();
    scene.github.inject("DELETE", "/broker/session", Fault::silence());
    let runner = scene.pod.start(scene.jit().env("RUNNER_PICKUP_TIMEOUT", "4"));
    scene.github.queue(Job::new(JOB).run("true"));
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_says(&runner.log(), &["went on listening after its job"]);
}

/// The cluster tests cover an API server that answers.
#[test]
fn an_api_server_that_never_answers_delays_no_job() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let account = scene.pod.path("account");
    std::fs::create_dir(&account).unwrap();
    for (name, text) in [
        ("token", "t"),
        ("namespace", "n"),
        ("ca.crt", "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"),
    ] {
        std::fs::write(account.join(name), text).unwrap();
    }
    let silent = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let spec =
        scene.token().env("RUNNER_EVICTION_GUARD", "true").mount(account, "/run/secrets/kubernetes.io/serviceaccount");
    let runner = scene.pod.start(
        spec.env("KUBERNETES_SERVICE_HOST", "127.0.0.1")
            .env("KUBERNETES_SERVICE_PORT", silent.local_addr().unwrap().port().to_string()),
    );
    scene.github.queue(Job::new(JOB).run("true"));
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Succeeded);
    runner.wait_for_log("cannot annotate the pod: operation timed out");
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}

/// This test waits out the whole minute that a retired pod gives its script.
#[test]
fn a_script_that_ignores_sigterm_and_never_ends_does_not_keep_a_retired_pod() {
    let scene = Scene::new();
    let script = "./run.sh; trap '' TERM; exec sleep infinity";
    let spec = scene.runner([SUPERVISOR, "--", "bash", "-c", script]).cwd(scene.home.path());
    let runner = scene.pod.start(spec.env(JIT, scene.github.jit_config(NAME)).env("RUNNER_IDLE_TIMEOUT", "2"));
    runner.wait_for_log("Exiting runner...");
    assert!(runner.exits_by(std::time::Instant::now() + secs(75)), "the pod is still there");
    exits(&runner, 0);
}
