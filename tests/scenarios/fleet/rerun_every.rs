//! `rerun --every`.

use std::time::SystemTime;

use rig::github::{Run, RunJob};
use rig::{Call, Container, Fault, Signal, Spec};

use crate::fleet::rerun::{DAY, as_an_app, rerun, verdicts};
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

    let stopped = RunJob::new("build", "failure", &["runner-supervisor: The runner was taken away"]);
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
        ("lost_jobs_total{cause=\"stopped\"}", 3),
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
fn in_a_busy_repository_a_run_that_passes_is_free_and_one_that_fails_costs_one_page() {
    let scene = Scene::new();
    let github = &scene.github;
    let old = |number| {
        let created = SystemTime::now() - DAY * 3 - secs(number);
        Run { created, ended: Some(created), ..Run::failed("old") }
    };
    let on_the_last_page = Vec::from_iter((0..250).map(|number| github.add_run(old(number))))[249];
    let service = scene.pod.start(service(&scene));
    whole_round(&service);
    assert_eq!(cost_of(&scene, &service, || _ = github.add_run(Run::passed("main"))).len(), 0);
    let not_opted_in = Run { workflow: "other.yml".into(), ..Run::failed("main") };
    assert_eq!(cost_of(&scene, &service, || _ = github.add_run(not_opted_in)).len(), 1);

    // Between two rounds, somebody restarts the run and the new attempt is lost.
    github.edit_run(on_the_last_page, |run| {
        (run.attempt, run.ended, run.branch) = (2, Some(SystemTime::now()), "revived".into());
        run.jobs = Run::lost("").jobs;
    });
    service.wait_for_log(&format!("rerun\t{on_the_last_page}"));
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
