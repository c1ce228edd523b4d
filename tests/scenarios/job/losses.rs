//! A job that the runner itself fails is told so once, and a job that fails by itself never is.

use rig::hazards::{MEMORY_LIMIT, ONE_BIG_PROCESS};
use rig::{Container, Job, Outcome, Signal, Spec, Step, skip_without_memory_limits};
use serde_json::json;

use crate::fixtures::*;
use crate::scene::*;
use crate::stop::controls::run_sh;

pub(super) fn scene() -> Scene {
    let scene = Scene::new();
    put(&scene, "termination-log", "");
    scene
}

/// Waits for the runner's exit, asserts that the job is lost to this cause, and returns its one annotation.
#[track_caller]
pub(super) fn lost(scene: &Scene, runner: &Container, outcome: Outcome, cause: &str) -> String {
    runner.wait();
    assert_eq!(scene.github.verdict().outcome(JOB), outcome);
    let closed = scene.closed_job();
    assert_eq!((&closed["outcome"], &closed["cause"]), (&json!("lost"), &json!(cause)));
    scene.stop_annotation()
}

#[track_caller]
pub(super) fn is_not_blamed(scene: &Scene, runner: &Container, outcome: Outcome) {
    scene.ends_with(runner, outcome);
    assert_eq!(scene.github.verdict().job(JOB).stop_annotations(), [""; 0]);
    assert_eq!(scene.closed_job()["cause"], json!(null));
}

#[test]
fn a_worker_that_crashes() {
    for mode in BOTH_MODES {
        let scene = scene();
        let (runner, _step) = scene.busy(mode(&scene));
        runner.wait_for_log("holding the output of step");
        runner.process("Runner.Worker").signal(Signal::SIGKILL);
        let message = lost(&scene, &runner, Outcome::Failed, "runner_failed");
        assert_says(&message, &["runner-supervisor: The runner's own process", "may pass if it is run again"]);
    }
}

#[test]
fn a_worker_that_crashes_after_a_test_has_failed_takes_no_blame() {
    let scene = scene();
    let (runner, _step) =
        scene.busy_with(scene.jit(), |wait| Job::new(JOB).run("exit 1").step(Step::new("tidy", wait).when("always()")));
    runner.process("Runner.Worker").signal(Signal::SIGKILL);
    is_not_blamed(&scene, &runner, Outcome::Failed);
}

#[test]
fn a_stop_that_ends_the_cleanup_of_a_failed_test_does_not_advise_another_try() {
    let scene = scene();
    let (runner, _step) = scene.busy_with(scene.jit().env(TIMEOUT, "0"), |wait| {
        Job::new(JOB).run("exit 1").step(Step::new("tidy", wait).when("always()"))
    });
    runner.wait_for_log("no sign that the infrastructure is to blame");
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    assert!(
        scene.stop_annotation().ends_with("One of its steps had failed before that. Running it again may not help.")
    );
}

#[test]
fn a_registration_that_is_deleted_in_mid_job() {
    for (mode, script) in BOTH_MODES.into_iter().zip(["exec WAIT", "sleep 600 & exec WAIT"]) {
        let scene = scene();
        let (runner, _step) = scene.busy_with(mode(&scene), |wait| Job::new(JOB).run(script.replace("WAIT", &wait)));
        runner.wait_for_log("holding the output of step");
        scene.github.set(|knobs| knobs.deleted_answer = rig::DeletedAnswer::NotFound);
        scene.github.delete_runner(NAME);
        let message = lost(&scene, &runner, Outcome::Cancelled, "runner_failed");
        assert_says(&message, &["runner-supervisor: This runner was removed from GitHub"]);
    }
}

#[test]
fn a_job_that_a_person_cancels_or_that_fails_by_itself_is_left_as_it_is() {
    let scene = scene();
    let (runner, _step) = scene.busy_with(scene.jit(), |wait| Job::new(JOB).run(format!("exec {wait}")));
    scene.github.cancel(JOB);
    is_not_blamed(&scene, &runner, Outcome::Cancelled);

    let scene = self::scene();
    let (runner, step) = scene.busy_with(scene.jit(), |wait| Job::new(JOB).run(format!("{wait}; kill -KILL $$")));
    step.open();
    is_not_blamed(&scene, &runner, Outcome::Failed);
    assert_eq!(scene.github.verdict().job(JOB).step("step1"), Some("failed"));
}

#[test]
fn a_healthy_job_has_the_steps_that_it_has_without_us_and_may_remove_its_workspace() {
    let scene = scene();
    scene.github.queue(Job::new(JOB).run("test ! -e ../../../_diag/.telemetry; rm -r \"$GITHUB_WORKSPACE\""));
    is_not_blamed(&scene, &scene.pod.start(scene.wrapped_run_sh()), Outcome::Succeeded);
    assert_eq!(scene.github.verdict().job(JOB).step("Complete runner"), None);
}

fn with_own_hook(scene: &Scene, spec: Spec) -> Spec {
    spec.env("ACTIONS_RUNNER_HOOK_JOB_COMPLETED", put(scene, "hook.sh", "printf 'own %s\\n' hook"))
}

#[test]
fn control_a_job_completed_hook_fails_a_job_that_has_removed_its_workspace() {
    let scene = scene();
    scene.github.queue(Job::new(JOB).run("rm -r \"$GITHUB_WORKSPACE\""));
    let _runner = scene.pod.start(with_own_hook(&scene, run_sh(&scene)));
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Failed);
    assert_eq!(scene.github.verdict().job(JOB).step("step1"), Some("succeeded"));
}

#[test]
fn a_hook_of_the_users_own_still_runs_in_a_lost_job() {
    if skip_without_memory_limits() {
        return;
    }
    let scene = scene();
    scene.github.queue(Job::new(JOB).run(ONE_BIG_PROCESS));
    let runner = scene.pod.start(with_own_hook(&scene, scene.wrapped_run_sh().memory_limit(MEMORY_LIMIT)));
    lost(&scene, &runner, Outcome::Failed, "out_of_memory");
    assert!(scene.github.verdict().job(JOB).printed("own hook"));
}

#[test]
fn a_step_that_dies_is_annotated_whatever_it_did_with_its_output() {
    if skip_without_memory_limits() {
        return;
    }
    for script in HARD_TO_ANNOTATE.into_iter().chain(["sleep 600 &\n:"]) {
        let scene = scene();
        scene.github.queue(Job::new(JOB).run(format!("printf 'first %s\\n' words; {script}; {ONE_BIG_PROCESS}")));
        let runner = scene.pod.start(scene.jit().memory_limit(MEMORY_LIMIT));
        assert_says(&lost(&scene, &runner, Outcome::Failed, "out_of_memory"), &["Out of memory: ", "limit is 256 MiB"]);
        assert!(scene.github.verdict().job(JOB).printed("first words"), "{script}");
    }
}

#[test]
fn a_later_step_carries_it_so_that_the_worker_still_reports_the_steps() {
    if skip_without_memory_limits() {
        return;
    }
    for script in &HARD_TO_ANNOTATE[..2] {
        let scene = scene();
        let (runner, tidy) = scene.busy_with(scene.jit().memory_limit(MEMORY_LIMIT), |wait| {
            let tidy = Step::new("tidy", format!("echo $$ >\"$HOME/pid\"; {wait}")).when("always()");
            Job::new(JOB).run(format!("{script}; {ONE_BIG_PROCESS}")).step(tidy)
        });
        runner.wait_for_log(&format!("holding the output of step {} ", contents(&scene, "home/pid").trim()));
        tidy.open();
        lost(&scene, &runner, Outcome::Failed, "out_of_memory");
        assert_eq!(scene.github.verdict().job(JOB).step("tidy"), Some("succeeded"));
    }
}

#[test]
fn a_stop_that_ends_the_cleanup_of_a_lost_job_adds_no_second_annotation() {
    if skip_without_memory_limits() {
        return;
    }
    let scene = scene();
    let (runner, _tidy) = scene.busy_with(scene.jit().memory_limit(MEMORY_LIMIT).env(TIMEOUT, "0"), |wait| {
        Job::new(JOB).run(ONE_BIG_PROCESS).step(Step::new("tidy", wait).when("always()"))
    });
    runner.wait_for_log("seems lost");
    scene.pod.evict();
    assert_says(&lost(&scene, &runner, Outcome::Failed, "out_of_memory"), &["Out of memory: "]);
}
