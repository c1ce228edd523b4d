//! What changes at GitHub while `rerun` reads a run, or waits.

use rig::Fault;
use rig::github::{Run, RunJob, Runs};

use super::*;

#[test]
fn two_copies_at_once_start_a_run_once() {
    // The slower copy is overtaken either during its request for the re-run, or before its last check of the run.
    for (method, path) in [("POST", "/rerun-failed-jobs"), ("GET", "/annotations")] {
        let scene = Scene::new();
        scene.github.add_run(Run::lost("main"));
        let gate = scene.github.inject(method, path, Fault::hold().times(1));
        let slower = scene.pod.start(rerun(&scene, "--workflow * --apply"));
        gate.wait_for_hits(1);
        assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["rerun 1"]);
        gate.clear();
        exits(&slower, 0);
        assert_eq!(verdicts(&slower), ["already-running 1"]);
        assert_eq!(scene.github.verdict().restarted_runs(), [1]);
    }
}

#[test]
fn a_commit_that_is_pushed_while_the_jobs_of_a_cancelled_run_are_read_leaves_the_run() {
    let changes: [fn(&mut Runs); 2] = [|runs| _ = runs.add(Run::passed("main")), |runs| runs.push_after(1)];
    for change in changes {
        let scene = Scene::new();
        let jobs = (0..100).map(|leg| RunJob::new(&format!("test ({leg})"), "cancelled", &[SIGNALLED]));
        scene.github.add_run(Run::new("main", jobs));
        scene.github.inject("GET", "050/annotations", Fault::change(change));
        assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["skipped 1 superseded"]);
    }
}

#[test]
fn everything_is_checked_again_after_a_wait_at_any_of_the_last_calls() {
    let by_hand_and_cancelled: fn(&mut Runs) = |runs| {
        runs.restart(1);
        let run = runs.get_mut(1);
        (run.ended, run.jobs) = (Some(SystemTime::now()), vec![RunJob::new("build", "cancelled", &[BY_HAND])]);
    };
    let started_by_hand: fn(&mut Runs) = |runs| _ = runs.add(Run { commit: 1, ..Run::passed("main") }.on("schedule"));
    for (method, path, status, change, expected) in [
        ("POST", "/rerun-failed-jobs", 429, by_hand_and_cancelled, "already-running 1"),
        ("POST", "/rerun-failed-jobs", 502, |runs| runs.push_after(1), "skipped 1 superseded"),
        ("GET", "/git/ref/heads/", 429, by_hand_and_cancelled, "already-running 1"),
        ("GET", "/git/ref/heads/", 502, started_by_hand, "skipped 1 superseded"),
    ] {
        let scene = Scene::new();
        scene.github.add_run(Run::lost("main"));
        scene.github.inject(method, path, Fault::change(change));
        scene.github.inject(method, path, Fault::status(status).header("Retry-After", 0).times(1));
        assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), [expected], "{path} {status}");
    }
}

#[test]
fn a_wait_that_another_repository_causes_is_a_wait_too() {
    let scene = Scene::new();
    let github = &scene.github;
    github.add_run(Run::lost("main"));
    github.add_run(Run::failed("main").of("org/other"));
    let other = github.hold_request("GET", "/org/other/actions/runs/2/");
    github.inject("GET", "/org/other/actions/runs/2/", Fault::status(429).header("Retry-After", 0).times(1));
    let last_call = github.hold_answer("GET", "/git/ref/heads/");
    let rerun = scene.pod.start(rerun(&scene, "--workflow * --apply"));
    last_call.wait_until_held();
    other.open();
    rerun.wait_for_log("trying again");
    github.edit_runs(|runs| runs.push_after(1));
    last_call.open();
    exits(&rerun, 0);
    assert_eq!(verdicts(&rerun), ["skipped 1 superseded", "skipped 2 real_failure"]);
}

#[test]
fn a_check_whose_answer_was_slow_is_made_again() {
    let scene = Scene::new();
    scene.github.add_run(Run::lost("main"));
    let newer = |runs: &mut Runs| _ = runs.add(Run { commit: 1, ..Run::passed("main") }.on("workflow_dispatch"));
    scene.github.inject("GET", "/git/ref/heads/", Fault::change(newer));
    scene.github.inject("GET", "/git/ref/heads/", Fault::delay(secs(6)).times(1));
    assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["skipped 1 superseded"]);
}

#[test]
fn a_run_that_grows_too_old_during_a_wait_is_left() {
    let scene = Scene::new();
    let held = scene.github.hold_request("GET", "/actions/runs/1");
    scene.github.inject("POST", "/rerun-failed-jobs", Fault::status(429).header("Retry-After", 4).times(1));
    scene.github.add_run(Run { ended: None, ..Run::lost("main") });
    let rerun = scene.pod.start(in_the_repository(rerun(&scene, "--workflow * --apply --run 1")));
    held.wait_until_held();
    scene.github.edit_run(1, |run| run.ended = Some(ago(HOUR - secs(4))));
    held.open();
    exits(&rerun, 0);
    assert_eq!(verdicts(&rerun), ["skipped 1 too_old"]);
}

#[test]
fn neither_a_newer_run_nor_a_lost_one_is_hidden_by_a_stale_index() {
    assert_verdicts(
        "--workflow *",
        [
            (Run::lost("main"), "superseded"),
            (Run { is_indexed: false, commit: 1, ..Run::passed("main") }.on("workflow_dispatch"), ""),
            (Run { is_indexed: false, ..Run::lost("other") }, "rerun"),
        ],
    );
}

#[test]
fn what_supersedes_a_run() {
    let of_commit = |commit, run| Run { commit, ..run };
    let all_skipped = |branch| Run::new(branch, [RunJob::new("build", "skipped", &[])]);
    let pull_request = |branch| Run::lost(branch).on("pull_request");
    assert_verdicts(
        "--workflow ci.yml",
        [
            (of_commit(101, pull_request("labelled")), "rerun"),
            (of_commit(101, all_skipped("labelled").on("pull_request")), ""),
            (Run::lost("pushed-and-skipped"), "superseded"),
            (all_skipped("pushed-and-skipped"), ""),
            (pull_request("pushed-for-another-workflow"), "superseded"),
            (Run { workflow: "docs.yml".into(), ..Run::passed("pushed-for-another-workflow") }, ""),
            (of_commit(102, Run::lost("two-workflows")), "rerun"),
            (of_commit(102, Run { workflow: "docs.yml".into(), ..Run::passed("two-workflows") }), ""),
            (of_commit(103, Run::lost("one-push-two-runs")), "rerun"),
            (of_commit(103, pull_request("one-push-two-runs")), "rerun"),
            (of_commit(104, pull_request("edited")), "superseded"),
            (of_commit(104, Run::passed("edited").on("pull_request")), ""),
            (Run { attempt: 2, restarted: Some(ago(MINUTE)), ended: None, ..Run::passed("rolled-back") }, ""),
            (Run::lost("rolled-back"), "superseded"),
            (Run::lost("patch-1").from_fork("one/repo"), "superseded"),
            (Run::lost("patch-1").from_fork("one/repo"), "rerun"),
            (Run::lost("patch-1").from_fork("one/renamed"), "rerun"),
        ],
    );
}

#[test]
fn a_newer_run_is_found_behind_many_others() {
    let others = (0..230).map(|number| (Run::passed(&format!("other-{number}")), ""));
    let newer = (Run { commit: 1, ..Run::passed("main") }.on("schedule"), "");
    assert_verdicts("--workflow *", [(Run::lost("main"), "superseded"), newer].into_iter().chain(others));
}
