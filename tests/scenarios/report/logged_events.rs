//! Events in a JSON log, and the query of `docs/observe.md` over them.

use std::process::Command;

use rig::{Container, Fault, Job, Outcome, Signal, Spec};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::scene::*;

/// What happens to a pod whose job waits at the latch.
type Life = fn(&Scene, &Container, &rig::Latch);

fn in_json(spec: Spec) -> Spec {
    spec.env("RUNNER_LOG_FORMAT", "json")
}

fn objects(text: &str) -> Vec<Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
}

fn events(runner: &Container) -> Vec<Value> {
    objects(&runner.log()).into_iter().filter(|line| line["event"].is_string()).collect()
}

#[test]
fn the_log_has_what_the_hook_gets_at_any_level() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        let spec = in_json(mode(&scene)).env("RUNNER_EVENT_HOOK", "cat >>\"$HOME/events\"").env(TIMEOUT, "0");
        let (runner, _step) = scene.busy(spec.env("RUNNER_LOG_LEVEL", "error").env("LOG_NOTICE_DISABLED", ""));
        scene.pod.evict();
        exits(&runner, 0);

        let mut expected = objects(&contents(&scene, "home/events"));
        for event in &mut expected {
            event["level"] = json!("info");
            event["message"] = event.get("message").unwrap_or(&event["event"]).clone();
        }
        assert_eq!(expected.last().unwrap()["event"], "stopped");
        assert_eq!(events(&runner), expected);
    }
}

#[test]
fn a_text_log_has_none() {
    let scene = Scene::new();
    assert!(!comes_and_goes(&scene, scene.token()).contains("stop_requested"));
}

#[test]
fn the_documented_query_counts_saved_and_lost_jobs() {
    if rig::skip_without_programs(&["jq"]) {
        return;
    }
    let logs = tempfile::tempdir().unwrap();
    let lives: [(&str, Life); 5] = [
        ("undisturbed", |_, _, step| step.open()),
        ("saved", |scene, runner, step| {
            scene.pod.evict();
            runner.wait_for_log("stop_requested");
            step.open();
        }),
        ("last-call", |scene, _, _| _ = scene.pod.evict_within(secs(1))),
        ("unreported", |scene, _, _| {
            scene.github.inject("POST", "/completejob", Fault::silence());
            scene.pod.evict_within(secs(1));
        }),
        ("killed", |_, runner, _| {
            runner.wait_for_log("job_started");
            runner.signal(Signal::SIGKILL);
        }),
    ];
    for (name, life) in lives {
        let scene = Scene::new();
        let spec = in_json(scene.jit()).env("RUNNER_LOG_LEVEL", "warn").pre_stop(KUBELET_HOOK);
        let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(wait));
        life(&scene, &runner, &step);
        runner.wait();
        let last = events(&runner).pop().unwrap();
        assert_eq!(last["event"] == "stopped", name != "killed", "{name}: {last}");
        let succeeded = scene.github.verdict().outcome(JOB) == Outcome::Succeeded;
        assert_eq!(succeeded, ["undisturbed", "saved"].contains(&name));
        std::fs::write(logs.path().join(format!("{name}.log")), runner.log()).unwrap();
    }
    let old = json!({"event": "job_ended", "time": "2020-01-01T00:00:00.000Z", "in_drain": true, "result": "aborted"});
    std::fs::write(logs.path().join("old.log"), format!("{old}\n42\n")).unwrap();

    let page = std::fs::read_to_string(concat!(env!("CARGO_MANIFEST_DIR"), "/docs/observe.md")).unwrap();
    let query = page.split("```sh\n").find(|block| block.starts_with("jq ")).unwrap().split("```").next().unwrap();
    let output = Command::new("sh").args(["-c", query]).current_dir(&logs).output().unwrap();
    assert_eq!(
        serde_json::from_slice::<Value>(&output.stdout).ok(),
        Some(json!({"saved": 1, "lost": 2, "failed_in_drain": 0, "no_end": 1})),
        "{output:?}"
    );
}
