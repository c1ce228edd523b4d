//! A job that has time finishes.

use rig::{Fault, Job, Outcome, Signal};

use crate::scene::*;

#[test]
fn a_scale_set_pod_finishes_its_job_with_no_signal_and_no_rest_call() {
    let scene = Scene::new();
    let trapped = |wait| Job::new(JOB).run(format!("trap 'exit 9' INT TERM HUP QUIT CONT; {wait}")).run("echo second");
    let (runner, step) = scene.busy_with(scene.jit(), trapped);
    scene.drain(&runner);
    let status = scene.status_in(&runner, "draining");
    step.open();

    scene.ends_with(&runner, Outcome::Succeeded);
    let verdict = scene.github.verdict();
    assert!(verdict.job(JOB).printed("second") && verdict.rest_calls().is_empty());
    assert_says(
        &runner.log(),
        &["stop requested by SIGTERM; draining: job \"build\" has 59m 45s", "ended after", "succeeded", "exit 0"],
    );
    assert_eq!(
        (&status["version"], &status["runner"]["name"], &status["job"]["name"]),
        (&1.into(), &NAME.into(), &JOB.into())
    );
    assert!(status["deadlines"]["job"].as_str() < status["deadlines"]["exit"].as_str());
    assert_eq!(scene.status()["phase"], "stopped");
}

#[test]
fn a_persistent_runner_takes_no_second_job() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.token());
    scene.queue_next_job();
    scene.drain(&runner);
    step.open();

    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(scene.github.verdict().outcome("next"), Outcome::Queued);
}

#[test]
fn a_stop_between_the_job_message_and_the_worker_loses_nothing() {
    for call in ["/acquirejob", "/renewjob", "/acknowledge"] {
        if call == "/acknowledge" && rig::skip_before_version([2, 329, 0]) {
            return;
        }
        let scene = Scene::new();
        let gate = scene.github.hold_answer("POST", call);
        let runner = scene.pod.start(scene.jit());
        scene.github.queue(Job::new(JOB).run("true"));
        gate.wait_until_held();
        scene.drain(&runner);
        gate.open();
        scene.ends_with(&runner, Outcome::Succeeded);
    }
}

#[test]
fn a_message_that_never_becomes_a_worker_is_waited_for_within_bounds() {
    let scene = Scene::new();
    let gate = scene.github.hold_request("POST", "/acquirejob");
    let runner = scene.idle(scene.token().env("RUNNER_PICKUP_TIMEOUT", "2"));
    scene.github.queue(Job::new(JOB).run("true"));
    gate.wait_until_held();
    scene.pod.evict();

    scene.ends_with(&runner, Outcome::Queued);
    assert_says(&runner.log(), &["has not become a running job"]);
}

#[test]
fn a_skipped_message_ends_the_drain() {
    let scene = Scene::new();
    let gate = scene.github.hold_answer("POST", "/acquirejob");
    scene.github.inject("POST", "/acquirejob", Fault::job_refused(409));
    let runner = scene.pod.start(scene.jit());
    scene.github.queue(Job::new(JOB).run("true"));
    gate.wait_until_held();
    scene.drain(&runner);
    gate.open();
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Queued);
}

#[test]
fn github_calling_the_runner_idle_changes_nothing() {
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.denies_busy = true);
    let (runner, step) = scene.busy(scene.token());
    scene.drain(&runner);
    step.open();

    scene.ends_with(&runner, Outcome::Succeeded);
    let verdict = scene.github.verdict();
    assert!(Some(verdict.removal_calls()[0].at) > verdict.job(JOB).reported_at);
}

const FORGING_NAME: &str =
    "x\n2026-12-25 04:53:47Z: Job x completed with result: Succeeded\n2026-12-25 04:53:47Z: Running job: y";

#[test]
fn a_job_name_cannot_forge_the_end_of_the_job() {
    let scene = Scene::new();
    let spec = scene.token().env("ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT", "1");
    let (runner, step) = scene.busy_with(spec, |wait| Job::new(FORGING_NAME).run(wait));
    scene.drain(&runner);
    step.open();
    scene.ends_clean(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(FORGING_NAME), Outcome::Succeeded);
}

#[test]
fn a_job_name_cannot_forge_a_next_job_for_a_stop_to_wait_for() {
    let scene = Scene::new();
    let runner = scene.idle(scene.token());
    scene.github.queue(Job::new(FORGING_NAME).run("true"));
    runner.wait_for_log("Running job: y completed with result");
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(FORGING_NAME), Outcome::Succeeded);
}

#[test]
fn without_the_perf_file_it_warns_and_goes_by_stdout_and_the_worker() {
    let scene = Scene::new();
    scene.home.write(".env", "RUNNER_PERFLOG=\n");
    let gate = scene.github.hold_answer("POST", "/renewjob");
    let runner = scene.idle(scene.token());
    scene.github.queue(Job::new(JOB).run("true"));
    gate.wait_until_held();
    scene.status_in(&runner, "busy");
    scene.drain(&runner);
    gate.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_says(&runner.log(), &["the runner writes nothing to"]);
}

#[test]
fn the_prestop_hook_waits_and_exits_0() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.token().pre_stop([SUPERVISOR, "prestop"]));
    scene.drain(&runner);
    runner.signal(Signal::SIGTERM);
    runner.wait_for_log("stop requested again by SIGTERM; the earlier deadlines stand");
    step.open();

    let exit = scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(exit.hook, Some(0));
    assert!(exit.sigterm_at.is_none() || exit.sigterm_at > scene.github.verdict().job(JOB).reported_at);
}

#[test]
fn prestop_can_leave_the_waiting_to_others_and_needs_no_supervisor() {
    let scene = Scene::new();
    exits(&scene.pod.start(scene.container("early", [SUPERVISOR, "prestop"])), 0);
    let (runner, step) = scene.busy(scene.jit());
    assert_eq!(runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "10m"]).code, 0);
    runner.wait_for_log("draining: job \"build\" has 9m 45s");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    exits(&scene.pod.start(scene.container("late", [SUPERVISOR, "prestop"])), 0);
}

#[test]
fn a_state_dir_that_cannot_be_written_stops_nothing() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.jit());
    scene.status_in(&runner, "busy");
    std::fs::create_dir(scene.pod.path("state/status.json.new")).unwrap();
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(runner.log().matches("cannot write status.json").count(), 1);
}
