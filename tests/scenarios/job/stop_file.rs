//! `$RUNNER_TEMP/runner-stop.json`, the file that tells a step of a stop.

use std::time::SystemTime;

use rig::{Job, Outcome};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::scene::*;

const FILE: &str = "\"$RUNNER_TEMP/runner-stop.json\"";

/// A step's commands that wait for the file to have this text, and then keep a copy.
fn save_when(text: &str, name: &str) -> String {
    format!("until grep -qs '{text}' {FILE}; do sleep 0.1; done; cp {FILE} \"$HOME/{name}\"")
}

fn saved(scene: &Scene, name: &str) -> Value {
    serde_json::from_str(&contents(scene, &format!("home/{name}"))).unwrap()
}

#[test]
fn a_step_sees_the_stop_and_then_its_deadline_and_may_delete_the_file() {
    let scene = Scene::on_defaults();
    let (has_seen, spec) =
        (scene.github.latch("seen"), one_job(by_pat(&scene)).env("RUNNER_WORKDIR", scene.pod.path("elsewhere")));
    let (runner, step) = scene.busy_with(spec.pre_stop(KUBELET_HOOK), |wait| {
        Job::new(JOB)
            .run(format!("[ ! -e {FILE} ]; {wait}"))
            .run(format!("{}; {}", save_when("null", "open"), has_seen.command()))
            .run(format!("{}; rm {FILE}; {}", save_when("Z", "moved"), save_when("Z", "again")))
    });
    scene.pod.evict_within(secs(3600));
    step.open();
    has_seen.wait_until_held();
    let before = SystemTime::now();
    runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "10m"]);
    has_seen.open();
    scene.ends_with(&runner, Outcome::Succeeded);

    assert_eq!(saved(&scene, "open"), json!({"version": 1, "reason": "prestop", "cause": "stopped", "deadline": null}));
    let moved = saved(&scene, "moved");
    assert_eq!((&moved["deadline"], &moved), (&scene.status()["deadlines"]["job"], &saved(&scene, "again")));
    let deadline = humantime::parse_rfc3339(moved["deadline"].as_str().unwrap()).unwrap();
    assert!((before + secs(584)..SystemTime::now() + secs(586)).contains(&deadline), "{moved}");
}

#[test]
fn a_job_that_arrives_during_the_stop_sees_it_in_either_mode() {
    for wrapped in [false, true] {
        let scene = Scene::new();
        let gate = scene.github.hold_answer("POST", "/acquirejob");
        let runner = scene.pod.start(if wrapped { scene.wrapped_run_sh() } else { scene.jit() });
        scene.github.queue(Job::new(JOB).run(save_when("sigterm", "seen")));
        gate.wait_until_held();
        scene.drain(&runner);
        gate.open();
        scene.ends_with(&runner, Outcome::Succeeded);
    }
}

#[test]
fn a_retirement_gives_the_job_no_reason_to_hurry() {
    let scene = Scene::new();
    let (runner, step) = scene.busy_with(by_pat(&scene).env("RUNNER_MAX_AGE", "20"), |wait| {
        Job::new(JOB).run(wait).run(format!("[ ! -e {FILE} ]"))
    });
    runner.wait_for_log("taking no more jobs");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_file_that_cannot_be_written_is_named_and_the_job_goes_on() {
    let scene = Scene::new();
    let (runner, step) = scene.busy_with(scene.jit(), |wait| Job::new(JOB).run(format!("mkdir {FILE}; {wait}")));
    scene.drain(&runner);
    runner.wait_for_log("cannot write runner-stop.json");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}
