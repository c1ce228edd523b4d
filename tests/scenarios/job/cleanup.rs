//! With time set aside for it, a job that is out of time still runs its cleanup steps.

use rig::{Container, Job, Latch, Outcome, Step};

use crate::fixtures::action;
use crate::scene::*;

/// Starts a job and evicts its pod with a timeout of 0. The step to be interrupted is followed by an ordinary step and
/// two cleanup steps.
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
    if rig::skip_without_programs(&["node"]) {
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

/// The runner masks each line of a secret, and so every brace in the job message that it logs.
#[test]
fn a_secret_that_masks_the_log_never_turns_the_job_green() {
    let json = "{\n  \"key\": [\n    \"value\"\n  ]\n}";
    for secret in [json, "continueOnError", "true", "message", "steps"] {
        let scene = Scene::new();
        let spec = scene.token().env(TIMEOUT, "0").env(CLEANUP, "2");
        let (runner, _step) = scene
            .busy_with(spec, |wait| Job::new(JOB).secret(secret).step(Step::new("last", wait).continue_on_error()));
        scene.pod.evict();
        scene.ends_with(&runner, Outcome::Failed);
    }
    let scene = Scene::new();
    let (runner, _step) = out_of_time(&scene, "10m", |wait| Job::new(JOB).secret(json).run(wait));
    assert_failed(&scene, &runner, true);
}

#[test]
fn steps_that_run_side_by_side_are_all_ended_and_the_cleanup_runs() {
    if rig::skip_before_version([2, 335, 0]) {
        return;
    }
    for tolerant in [false, true] {
        let scene = Scene::new();
        let server = scene.github.latch("server");
        let background = Step::new("server", server.command()).background();
        let background = if tolerant { background.continue_on_error() } else { background };
        let (runner, _step) = scene.busy_with(scene.token().env(TIMEOUT, "0").env(CLEANUP, "10m"), |wait| {
            let job = Job::new(JOB).step(background).run(wait).step(Step::new("failure", "true").when("failure()"));
            job.step(Step::new("always", "sleep 0.5").when("always()"))
        });
        server.wait_until_held();
        scene.pod.evict();
        assert_failed(&scene, &runner, true);
    }
}

#[test]
fn a_step_that_does_not_say_which_it_is_is_left_to_the_abort() {
    let scene = Scene::new();
    let (runner, _step) =
        out_of_time(&scene, "2", |wait| Job::new(JOB).run(format!("exec env -u GITHUB_ACTION {wait}")));
    assert_failed(&scene, &runner, false);
    assert!(!runner.log().contains("ending the running step"), "{}", runner.log());
}

#[test]
fn other_files_in_diag_do_not_hide_the_workers_log() {
    let scene = Scene::new();
    std::fs::create_dir_all(scene.home.join("_diag")).unwrap();
    ["_diag/Worker_old.tar.gz", "_diag/Runner_old.tar.gz"].into_iter().for_each(|old| scene.home.write(old, ""));
    let litter = "touch \"$RUNNER_HOME/_diag/Worker_29990101-000000-utc.log\"";
    let (runner, _step) = out_of_time(&scene, "10m", |wait| Job::new(JOB).run(litter).run(wait));
    assert_failed(&scene, &runner, true);
}

#[test]
fn continue_on_error_in_a_composite_action_round_another_never_turns_the_job_green() {
    let scene = Scene::new();
    let (runner, _step) = scene.busy_with(scene.token().env(TIMEOUT, "0").env(CLEANUP, "2"), |wait| {
        let inner = format!("runs: {{using: composite, steps: [{{shell: bash, run: '{wait}'}}]}}");
        action("runs: {using: composite, steps: [{uses: ./inner, continue-on-error: true}]}", &[("inner.yml", &inner)])
            .run("mkdir inner; mv action/inner.yml inner/action.yml")
            .step(Step::uses("outer", "./action"))
    });
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    assert!(matches!(scene.github.verdict().outcome(JOB), Outcome::Failed | Outcome::Cancelled));
}
