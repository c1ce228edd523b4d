//! The names of `names.txt`: commands, flags, metrics, and the fields of the status, the events and the JSON log.

use std::collections::{BTreeMap, BTreeSet};

use rig::cloud::Cloud;
use rig::{Container, Fault, Job, Signal, Spec};
use serde_json::Value;

use super::state_dir::{STATUS, ask, next_line};
use super::{data, fields, paragraphs};
use crate::fixtures::{contents, printed};
use crate::fleet::rerun::rerun;
use crate::fleet::watch::Cluster;
use crate::report::probes::{ADDR, address, request};
use crate::scene::*;
use crate::stop::notices::watching;

/// The names that the binary has shown, by the place where it showed them.
#[derive(Default)]
struct Seen(BTreeMap<String, BTreeSet<String>>);

impl Seen {
    fn add(&mut self, place: &str, names: impl IntoIterator<Item: Into<String>>) {
        self.0.entry(place.into()).or_default().extend(names.into_iter().map(Into::into));
    }

    fn add_json(&mut self, place: &str, text: &str) {
        self.add(place, fields(&parse(text)));
    }

    fn add_metrics(&mut self, place: &str, address: &str) {
        let page = request(address, "GET /metrics").1;
        for line in page.replace(&format!("\"{}\"", env!("CARGO_PKG_VERSION")), "\"VERSION\"").lines() {
            let family = line.strip_prefix("# TYPE runner_supervisor_").map(|family| family.replace(' ', ":"));
            self.add(place, family);
            self.add(place, line.strip_prefix("runner_supervisor_").and_then(|sample| sample.split(' ').next()));
        }
    }
}

fn parse(text: &str) -> Value {
    serde_json::from_str(text).unwrap_or_else(|error| panic!("{error}: {text}"))
}

#[test]
fn every_promised_name_is_still_there() {
    let mut seen = Seen::default();
    read_the_help(&mut seen);
    follow_an_aborted_job(&mut seen);
    follow_an_outage_and_a_last_call(&mut seen);
    scrape_the_fleet_tools(&mut seen);
    let has_watched = watch_a_saved_job(&mut seen).is_some();

    let (list, mut lost) = (data("names.txt"), Vec::new());
    for paragraph in paragraphs(&list) {
        let (places, names) = paragraph.split_once('\n').unwrap();
        for place in places.split(", ") {
            // The last event gives the use of memory only on a machine that shows a memory cgroup.
            if place == "memory" && !seen.0.contains_key(place) || place.starts_with("watch ") && !has_watched {
                continue;
            }
            let is_lost = |name: &&str| !seen.0.get(place).is_some_and(|shown| shown.contains(*name));
            lost.extend(names.split_whitespace().filter(is_lost).map(|name| format!("{place}: {name}")));
        }
    }
    assert!(lost.is_empty(), "these promised names are gone: {lost:#?}");
}

fn read_the_help(seen: &mut Seen) {
    let scene = Scene::new();
    let help = |arguments: &[&str]| printed(&scene, scene.container("help", [&[SUPERVISOR], arguments].concat()), 0);
    let overview = help(&["--help"]);
    let entries = overview.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
    for command in entries.filter(|word| !word.is_empty()) {
        seen.add("commands", [command]);
        let text = help(&["help", command]);
        let flags = text.lines().flat_map(|line| line.split_whitespace().take_while(|word| word.starts_with('-')));
        seen.add(&format!("help {command}"), flags.map(|flag| flag.trim_end_matches(',')));
    }
}

/// A persistent runner gets a notice in mid-job, and then SIGTERM and SIGQUIT, which together give most of the events.
fn follow_an_aborted_job(seen: &mut Seen) {
    let scene = Scene::new();
    let removal = scene.github.hold_request("DELETE", "/agents/");
    let hook = "cat >>\"$HOME/events\"; echo \"$RUNNER_EVENT\" >>\"$HOME/event-names\"";
    let spec = scene
        .token()
        .env(TIMEOUT, "20m")
        .env(ADDR, "127.0.0.1:0")
        .env("RUNNER_EVENT_HOOK", hook)
        .env("RUNNER_LOG_FORMAT", "json");
    let runner = scene.idle(spec);
    let status = |runner: &Container| runner.exec([SUPERVISOR, "status", "--json"]).stdout;
    // In a JSON log the rest of the line follows the address.
    let address = address(&runner).split('"').next().unwrap().to_owned();
    scene.status_in(&runner, "idle");
    seen.add_json("idle status", &status(&runner));

    let step = scene.github.latch("step");
    scene.github.queue(Job::new(JOB).run(format!("exec {}", step.command())));
    step.wait_until_held();
    runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
    runner.exec([SUPERVISOR, "prestop", "--no-wait", "--within", "1h"]);
    seen.add("status.json", fields(&scene.status_in(&runner, "draining")));
    seen.add_json("status --json", &status(&runner));
    seen.add_json("/status", &request(&address, "GET /status").1);
    seen.add_json("control.sock", &next_line(&mut ask(&scene, STATUS)));

    scene.pod.evict();
    runner.wait_for_log("\"reason\":\"sigterm\"");
    runner.signal(Signal::SIGQUIT);
    removal.wait_until_held();
    seen.add_metrics("/metrics", &address);
    removal.open();
    exits(&runner, 0);
    seen.add("last status.json", fields(&scene.status()));
    String::from_utf8(runner.stderr()).unwrap().lines().for_each(|line| seen.add_json("log", line));

    let events = Vec::from_iter(contents(&scene, "home/events").lines().map(parse));
    for (event, name) in events.iter().zip(contents(&scene, "home/event-names").lines()) {
        assert_eq!(event["event"], name);
        seen.add("events", [name]);
        seen.add(name, fields(event));
        if event["memory"].is_object() {
            seen.add("memory", fields(&event["memory"]));
        }
    }
    seen.add("every event", events.iter().map(fields).reduce(|common, next| &common & &next).unwrap());
}

/// Plays an outage and a last call, which give the events and the reasons that an aborted job does not.
fn follow_an_outage_and_a_last_call(seen: &mut Seen) {
    let scene = Scene::on_defaults();
    scene.github.set(|knobs| knobs.poll_length = secs(1));
    let runner = scene.idle(scene.jit().env("RUNNER_LOG_FORMAT", "json").pre_stop(KUBELET_HOOK));
    let outage = scene.github.inject("GET", "/broker/message", Fault::status(503));
    scene.status_in(&runner, "disconnected");
    outage.clear();
    let step = scene.github.latch("step");
    scene.github.queue(Job::new(JOB).run(step.command()));
    step.wait_until_held();
    scene.pod.evict_within(secs(2));
    exits(&runner, 0);
    String::from_utf8(runner.stderr()).unwrap().lines().for_each(|line| seen.add_json("log", line));
}

fn scrape_the_fleet_tools(seen: &mut Seen) {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let relay = Spec::new("relay", [SUPERVISOR, "relay", "--listen", "127.0.0.1:0"]);
    let relay = scene.pod.start(watching(relay, "aws", &cloud));
    seen.add_metrics("relay /metrics", &relay.word_after(" at "));
    let service = scene.pod.start(rerun(&scene, "--workflow ci.yml --every 1h").env(ADDR, "127.0.0.1:0"));
    seen.add_metrics("rerun /metrics", &address(&service));
}

/// Returns None on a machine where the rig cannot mount a service account.
fn watch_a_saved_job(seen: &mut Seen) -> Option<()> {
    let cluster = Cluster::new()?;
    let watch = cluster.watch();
    cluster.save("saved");
    seen.add("watch line", fields(&watch.lines(1)[0]));
    seen.add_metrics("watch /metrics", &watch.address);
    Some(())
}
