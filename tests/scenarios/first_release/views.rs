//! The status, the routes, the metrics, the events and the JSON log, through each phase of one life.

use rig::{Container, Job, Signal, Step};

use super::*;
use crate::fixtures::contents;
use crate::probes::{ADDR, address, request};

/// Each event goes into `home/events`, and the name that the hook was given into `home/event-names`.
pub const RECORD_EVENTS: &str = "cat >>\"$HOME/events\"; echo \"$RUNNER_EVENT\" >>\"$HOME/event-names\"";

/// In a JSON log the rest of the line follows the address.
pub fn get(runner: &Container, route: &str) -> (u16, String) {
    request(address(runner).split('"').next().unwrap(), &format!("GET {route}"))
}

fn note_phase(facts: &mut Facts, scene: &Scene, runner: &Container, phase: &str) {
    facts.note_json(&format!("{phase}: status.json "), &scene.status_in(runner, phase));
    for route in ["/healthz", "/readyz", "/status", "/metrics"] {
        facts.note(format!("{phase}: {route} answers {}", get(runner, route).0));
    }
    let answers =
        [("/status", get(runner, "/status").1), ("--json", runner.exec([SUPERVISOR, "status", "--json"]).stdout)];
    for (source, text) in answers {
        facts.note_json(&format!("{phase}: {source} "), &serde_json::from_str(&text).unwrap());
    }
    for command in [&[SUPERVISOR, "status"][..], &[SUPERVISOR, "status", "--ready"]] {
        facts.note(format!("{phase}: {} exits {}", command[1..].join(" "), runner.exec(command).code));
    }
    for line in get(runner, "/metrics").1.lines().filter(|line| !line.starts_with("# HELP")) {
        match line.replace(env!("CARGO_PKG_VERSION"), "VERSION").rsplit_once(' ').unwrap() {
            (series, "1") if series.contains("{phase=") => facts.note(format!("{phase}: {series} 1")),
            (family, kind) if family.starts_with("# TYPE") => facts.note(format!("metrics: {family} {kind}")),
            (series, _) => facts.note(format!("metrics: {series}")),
        }
    }
}

#[test]
fn every_view_has_its_names_in_every_phase() {
    let (scene, mut facts) = (Scene::new(), Facts::default());
    let github = &scene.github;
    let [registration, report, removal] = [("POST", "/agents"), ("POST", "/completejob"), ("DELETE", "/agents/")]
        .map(|(method, path)| github.hold_request(method, path));
    let (step, cleanup) = (github.latch("step"), github.latch("cleanup"));
    let spec = scene.token().env(ADDR, "127.0.0.1:0").env(TIMEOUT, "0").env(CLEANUP, "20m");
    let runner = scene.pod.start(spec.env("RUNNER_EVENT_HOOK", RECORD_EVENTS).env("RUNNER_LOG_FORMAT", "json"));
    let mut reach = |phase| note_phase(&mut facts, &scene, &runner, phase);

    registration.wait_until_held();
    reach("starting");
    registration.open();
    reach("idle");
    github.queue(Job::new(JOB).run(step.command()).step(Step::new("tidy", cleanup.command()).when("always()")));
    step.wait_until_held();
    runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
    reach("busy");
    runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "1h"]);
    reach("draining");
    scene.pod.evict();
    cleanup.wait_until_held();
    reach("cleanup");
    runner.signal(Signal::SIGQUIT);
    reach("aborting");
    report.open();
    reach("deregistering");
    removal.open();
    exits(&runner, 0);
    facts.note_json("stopped: status.json ", &scene.status());

    let (events, names) = (contents(&scene, "home/events"), contents(&scene, "home/event-names"));
    for (mut event, name) in json_lines(&events).zip(names.lines()) {
        // How much is known of a job at its start depends on the moment, and of memory on the machine.
        event.get_mut(if name == "job_started" { "job" } else { "memory" }).map(Value::take);
        facts.note_json(&format!("event {name}: "), &event);
    }
    for line in json_lines(&String::from_utf8(runner.stderr()).unwrap()) {
        facts.note_json("log: ", &line);
    }
    facts.include_those_of("views.txt");
}

#[test]
fn the_last_event_gives_the_use_of_memory() {
    let (scene, mut facts) = (Scene::new(), Facts::default());
    let runner = scene.idle(scene.jit().env("RUNNER_EVENT_HOOK", RECORD_EVENTS));
    scene.pod.evict();
    exits(&runner, 0);
    let stopped = json_lines(&contents(&scene, "home/events")).last().unwrap();
    match stopped.get("memory").unwrap().as_object() {
        Some(memory) => memory.keys().for_each(|name| facts.note(name)),
        None => return rig::say_skipped("this machine shows no memory cgroup"),
    }
    facts.include_those_of("memory.txt");
}
