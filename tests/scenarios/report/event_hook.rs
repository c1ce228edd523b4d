//! `RUNNER_EVENT_HOOK`.

use rig::{Job, Outcome};
use serde_json::{Value, json};

use crate::report::probes::AWKWARD_NAME;
use crate::scene::*;

const HOOK: &str = "RUNNER_EVENT_HOOK";
const RECORD: &str = "cat >>\"$HOME/events\"; env >\"$HOME/hook-env\"";

fn events(scene: &Scene) -> (Vec<String>, Vec<Value>) {
    let text = std::fs::read_to_string(scene.pod.path("home/events")).unwrap();
    let events: Vec<Value> = text.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert!(events.iter().all(|event| event["version"] == 1 && event["time"].is_string()));
    (events.iter().map(|event| event["event"].as_str().unwrap().to_owned()).collect(), events)
}

#[test]
fn an_eviction_gives_exactly_one_event_that_names_the_run() {
    let scene = Scene::new();
    let (runner, _step) =
        scene.busy_with(scene.token().env(HOOK, RECORD).env(TIMEOUT, "0"), |wait| Job::new(AWKWARD_NAME).run(wait));
    scene.pod.evict();
    scene.ends_clean(&runner, 0);

    let (names, events) = events(&scene);
    assert_eq!(
        names,
        [
            "registered",
            "listening",
            "job_started",
            "job_identified",
            "stop_requested",
            "job_aborted",
            "job_ended",
            "stopped"
        ]
    );
    let job = json!({"name": AWKWARD_NAME, "key": "job", "repository": "org/repo", "workflow": "rig", "run_id": "1", "run_attempt": "1"});
    assert_eq!(
        [&events[5]["job"], &events[5]["reason"], &events[7]["registration"]],
        [&job, &json!("sigterm"), &json!("removed")]
    );
    assert!(!scene.pod.path("pwned").exists());
    assert!(!std::fs::read_to_string(scene.pod.path("home/hook-env")).unwrap().contains("RUNNER_TOKEN"));
}

#[test]
fn an_ordinary_failure_gives_none_even_in_a_drain() {
    let scene = Scene::new();
    let (runner, step) = scene.busy_with(scene.jit().env(HOOK, RECORD), |wait| Job::new(JOB).run(wait).run("false"));
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Failed);
    let (names, events) = events(&scene);
    assert_eq!(
        (&names[4..], &events[5]["result"]),
        (&["stop_requested", "job_ended", "stopped"].map(String::from)[..], &json!("failed"))
    );
    assert_eq!([&events[5]["failed_in_drain"], &events[6]["failed_in_drain"]], [true; 2]);
    assert_says(events[6]["message"].as_str().unwrap(), &["finished: failed, during the stop"]);
    assert_eq!(scene.github.verdict().job(JOB).stop_annotations(), [""; 0]);
}

#[test]
fn a_hook_that_hangs_or_fails_does_not_touch_the_job() {
    let scene = Scene::new();
    let hook = "[ $RUNNER_EVENT = registered ] && sleep 600; echo broken >&2; exit 3";
    let runner = scene.pod.start(scene.jit().env(HOOK, hook).env("RUNNER_EVENT_HOOK_TIMEOUT", "2"));
    scene.github.queue(Job::new(JOB).run("true"));
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_says(
        &runner.log(),
        &["the event hook failed on registered: it took more than 2s", "failed on stopped: broken"],
    );
}

#[test]
fn sigterm_during_a_slow_stopped_hook_still_ends_before_sigkill() {
    for mode in BOTH_MODES {
        let scene = Scene::with_grace(4);
        let hook = scene.github.latch("hook");
        scene.github.queue(Job::new(JOB).run("true"));
        let spec = mode(&scene).env(HOOK, format!("[ $RUNNER_EVENT != stopped ] || {}", hook.command()));
        let runner = scene.pod.start(spec.env("RUNNER_EVENT_HOOK_TIMEOUT", "60"));
        hook.wait_until_held();
        scene.pod.evict();
        exits(&runner, 0);
    }
}

#[test]
fn what_a_hook_prints_is_not_kept_in_memory() {
    const FLOOD: u64 = 64 << 20;
    let scene = Scene::new();
    let (before, after) = (scene.github.latch("before"), scene.github.latch("after"));
    let flood = format!("{}; head -c {FLOOD} /dev/zero; {}", before.command(), after.command());
    let spec = scene.jit().env(HOOK, format!("if [ $RUNNER_EVENT = listening ]; then {flood}; fi"));
    let runner = scene.pod.start(spec.env("RUNNER_EVENT_HOOK_TIMEOUT", "10m"));
    // An in-memory file does not count towards the resident size, so the sizes of open files are added.
    let held = || {
        let descriptors = std::fs::read_dir(format!("/proc/{}/fd", runner.pid())).unwrap().flatten();
        let in_files: u64 = descriptors.flat_map(|fd| fd.path().metadata()).map(|file| file.len()).sum();
        in_files + memory_figure(&runner, "VmHWM")
    };
    before.wait_until_held();
    let held_before = held();
    before.open();
    after.wait_until_held();
    let growth = held().saturating_sub(held_before);
    assert!(growth < FLOOD / 8, "it holds {} MiB more", growth >> 20);
    after.open();
    scene.pod.evict();
    exits(&runner, 0);
}
