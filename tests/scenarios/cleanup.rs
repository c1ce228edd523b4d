//! With time set aside for it, a job that is out of time still runs its cleanup steps.

use rig::{Container, Job, Latch, Outcome, Step};

use crate::fixtures::{action, skip_on_stand_in};
use crate::scene::*;

/// The step to be interrupted is followed by an ordinary one and two for cleaning up.
fn out_of_time(scene: &Scene, cleanup: &str, job: impl FnOnce(String) -> Job) -> (Container, Latch) {
    let spec = scene.token().env(TIMEOUT, "0").env(CLEANUP, cleanup);
    let deploy = format!("touch {}", scene.pod.path("home/deployed").display());
    let rest = |job: Job| {
        job.step(Step::new("deploy", deploy))
            .step(Step::new("failure", "true").when("failure()"))
            .step(Step::new("always", "true").when("always()"))
    };
    let (runner, latch) = scene.busy_with(spec, |wait| rest(job(wait)));
    scene.pod.evict();
    (runner, latch)
}

#[track_caller]
fn assert_failed(scene: &Scene, runner: &Container, cleaned_up: bool) {
    scene.ends_clean(runner, 0);
    let verdict = scene.github.verdict();
    // An abort within a composite action can be reported as a cancellation.
    assert!(verdict.outcome(JOB) == Outcome::Failed || (!cleaned_up && verdict.outcome(JOB) == Outcome::Cancelled));
    assert_eq!(["failure", "always"].map(|step| verdict.job(JOB).step(step) == Some("succeeded")), [cleaned_up; 2]);
    assert!(!scene.pod.path("home/deployed").exists());
    assert_says(&scene.stop_annotation(), &["The runner was taken away", "SIGTERM"]);
}

#[test]
fn cleanup_steps_run_and_the_job_fails_even_if_the_step_would_exit_0() {
    for trap in ["trap 'exit 0' INT TERM", "trap '' INT TERM"] {
        let scene = Scene::new();
        let (runner, _step) = out_of_time(&scene, "10m", |wait| Job::new(JOB).run(format!("{trap}; {wait} || true")));
        assert_failed(&scene, &runner, true);
        assert_says(&runner.log(), &["its cleanup steps have 10m", "was aborted"]);
    }
}

#[test]
fn without_a_cleanup_timeout_they_are_skipped() {
    let scene = Scene::new();
    let (runner, _step) = out_of_time(&scene, "", |wait| Job::new(JOB).run(wait));
    assert_failed(&scene, &runner, false);
}

#[test]
fn a_step_with_continue_on_error_is_not_ended_since_the_job_would_go_on() {
    let scene = Scene::new();
    let (runner, _step) =
        out_of_time(&scene, "2", |wait| Job::new(JOB).step(Step::new("tolerant", wait).continue_on_error()));
    assert_failed(&scene, &runner, false);
}

#[test]
fn once_such_a_step_has_ended_by_itself_the_next_is_ended() {
    let scene = Scene::new();
    let (runner, step) = out_of_time(&scene, "10m", |wait| {
        Job::new(JOB).step(Step::new("tolerant", wait).continue_on_error()).run("sleep 600")
    });
    scene.status_in(&runner, "cleanup");
    step.open();
    assert_failed(&scene, &runner, true);
}

#[test]
fn a_timeout_within_a_cleanup_step_lets_it_finish() {
    for (first, outcome) in [("false", Outcome::Failed), ("true", Outcome::Succeeded)] {
        let scene = Scene::new();
        let spec = scene.token().env(TIMEOUT, "0").env(CLEANUP, "10m");
        let (runner, step) =
            scene.busy_with(spec, |wait| Job::new(JOB).run(first).step(Step::new("unlock", wait).when("always()")));
        scene.pod.evict();
        scene.status_in(&runner, "cleanup");
        step.open();
        scene.ends_with(&runner, outcome);
        assert_eq!(scene.github.verdict().job(JOB).step("unlock"), Some("succeeded"));
        assert_eq!(scene.github.verdict().job(JOB).stop_annotations(), [""; 0]);
    }
}

#[test]
fn a_cleanup_step_that_outlasts_its_time_is_aborted() {
    let scene = Scene::new();
    let (runner, _step) =
        out_of_time(&scene, "3", |wait| Job::new(JOB).run(wait).step(Step::new("slow", "sleep 600").when("always()")));
    assert_failed(&scene, &runner, false);
}

#[test]
fn a_javascript_action_is_ended_and_its_post_step_runs() {
    if skip_on_stand_in() {
        return;
    }
    let scene = Scene::new();
    let (runner, _step) = out_of_time(&scene, "10m", |wait| {
        let main = format!("process.on('SIGINT', () => process.exit(0)); require('child_process').exec('{wait}')");
        action(
            "runs: {using: node20, main: main.js, post: post.js}",
            &[("main.js", &main), ("post.js", "console.log('tidied')")],
        )
        .step(Step::uses("js", "./action"))
    });
    assert_failed(&scene, &runner, true);
    assert!(scene.github.verdict().job(JOB).printed("tidied"));
}

#[test]
fn a_composite_action_runs_its_own_cleanup_unless_it_would_pass_over_the_failure() {
    if skip_on_stand_in() {
        return;
    }
    for (option, cleanup, cleaned_up) in [("", "10m", true), (", continue-on-error: true", "2", false)] {
        let scene = Scene::new();
        let (runner, _step) = out_of_time(&scene, cleanup, |wait| {
            let steps = format!(
                "[{{shell: bash, run: '{wait}'{option}}}, {{shell: bash, run: echo went on}}, {{shell: bash, if: always(), run: sleep 1; echo tidied}}]"
            );
            action(&format!("runs: {{using: composite, steps: {steps}}}"), &[])
                .step(Step::uses("composite", "./action"))
        });
        assert_failed(&scene, &runner, cleaned_up);
        let verdict = scene.github.verdict();
        assert_eq!((verdict.job(JOB).printed("went on"), verdict.job(JOB).printed("tidied")), (false, cleaned_up));
    }
}
