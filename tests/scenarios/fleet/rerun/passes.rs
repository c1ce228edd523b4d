//! `rerun`, for one run and for one pass.

use rig::github::{LOST_COMMUNICATION, Run, RunJob};
use rig::{Fault, Job, Outcome, Signal, Step};

use super::*;

#[test]
fn only_lost_runs_are_started_again_and_only_when_told() {
    let scene = Scene::new();
    let beside_a_loss = |job| [RunJob::new("lost", "failure", &[LOST_COMMUNICATION]), job];
    for run in [
        Run::lost("1"),
        Run::failed("2"),
        Run { workflow: "deploy.yml".into(), ..Run::lost("3") },
        Run { attempt: 3, ..Run::lost("4") },
        Run::lost("pushed-again"),
        Run { ended: None, ..Run::passed("pushed-again") },
        Run::new("7", beside_a_loss(RunJob::new("sibling", "cancelled", &[]))),
        Run::new("8", beside_a_loss(RunJob::new("lint", "failure", &[]))),
        Run::lost("main").from_fork("one/repo"),
        Run::passed("main").from_fork("other/repo"),
        Run::passed("main"),
        Run { created: ago(DAY * 29), ..Run::lost("waited-for-approval") },
        Run { created: ago(DAY * 3), ended: Some(ago(DAY * 2)), ..Run::lost("long-ago") },
        Run::lost("14").of("org/repo-archived"),
        Run::lost("15").of("other-org/repo"),
    ] {
        scene.github.add_run(run);
    }
    let expected = [
        "rerun 1",
        "skipped 2 real_failure",
        "skipped 3 not_opted_in",
        "skipped 4 attempt_limit",
        "skipped 5 superseded",
        "rerun 7",
        "skipped 8 real_failure",
        "rerun 9",
        "rerun 12",
    ];
    let listed = pass(&scene, rerun(&scene, "--workflow lint.yml c*"), 0);
    assert_eq!(verdicts(&listed), expected.map(|line| line.replace("rerun", "would-rerun")));
    assert_says(&listed.log(), &["would-rerun\t1\torg/repo\tci.yml\tattempt 1 lost \"build\" (lost_communication)\n"]);
    assert_eq!(scene.github.verdict().calls_to("POST", "/runs").len(), 0);

    assert_eq!(verdicts(&pass(&scene, as_an_app(rerun(&scene, "--workflow c* --apply")), 0)), expected);
    pass(&scene, rerun(&scene, "--workflow c* --apply"), 0);
    assert_eq!(scene.github.verdict().restarted_runs(), [1, 7, 9, 12]);
    pass(&scene, in_the_repository(rerun(&scene, "--workflow c* --apply --run 13")), 0);
    assert_eq!(scene.github.verdict().restarted_runs(), [1, 7, 9, 12]);
    pass(&scene, in_the_repository(rerun(&scene, "--workflow c* --apply --run 13 --max-age 72h")), 0);
    pass(&scene, rerun(&scene, "--workflow c* --apply --max-attempts 4"), 0);
    assert_eq!(scene.github.verdict().restarted_runs(), [1, 7, 9, 12, 13, 4]);
}

#[test]
fn a_job_that_a_stop_ended_in_any_way_runs_again_on_another_runner() {
    // The three cases are an abort, a cleanup, and a grace period so short that the Listener reports the job.
    for (setting, value) in [(CLEANUP, "off"), (CLEANUP, "1m"), (GRACE_PERIOD, "8")] {
        let scene = Scene::new();
        let (runner, step) = scene.busy(scene.jit().env(TIMEOUT, "0").env(setting, value));
        scene.pod.evict();
        scene.ends_with(&runner, Outcome::Failed);
        let again = pass(&scene, in_the_repository(rerun(&scene, "--workflow * --run 1 --apply")), 0);
        assert_says(&again.log(), &["rerun\t1", "(stopped)"]);
        step.open();
        exits(&scene.pod.start(scene.jit().env(JIT, scene.github.jit_config("r2"))), 0);
        assert_eq!(scene.github.verdict().attempts(JOB), [Outcome::Failed, Outcome::Succeeded]);
    }
}

#[test]
fn a_job_whose_tests_had_failed_is_left_however_its_last_step_is_ended() {
    for (is_killed, cleanup) in [(false, "off"), (false, "1s"), (true, "off")] {
        let scene = Scene::new();
        let job = |wait| Job::new(JOB).run("exit 1").step(Step::new("upload", format!("exec {wait}")).when("always()"));
        let (runner, _step) = scene.busy_with(scene.jit().env(TIMEOUT, "0").env(CLEANUP, cleanup), job);
        if is_killed {
            scene.github.wait_for("the failed step", |verdict| {
                verdict.job(JOB).live_steps.values().any(|(_, conclusion)| conclusion == "failed")
            });
            runner.signal(Signal::SIGKILL);
            runner.wait();
            scene.github.end_job(JOB);
        } else {
            scene.pod.evict();
            scene.ends_with(&runner, Outcome::Failed);
        }
        assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["skipped 1 real_failure"]);
    }
}

#[test]
fn a_job_whose_cleanup_step_fails_after_a_stop_runs_again() {
    let scene = Scene::new();
    let job = |wait| Job::new(JOB).run(format!("exec {wait}")).step(Step::new("report", "exit 1").when("always()"));
    let (runner, _step) = scene.busy_with(scene.jit().env(TIMEOUT, "0").env(CLEANUP, "1m"), job);
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    assert_eq!(scene.github.verdict().job(JOB).steps.iter().filter(|(_, result)| result == "failed").count(), 2);
    assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["rerun 1"]);
}

#[test]
fn a_job_whose_runner_was_killed_runs_again_once_github_has_given_up_on_it() {
    let scene = Scene::new();
    let (runner, _step) = scene.busy(scene.jit());
    runner.signal(Signal::SIGKILL);
    runner.wait();
    let one_run = || in_the_repository(rerun(&scene, "--workflow * --run 1 --apply"));
    assert_eq!(verdicts(&pass(&scene, one_run(), 0)), ["skipped 1 not_complete"]);
    scene.github.end_job(JOB);
    assert_eq!(verdicts(&pass(&scene, one_run(), 0)), ["rerun 1"]);
    assert_eq!(verdicts(&pass(&scene, one_run(), 0)), ["already-running 1"]);
}

#[test]
fn a_job_that_a_stock_runner_ended_at_a_signal_runs_again() {
    if rig::skip_on_stand_in("only the real runner writes this annotation") {
        return;
    }
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.job_level_annotations = true);
    let stock = scene.runner([scene.home.join("run.sh")]).env("RUNNER_MANUALLY_TRAP_SIG", "1");
    // run.sh signals its whole process group. A step in that group can die before the Worker has heard of the signal,
    // and the job then has no mark.
    let job = |wait| Job::new(JOB).run(format!("exec setsid {wait}"));
    let (_runner, _step) = scene.busy_with(stock.env(JIT, scene.github.jit_config(NAME)), job);
    scene.pod.evict();
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Failed);
    assert_says(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0).log(), &["rerun\t1", "(shutdown_signal)"]);
}

#[test]
fn a_repository_that_fails_and_a_run_that_is_refused_keep_no_other_back() {
    let scene = Scene::new();
    let github = &scene.github;
    for repository in ["org/broken", "org/hidden", "org/garbled", "org/flaky"] {
        github.add_run(Run::lost("main").of(repository));
    }
    github.inject("GET", "/org/broken/", Fault::status(502));
    github.inject("GET", "/org/hidden/", Fault::status(404));
    github.inject("GET", "/org/garbled/", Fault::status(200).body("<html>"));
    github.inject("POST", "/org/flaky/", Fault::status(500).times(1));
    for refusal in [
        "This workflow run cannot be retried",
        "Unable to retry this workflow run because it was created over a month ago",
        "Only jobs from the current attempt can be re-run",
        "The workflow run containing this job is already running",
    ] {
        github.add_run(Run { refusal: Some(refusal), ..Run::lost(&refusal.replace(' ', "-")) });
    }
    github.add_run(Run::lost("deleted-meanwhile"));
    github.inject("GET", "/runs/9/", Fault::status(404));
    github.add_run(Run::lost("last"));
    github.add_run(Run::lost("unprocessable"));
    github.inject("POST", "/runs/11/", Fault::status(422));
    let rerun = pass(&scene, rerun(&scene, "--workflow * --apply"), 1);
    assert_eq!(
        verdicts(&rerun),
        ["rerun 4", "refused 5", "refused 6", "refused 7", "already-running 8", "rerun 10", "refused 11"]
    );
    for part in ["org/broken: ", "org/hidden: ", "org/garbled: ", "ci.yml\tThis workflow run cannot be retried\n"] {
        assert_says(&rerun.log(), &[part]);
    }
}

#[test]
fn names_from_a_workflow_stay_text() {
    let scene = Scene::new();
    let name = "a\tb\n::error::c ##[error]d \u{1b}[31m it's größer";
    let job = RunJob::new(name, "failure", &[LOST_COMMUNICATION]);
    let branch = "a&status=x#%20+ü";
    scene.github.add_run(Run { workflow: format!("{name}.yml"), ..Run::new("main", [job]) });
    scene.github.add_run(Run::new("other", [RunJob::new(name, "failure", &[])]));
    scene.github.add_run(Run::lost(branch));
    scene.github.add_run(Run::lost(&format!("feature/{branch}")).on("pull_request"));
    let rerun = pass(&scene, rerun(&scene, "--workflow *"), 0);
    assert_eq!(verdicts(&rerun), ["would-rerun 1", "skipped 2 real_failure", "would-rerun 3", "would-rerun 4"]);
    let log = rerun.log();
    assert_eq!(log.matches(r"a\tb\n::error::c ##\u{5b}error]d \u{1b}[31m it's größer").count(), 3, "{log}");
    assert!(!log.contains("##[") && !log.contains('\u{1b}'));
}

#[test]
fn a_mistake_is_named() {
    let scene = Scene::new();
    let with = |options: &str| rerun(&scene, &format!("--apply {options}"));
    for (spec, cause) in [
        (with(""), "--workflow"),
        (with("--workflow CI"), "such as ci.yml"),
        (with("--workflow * --max-attempts 0"), "--max-attempts"),
        (with("--workflow !deploy*"), "only exclude"),
        (with("--workflow * !deploy"), "such as ci.yml"),
        (with("--workflow * --ignore-job !lint"), "only exclude"),
        (with("--workflow * --event tags"), "such as tag"),
        (with("--workflow * --repo https://github.test/org/app"), "a repository's name"),
        (with("--workflow * --max-age 0"), "more than 0"),
        (with("--workflow * --max-age 1000h"), "30 days"),
        (with("--workflow * --max-age 5m --every 10m"), "would miss"),
        (with("--workflow * --max-per-hour 0"), "--max-per-hour"),
        (with("--workflow * --max-per-hour 5 --run 1"), "cannot be used with"),
        (with("--workflow * --every 0"), "more than 0"),
        (with("--workflow * --every 1m --run 1"), "cannot be used with"),
        (with("--workflow * --run 1"), "--run needs a repository"),
        (with("--workflow *").without_env("GITHUB_PAT"), "rerun needs GITHUB_PAT"),
        (with("--workflow *").without_env("RUNNER_ORG"), "set RUNNER_ORG"),
        (with("--workflow *").without_env("RUNNER_ORG").env("RUNNER_ENTERPRISE", "acme"), "for each organisation"),
    ] {
        assert_says(&pass(&scene, spec, 2).log(), &[cause]);
    }
    assert_eq!(scene.github.verdict().calls.len(), 0);
    assert_says(&pass(&scene, with("--workflow *"), 0).log(), &["the credential sees no repository of org"]);
    assert_says(&pass(&scene, with("--workflow *").env("GITHUB_PAT", "revoked"), 1).log(), &["401"]);
    assert_says(&pass(&scene, in_the_repository(with("--workflow * --run 1")), 1).log(), &["404"]);
}
