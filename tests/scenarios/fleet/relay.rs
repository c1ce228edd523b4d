//! `relay`, between a mock cloud and pods that cannot reach it.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};

use rig::cloud::Cloud;
use rig::kube::KubeApi;
use rig::{Container, Outcome, Signal, Spec};
use serde_json::{Value, json};

use crate::hostile::lost_sources::assert_blind_only_to;
use crate::report::probes::{ADDR, request};
use crate::scene::*;
use crate::stop::notices::{AWS_POLL, NOTICE, announced, bystander, check_online, watching, without_a_runner};

/// The node whose pods a relay watches.
pub const NODE: &str = "node-1";

pub struct Relay {
    pub container: Container,
    pub address: String,
}

impl Relay {
    pub fn run(scene: &Scene, spec: Spec) -> Self {
        let container = scene.pod.start(spec);
        Self { address: container.word_after(" at "), container }
    }

    /// Starts a relay that watches the pods of [`NODE`], and waits until it is ready. It has no cloud unless `change`
    /// gives it one. Needs namespaces.
    pub fn with_pods(scene: &Scene, api: &KubeApi, address: &str, change: impl FnOnce(Spec) -> Spec) -> Self {
        let relay = Self::run(scene, api.reachable_from(&scene.pod, change(relay_of(NODE, address))));
        relay.wait_until_ready();
        relay
    }

    fn start(scene: &Scene, source: &str, cloud: &Cloud, address: &str) -> Self {
        Self::run(scene, watching(relay_on(address), source, cloud))
    }

    fn of(scene: &Scene, cloud: &Cloud) -> Self {
        Self::start(scene, "aws", cloud, "127.0.0.1:0")
    }

    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }

    pub fn says(&self) -> Value {
        serde_json::from_str(&request(&self.address, "GET /notice").1).unwrap()
    }

    #[track_caller]
    pub fn wait_until_ready(&self) {
        self.container.wait_for_processes("a ready relay", |_| request(&self.address, "GET /readyz").0 == 200);
    }

    #[track_caller]
    pub fn wait_for_metric(&self, line: &str) {
        let line = format!("runner_supervisor_{line}");
        let shows = || request(&self.address, "GET /metrics").1.lines().any(|shown| shown == line);
        self.container.wait_for_processes(&line, |_| shows());
    }

    /// Opens a long poll for a notice, as a pod does.
    pub fn hold_request_of(&self, uid: &str, tag: &Value) -> TcpStream {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let request = format!("GET /notice?known={} HTTP/1.1\r\nRunner-Pod-Uid: {uid}\r\n\r\n", tag.as_str().unwrap());
        stream.write_all(request.as_bytes()).unwrap();
        stream
    }
}

fn relay_on(address: &str) -> Spec {
    Spec::new("relay", [SUPERVISOR, "relay", "--listen", address])
}

pub fn relay_of(node: &str, address: &str) -> Spec {
    Spec::new("relay", [SUPERVISOR, "relay", "--listen", address, "--pods", node])
}

pub fn all_of(mut stream: TcpStream) -> String {
    let mut answer = String::new();
    let _ = stream.read_to_string(&mut answer);
    answer
}

#[test]
fn a_notice_reaches_a_pod_in_either_mode_from_each_cloud() {
    for (source, mode) in [("aws", BOTH_MODES[0]), ("gcp:10m", BOTH_MODES[1]), ("azure", BOTH_MODES[0])] {
        let (scene, cloud) = (Scene::new(), Cloud::start());
        let relay = Relay::start(&scene, source, &cloud, "127.0.0.1:0");
        let (runner, step) = scene.busy(mode(&scene).env(NOTICE, relay.url()));
        relay.wait_for_metric("relay_pods 1");
        cloud.reclaim_in(secs(600));
        runner.wait_for_log("draining");
        assert!((secs(570)..=secs(600)).contains(&announced(&runner)), "{source}");
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        assert!(!runner.log().contains("cannot read stop notices"), "{}", runner.log());
    }
}

#[test]
fn it_passes_on_the_notice_and_nothing_else_of_the_metadata_service() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    cloud.set(|machine| machine.outage = Some(500));
    let relay = Relay::of(&scene, &cloud);
    relay.container.wait_for_log("cannot read stop notices");
    let role = "/latest/meta-data/iam/security-credentials/node";
    for (line, status) in [
        (format!("GET {role}"), 404),
        (format!("GET /notice/..{role}"), 404),
        ("PUT /latest/api/token".into(), 405),
        ("POST /notice".into(), 405),
        ("GET /notice".into(), 200),
        ("GET /healthz".into(), 200),
        ("GET /readyz".into(), 503),
    ] {
        let answer = request(&relay.address, &line);
        assert!(answer.0 == status && !answer.1.contains(Cloud::SECRET), "{line}: {answer:?}");
    }
    assert!(cloud.machine().calls.iter().all(|(_, path, _)| !path.contains("iam")));

    cloud.set(|machine| machine.outage = None);
    cloud.reclaim_in(secs(120));
    relay.container.wait_for_log("passing on a notice");
    let mut said = relay.says();
    assert!((60_000..=120_000).contains(&said["notice"]["within_ms"].take().as_u64().unwrap()));
    assert!(said["tag"].take().is_string());
    let notice = json!({"kind": "machine_ends", "within_ms": null});
    assert_eq!(
        said,
        json!({"version": 1, "tag": null, "notice": notice, "working": true, "problem": null, "deletion": null, "eviction": null})
    );
}

#[test]
fn a_relay_that_is_missing_or_restarts_or_is_blind_changes_only_the_health_of_a_pod() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    // The relay gets a loopback address of its own, so that no other test takes the port meanwhile.
    let address = TcpListener::bind("127.13.0.1:0").unwrap().local_addr().unwrap().to_string();
    let url = format!("http://{address}");
    let (runner, step) = scene.busy(scene.jit().env(NOTICE, &url).env(ADDR, "127.0.0.1:0"));
    let missing = ["cannot read stop notices", "is `runner-supervisor relay` running on this node?"];
    assert_blind_only_to(&scene, &runner, "stop_notice", &missing);
    exits(&check_online(&scene, &url, &cloud), 2);

    let first = Relay::start(&scene, "aws", &cloud, &address);
    runner.wait_for_log("the blind spot stop_notice is over");
    exits(&check_online(&scene, &url, &cloud), 0);
    cloud.set(|machine| machine.outage = Some(503));
    runner.wait_for_log("the relay says: ");
    first.wait_for_metric("blind{source=\"stop_notice\"} 1");
    first.container.signal(Signal::SIGKILL);
    first.container.wait();
    assert_eq!(scene.status()["phase"], "busy");

    cloud.set(|machine| machine.outage = None);
    cloud.reclaim_in(secs(600));
    let _second = Relay::start(&scene, "aws", &cloud, &address);
    runner.wait_for_log("draining");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn after_sigterm_it_serves_its_pods_until_they_have_gone() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let relay = Relay::of(&scene, &cloud);
    let (runner, step) = scene.busy(scene.jit().env(NOTICE, relay.url()));
    relay.wait_for_metric("relay_pods 1");
    relay.container.signal(Signal::SIGTERM);
    cloud.wait_for_calls(AWS_POLL, 5);
    cloud.reclaim_in(secs(600));
    runner.wait_for_log("draining");
    step.open();
    let runner_exit = scene.ends_with(&runner, Outcome::Succeeded);
    assert!(exits(&relay.container, 0).exited_at > runner_exit.exited_at);
}

#[test]
fn a_second_signal_ends_it_under_its_pods() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let relay = Relay::of(&scene, &cloud);
    let pod = scene.pod.start(bystander(&scene, "pod").env(NOTICE, relay.url()));
    relay.wait_for_metric("relay_pods 1");
    relay.container.signal(Signal::SIGTERM);
    relay.container.wait_for_log("stopping once no pod listens");
    relay.container.signal(Signal::SIGTERM);
    exits(&relay.container, 0);
    assert!(pod.is_running() && !pod.log().contains("SIGTERM"));
}

#[test]
fn a_notice_stands_through_an_outage_and_one_that_is_withdrawn_turns_no_later_pod_away() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let relay = Relay::start(&scene, "azure", &cloud, "127.0.0.1:0");
    cloud.reclaim_in(secs(600));
    relay.wait_for_metric("relay_notice 1");
    cloud.set(|machine| machine.outage = Some(500));
    relay.container.wait_for_log("cannot read stop notices");
    // The notice can arrive before a command has installed a handler, so this command has none.
    exits(&scene.pod.start(without_a_runner(&scene, "late", &["sleep", "600"]).env(NOTICE, relay.url())), 143);

    cloud.set(|machine| (machine.outage, machine.end) = (None, None));
    relay.container.wait_for_log("withdrawn");
    let (runner, step) = scene.busy(scene.jit().env(NOTICE, relay.url()));
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(!runner.log().contains("stop requested"));
}

#[test]
fn a_flood_of_connections_is_bounded_and_250_pods_still_hear() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let relay = Relay::of(&scene, &cloud);
    relay.container.wait_for_log("answers");
    let tag = &relay.says()["tag"];
    let pods = Vec::from_iter((0..250).map(|_| relay.hold_request_of("", tag)));
    relay.wait_for_metric("relay_pods 250");
    let flood = Vec::from_iter((0..400).map(|_| TcpStream::connect(&relay.address).unwrap()));
    assert_eq!(request(&relay.address, "GET /readyz").0, 200);
    let descriptors = std::fs::read_dir(format!("/proc/{}/fd", relay.container.pid())).unwrap().count();
    assert!(descriptors < 512 + 32, "{descriptors}");
    cloud.reclaim_in(secs(120));
    let answers = pods.into_iter().map(all_of);
    assert_eq!(answers.filter(|answer| answer.contains("machine_ends")).count(), 250);
    drop(flood);
}

#[test]
fn it_needs_a_source_and_a_free_port() {
    let (scene, cloud) = (Scene::new(), Cloud::start());
    let taken = cloud.url.trim_start_matches("http://");
    for (spec, code, cause) in [
        (relay_on("127.0.0.1:0"), 2, "relay needs RUNNER_STOP_NOTICE"),
        (watching(relay_on("127.0.0.1:0"), &cloud.url, &cloud), 2, "relay needs RUNNER_STOP_NOTICE"),
        (watching(relay_on("$(NODE_IP):9479"), "aws", &cloud), 2, "expected :PORT or ADDRESS:PORT"),
        (watching(relay_on(taken), "aws", &cloud), 1, "a free port"),
    ] {
        let relay = scene.pod.start(spec);
        exits(&relay, code);
        assert_says(&relay.log(), &[cause]);
    }
}
