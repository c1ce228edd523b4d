//! `rerun --every`.

use std::time::SystemTime;

use rig::github::{Run, RunJob};
use rig::{Call, Container, Fault, Signal, Spec};

use super::{DAY, FAIL_FAST, HOUR, STOPPED, ago, as_an_app, rerun, verdicts};
use crate::report::probes::{ADDR, address, request};
use crate::scene::*;

fn service(scene: &Scene) -> Spec {
    rerun(scene, "--workflow ci.yml --every 0.2s --apply").env(ADDR, "127.0.0.1:0")
}

fn metric(service: &Container, name: &str) -> u64 {
    let metrics = request(&address(service), "GET /metrics").1;
    let value = metrics.lines().find_map(|line| line.strip_prefix(&format!("runner_supervisor_{name} ")));
    value.unwrap_or_else(|| panic!("no {name} in {metrics}")).parse().unwrap()
}

/// Returns once a round has both begun and ended.
fn whole_round(service: &Container) {
    let before = metric(service, "rerun_rounds_total");
    service.wait_for_processes("a round", |_| metric(service, "rerun_rounds_total") >= before + 2);
}

/// Returns the calls that count against the primary rate limit, from `change` to the end of the round that sees the
/// change.
fn cost_of(scene: &Scene, service: &Container, change: impl FnOnce()) -> Vec<Call> {
    let before = scene.github.verdict().calls.len();
    change();
    whole_round(service);
    let calls = scene.github.verdict().calls.split_off(before);
    assert!(!calls.is_empty());
    calls.into_iter().filter(|call| call.status.is_some_and(|status| status != 304)).collect()
}

#[test]
fn each_run_is_dealt_with_and_counted_once_and_a_quiet_round_is_free() {
    let scene = Scene::new();
    let github = &scene.github;
    github.add_run(Run::failed("broken"));
    github.add_run(Run { workflow: "deploy.yml".into(), ..Run::lost("main") });
    let slow = github.add_run(Run { created: SystemTime::now() - DAY * 9, ended: None, ..Run::lost("slow") });
    let service = scene.pod.start(as_an_app(service(&scene)));
    whole_round(&service);
    assert_eq!(cost_of(&scene, &service, || {}).len(), 0);

    let stopped = RunJob::new("build", "failure", &[STOPPED]).with_steps(&["cancelled"]);
    for attempt in 1..=3 {
        github.edit_run(slow, |run| (run.ended, run.jobs) = (Some(SystemTime::now()), vec![stopped.clone()]));
        service.wait_for_log(&format!("attempt {attempt}"));
    }
    github.add_run(Run::lost("main").of("org/new"));
    whole_round(&service);
    assert_eq!(
        verdicts(&service),
        [
            "skipped 1 real_failure",
            "skipped 2 not_opted_in",
            "rerun 3",
            "rerun 3",
            "skipped 3 attempt_limit",
            "rerun 4"
        ]
    );
    for (name, value) in [
        ("lost_jobs_total{cause=\"reclaimed\"}", 3),
        ("lost_jobs_total{cause=\"lost_communication\"}", 1),
        ("lost_jobs_total{cause=\"shutdown_signal\"}", 0),
        ("reruns_total{result=\"rerun\"}", 3),
        ("reruns_skipped_total{reason=\"real_failure\"}", 1),
        ("reruns_skipped_total{reason=\"attempt_limit\"}", 1),
        ("rerun_repositories", 2),
    ] {
        assert_eq!(metric(&service, name), value, "{name}");
    }
    assert_eq!(github.verdict().calls_to("POST", "/access_tokens").len(), 1);
    service.signal(Signal::SIGTERM);
    exits(&service, 143);
}

#[test]
fn it_stays_up_through_failures_and_says_so_and_catches_up() {
    let scene = Scene::new();
    let github = &scene.github;
    github.add_run(Run::lost("main"));
    github.set(|knobs| knobs.missing_permissions = vec!["actions=write"]);
    let service = scene.pod.start(as_an_app(service(&scene)));
    let probes = || ["healthz", "readyz"].map(|route| request(&address(&service), &format!("GET /{route}")).0);
    whole_round(&service);
    assert_eq!((probes(), metric(&service, "rerun_failures")), ([200, 503], 1));
    assert_eq!(service.log().matches("write access to Actions").count(), 1);

    github.set(|knobs| knobs.missing_permissions.clear());
    github.expire_tokens();
    whole_round(&service);
    assert_eq!((probes(), metric(&service, "rerun_failures")), ([200, 200], 0));
    assert_eq!(metric(&service, "lost_jobs_total{cause=\"lost_communication\"}"), 1);

    let outage = github.inject("GET", "/installation/repositories", Fault::status(503));
    service.wait_for_log("cannot list the repositories");
    service.wait_for_processes("the end of readiness", |_| probes() == [200, 503]);
    github.add_run(Run::lost("other"));
    outage.clear();
    github.wait_for("both runs to start again", |verdict| verdict.restarted_runs() == [1, 2]);
}

#[test]
fn in_a_busy_repository_a_new_run_costs_one_page_and_no_old_run_is_missed() {
    let scene = Scene::new();
    let github = &scene.github;
    let passed = |number: u64| Run { created: ago(HOUR + secs(number)), ..Run::passed("main") };
    let old =
        |number: u64| Run { created: ago(DAY * 3 + secs(number)), ended: Some(ago(DAY * 3)), ..Run::failed("old") };
    let on_the_last_page = Vec::from_iter((0..150).map(|number| github.add_run(old(number))))[149];
    (0..250).for_each(|number| _ = github.add_run(passed(number)));
    // The list of failed runs would never show this run, since it is not in the index and ends as cancelled.
    let slow = github.add_run(Run { created: ago(HOUR * 2), ended: None, is_indexed: false, ..Run::passed("slow") });
    let service = scene.pod.start(service(&scene));
    whole_round(&service);
    github.edit_run(slow, |run| {
        (run.ended, run.jobs) = (Some(SystemTime::now()), vec![RunJob::new("build", "cancelled", &[STOPPED])]);
    });
    service.wait_for_log(&format!("rerun\t{slow}"));
    github.edit_run(slow, |run| (run.ended, run.jobs) = (Some(SystemTime::now()), Run::failed("").jobs));
    service.wait_for_log(&format!("skipped\t{slow}"));

    whole_round(&service);
    let new_run = Run { created: SystemTime::now(), ..Run::passed("main") };
    assert_eq!(cost_of(&scene, &service, || _ = github.add_run(new_run)).len(), 1);

    // Between two rounds, somebody restarts an old run and the new attempt is lost.
    github.edit_run(on_the_last_page, |run| {
        (run.attempt, run.ended, run.jobs) = (2, Some(SystemTime::now()), Run::lost("").jobs);
    });
    service.wait_for_log(&format!("skipped\t{on_the_last_page}\torg/repo\tci.yml\tsuperseded"));
}

#[test]
fn a_run_that_the_hourly_limit_holds_back_is_started_once_there_is_room() {
    let scene = Scene::new();
    let github = &scene.github;
    let listing = github.hold_request("GET", "/actions/runs");
    github.add_run(Run::lost("main"));
    let service =
        scene.pod.start(rerun(&scene, "--workflow * --every 0.2s --apply --max-per-hour 1").env(ADDR, "127.0.0.1:0"));
    listing.wait_until_held();
    github.add_run(Run { attempt: 2, restarted: Some(ago(HOUR - secs(6))), ..Run::passed("earlier") });
    listing.open();
    service.wait_for_log("rerun\t1");
    whole_round(&service);
    assert_eq!(verdicts(&service), ["skipped 1 hourly_limit", "rerun 1"]);
    assert_eq!(metric(&service, "lost_jobs_total{cause=\"lost_communication\"}"), 1);
    assert_eq!(github.verdict().calls_to("GET", "/jobs").len(), 1);
}

#[test]
fn a_run_is_started_once_the_newer_run_that_held_it_back_turns_out_to_be_skipped() {
    let scene = Scene::new();
    let github = &scene.github;
    let [labelled, repeated] = ["labelled", "repeated"].map(|branch| {
        let commit = github.add_run(Run::lost(branch).on("pull_request"));
        github.add_run(Run {
            commit,
            created: SystemTime::now(),
            ended: None,
            ..Run::passed(branch).on("pull_request")
        })
    });
    let service = scene.pod.start(service(&scene));
    whole_round(&service);
    assert_eq!(cost_of(&scene, &service, || {}).len(), 0);

    for (id, conclusion) in [(repeated, "success"), (labelled, "skipped")] {
        github.edit_run(id, |run| {
            (run.ended, run.jobs) = (Some(SystemTime::now()), vec![RunJob::new("build", conclusion, &[])]);
        });
    }
    whole_round(&service);
    assert_eq!(verdicts(&service), ["skipped 1 superseded", "rerun 1", "skipped 3 superseded"]);
    assert_eq!(metric(&service, "lost_jobs_total{cause=\"lost_communication\"}"), 2);
}

#[test]
fn a_run_is_not_missed_because_its_jobs_lag_behind_its_end() {
    let scene = Scene::new();
    let github = &scene.github;
    let unfinished = RunJob { conclusion: None, ..RunJob::lost("build") };
    let lagging = github.add_run(Run::new("lagging", [unfinished, RunJob::new("other", "cancelled", &[FAIL_FAST])]));
    github.add_run(Run::lost("not-found-at-first"));
    github.inject("GET", "/runs/2/", Fault::status(404).times(1));
    github.add_run(Run::lost("deleted"));
    let deleted = github.inject("GET", "/runs/3/", Fault::status(404));
    let service = scene.pod.start(service(&scene));
    whole_round(&service);
    github.edit_run(lagging, |run| run.jobs[0] = RunJob::lost("build"));
    whole_round(&service);
    assert_eq!(verdicts(&service), ["skipped 1 not_complete", "rerun 1", "rerun 2"]);
    assert_eq!(metric(&service, "lost_jobs_total{cause=\"lost_communication\"}"), 2);
    assert_eq!((deleted.hits(), metric(&service, "rerun_failures")), (2, 0));
}
