//! `relay --pods`, between a mock API server and plain HTTP requests that stand for the node's pods.

use std::net::TcpStream;
use std::time::Instant;

use rig::cloud::Cloud;
use rig::kube::{KubeApi, realistic_pod};
use rig::{Signal, Spec};
use serde_json::{Value, json};

use super::relay::{NODE, Relay, all_of, relay_of};
use crate::report::probes::request;
use crate::scene::*;
use crate::stop::notices::watching;

const EVICTION: &str = "EvictionByEvictionAPI";
const LOOPBACK: &str = "127.0.0.1:0";

struct Node {
    scene: Scene,
    api: KubeApi,
}

impl Node {
    /// Returns None, and records a skip, if no service account can be mounted.
    fn new() -> Option<Self> {
        (!skip_without_namespaces()).then(|| Self { scene: Scene::new(), api: KubeApi::cluster() })
    }

    fn add(&self, name: &str) -> String {
        self.api.apply(realistic_pod("ci", name, NODE))
    }

    fn relay(&self) -> Relay {
        Relay::with_pods(&self.scene, &self.api, LOOPBACK, |spec| spec)
    }

    /// Starts a relay, and does not wait for its watch.
    fn start(&self, change: impl FnOnce(Spec) -> Spec) -> Relay {
        Relay::run(&self.scene, self.api.reachable_from(&self.scene.pod, change(relay_of(NODE, LOOPBACK))))
    }

    /// Returns once the relay has seen every change so far.
    fn settle(&self, relay: &Relay) {
        let marker = self.add("marker");
        self.api.remove(&marker);
        relay.tells(&marker, "grace_seconds", 0);
    }
}

impl Relay {
    fn ask(&self, uid: &str) -> Value {
        body(self.hold_request_of(uid, &json!("")))
    }

    /// Asks as a pod does until this field of its deletion has this value. Returns the deletion.
    #[track_caller]
    fn tells(&self, uid: &str, field: &str, value: impl Into<Value>) -> Value {
        let (value, mut answer) = (value.into(), json!({"tag": ""}));
        self.container.wait_for_processes(&format!("{field} {value}"), |_| {
            answer = body(self.hold_request_of(uid, &answer["tag"]));
            answer["deletion"][field] == value
        });
        answer["deletion"].take()
    }
}

fn body(request: TcpStream) -> Value {
    serde_json::from_str(all_of(request).split_once("\r\n\r\n").expect("an answer").1).unwrap()
}

/// Checks the time left of a deletion that had `seconds` at `since`. The relay may be up to `early` seconds early, and
/// is late by no more than the time that the test has taken.
#[track_caller]
fn assert_left(deletion: &Value, seconds: u64, since: Instant, early: u64) {
    let left = std::time::Duration::from_millis(deletion["within_ms"].as_u64().unwrap());
    assert!(left <= secs(seconds) && left + since.elapsed() + secs(early) >= secs(seconds), "{deletion}");
}

/// Deletes a pod as if that had happened `ago` seconds before.
fn delete_earlier(api: &KubeApi, uid: &str, period: u64, ago: u64) {
    let end = humantime::format_rfc3339_seconds(api.now() + secs(period) - secs(ago)).to_string();
    api.update(uid, |pod| {
        pod["metadata"]["deletionTimestamp"] = json!(end);
        pod["metadata"]["deletionGracePeriodSeconds"] = json!(period);
    });
}

#[test]
fn a_pod_is_told_its_deletion_then_a_shorter_one_then_a_forced_one() {
    let Some(node) = Node::new() else { return };
    let (api, uid, relay) = (&node.api, node.add("runner"), node.relay());
    let held = relay.hold_request_of(&uid, &relay.ask(&uid)["tag"]);
    relay.wait_for_metric("relay_pods 1");

    // The mock's clock is ten minutes ahead of the relay's.
    let evicted = Instant::now();
    api.disrupt(&uid, EVICTION);
    api.delete_pod(&uid, Some(1200));
    let mut deletion = body(held)["deletion"].take();
    assert_left(&deletion, 1200, evicted, 2);
    deletion["within_ms"].take();
    let expected = json!({"grace_seconds": 1200, "pod_grace_seconds": 3600, "within_ms": null, "disruption": EVICTION});
    assert_eq!(deletion, expected);

    api.delete_pod(&uid, Some(300));
    assert_left(&relay.tells(&uid, "grace_seconds", 300), 300, evicted, 2);
    api.delete_pod(&uid, Some(0));
    let forced = relay.tells(&uid, "grace_seconds", 0);
    assert_eq!((&forced["within_ms"], &forced["disruption"]), (&json!(0), &json!(EVICTION)));

    // The object has gone, and another has its name. The old containers still get their own answer.
    let successor = node.add("runner");
    node.settle(&relay);
    assert_eq!((&relay.ask(&uid)["deletion"], &relay.ask(&successor)["deletion"]), (&forced, &Value::Null));
}

#[test]
fn a_relay_that_starts_in_mid_drain_gives_what_is_left_and_counts_a_second_deletion_from_the_first() {
    let Some(node) = Node::new() else { return };
    let (api, uid, since) = (&node.api, node.add("runner"), Instant::now());
    delete_earlier(api, &uid, 3600, 100);
    let relay = node.relay();
    assert_left(&relay.ask(&uid)["deletion"], 3500, since, 2);
    api.delete_pod(&uid, Some(400));
    assert_left(&relay.tells(&uid, "grace_seconds", 400), 300, since, 2);
    // This period ended 40 s ago, so the server makes it 1.
    api.delete_pod(&uid, Some(60));
    assert_eq!(relay.tells(&uid, "grace_seconds", 1)["within_ms"], 0);
}

#[test]
fn the_cause_is_a_true_disruption_target_on_either_side_of_the_deletion() {
    let Some(node) = Node::new() else { return };
    let (api, [late, withdrawn], relay) = (&node.api, ["late", "withdrawn"].map(|name| node.add(name)), node.relay());
    api.delete_pod(&late, None);
    assert_eq!(relay.tells(&late, "grace_seconds", 3600)["disruption"], Value::Null);
    api.disrupt(&late, "PreemptionByScheduler");
    relay.tells(&late, "disruption", "PreemptionByScheduler");
    api.disrupt(&late, "TerminationByKubelet");

    api.disrupt(&withdrawn, EVICTION);
    node.settle(&relay);
    assert_eq!(relay.ask(&late)["deletion"]["disruption"], "PreemptionByScheduler");
    assert_eq!(relay.ask(&withdrawn)["deletion"], Value::Null);
    api.update(&withdrawn, |pod| pod["status"]["conditions"][0]["status"] = json!("False"));
    api.delete_pod(&withdrawn, Some(30));
    assert_eq!(relay.tells(&withdrawn, "grace_seconds", 30)["disruption"], Value::Null);
}

#[test]
fn a_pod_that_asks_before_the_relay_has_seen_it_is_told_when_the_time_comes() {
    let Some(node) = Node::new() else { return };
    let (relay, mut pod) = (node.relay(), realistic_pod("ci", "runner", NODE));
    relay.container.wait_for_log("no pod runs on a node named");
    let held = relay.hold_request_of("early", &relay.ask("early")["tag"]);
    relay.wait_for_metric("relay_pods 1");
    pod["metadata"]["uid"] = json!("early");
    node.api.delete_pod(&node.api.apply(pod), Some(30));
    assert_eq!(body(held)["deletion"]["grace_seconds"], 30);
}

#[test]
fn events_are_watched_only_for_a_pod_that_is_stopping_for_no_known_reason() {
    const MESSAGE: &str = "The node was low on resource: memory. ";
    let Some(node) = Node::new() else { return };
    let (api, [deleted, evicted]) = (&node.api, ["deleted", "evicted"].map(|name| node.add(name)));
    [&deleted, &evicted].iter().for_each(|uid| api.record_eviction(uid, "kubelet", MESSAGE));
    api.refuse("events", Some(403));
    let relay = node.relay();
    // One header follows the other.
    let ask_in_a_stop = |uid: &str| relay.ask(&format!("{uid}\r\nRunner-Pod-Stopping: true"));
    api.delete_pod(&deleted, Some(30));
    relay.tells(&deleted, "grace_seconds", 30);
    for uid in [&deleted, "unknown", &evicted] {
        assert_eq!(ask_in_a_stop(uid)["eviction"], Value::Null);
    }
    relay.container.wait_for_log("give the pod's service account the permissions to list and watch events");
    api.refuse("events", None);
    relay.container.wait_for_processes("the eviction", |_| ask_in_a_stop(&evicted)["eviction"] == MESSAGE);
    assert_eq!(relay.ask(&deleted)["eviction"], Value::Null);
    assert_eq!(relay.container.log().matches("WARN").count(), 1, "{}", relay.container.log());
}

#[test]
fn a_pod_learns_nothing_of_another() {
    let Some(node) = Node::new() else { return };
    let (api, cloud, [deleted, other]) = (&node.api, Cloud::start(), ["deleted", "other"].map(|name| node.add(name)));
    let elsewhere = api.apply(realistic_pod("ci", "elsewhere", "another-node"));
    let relay = node.start(|spec| watching(spec, "aws", &cloud));
    relay.wait_until_ready();
    let nothing = relay.ask(&other);
    let held = relay.hold_request_of(&other, &nothing["tag"]);
    relay.wait_for_metric("relay_pods 1");
    let metrics = request(&relay.address, "GET /metrics").1;

    api.delete_pod(&elsewhere, Some(30));
    api.delete_pod(&deleted, Some(30));
    relay.tells(&deleted, "grace_seconds", 30);
    for uid in [&other, &elsewhere, "unknown", "deleted", "", "ü"] {
        assert_eq!(relay.ask(uid), nothing, "{uid}");
    }
    assert_eq!(relay.says(), nothing);
    assert_eq!(request(&relay.address, "GET /metrics").1, metrics);
    // The first answer that the other pod gets is the machine's notice.
    cloud.reclaim_in(secs(120));
    let answer = body(held);
    assert_eq!((&answer["notice"]["kind"], &answer["deletion"]), (&json!("machine_ends"), &Value::Null));
}

#[test]
fn a_request_from_another_pods_address_gets_no_deletion() {
    // Kubernetes fills in an IPv6 address without brackets. The second is an IPv4 client of an IPv6 socket.
    let mut sockets = vec![("127.0.0.1:0", "127.0.0.1"), ("::ffff:127.0.0.1:0", "127.0.0.1"), ("::1:0", "::1")];
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        rig::say_skipped("this machine has no IPv6");
        sockets.truncate(1);
    }
    for (listen, asker) in sockets {
        let Some(node) = Node::new() else { return };
        let (api, [deleted, other]) = (&node.api, ["deleted", "other"].map(|name| node.add(name)));
        let relay = Relay::with_pods(&node.scene, api, listen, |spec| spec);
        let give_address = |pod: &mut Value| pod["status"]["podIPs"] = json!([{"ip": "192.0.2.7"}, {"ip": asker}]);
        let wait_until_told = || _ = relay.tells(&deleted, "grace_seconds", 600);
        let wait_until_refused = || {
            relay.container.wait_for_processes("a refusal", |_| relay.ask(&deleted) == relay.ask("unknown"));
        };
        api.delete_pod(&deleted, Some(600));
        wait_until_told();
        api.update(&other, give_address);
        wait_until_refused();
        // A pod that has ended has given its address back, and one on the host's network has only the node's.
        for (part, field, value) in [("status", "phase", json!("Succeeded")), ("spec", "hostNetwork", json!(true))] {
            let before = api.get(&other).unwrap();
            api.update(&other, |pod| pod[part][field] = value);
            wait_until_told();
            api.apply(before);
            wait_until_refused();
        }
        // An address can pass to a new pod before the old pod's status says that it has ended.
        api.update(&deleted, give_address);
        wait_until_told();
    }
}

#[test]
fn what_happens_while_the_watch_is_broken_is_told_afterwards_with_the_time_that_is_left() {
    let Some(node) = Node::new() else { return };
    // These fill several pages of a list.
    let (api, uids) = (&node.api, Vec::from_iter((0..120).map(|number| node.add(&format!("runner-{number:03}")))));
    let (relay, since) = (node.relay(), Instant::now());
    api.drop_watches();
    api.delete_pod(&uids[0], Some(600));
    relay.tells(&uids[0], "grace_seconds", 600);

    api.refuse("pods", Some(503));
    relay.wait_for_metric("blind{source=\"pod_watch\"} 1");
    delete_earlier(api, &uids[1], 600, 100);
    api.refuse("pods", None);
    assert_left(&relay.tells(&uids[1], "grace_seconds", 600), 500, since, 2);
    relay.wait_for_metric("blind{source=\"pod_watch\"} 0");

    let before = relay.ask(&uids[0])["tag"].take();
    api.unseen(|| {
        api.delete_pod(&uids[2], Some(0));
        delete_earlier(api, &uids[119], 600, 200);
    });
    relay.tells(&uids[2], "grace_seconds", 0);
    assert_left(&relay.ask(&uids[119])["deletion"], 400, since, 2);
    assert_eq!(relay.ask(&uids[0])["tag"], before);
    assert!(uids[3..119].iter().all(|uid| relay.ask(uid)["deletion"].is_null()));
    assert_eq!(relay.container.log().matches("WARN").count(), 1, "{}", relay.container.log());
}

#[test]
fn a_watch_that_hangs_is_replaced() {
    let Some(node) = Node::new() else { return };
    let (uid, relay) = (node.add("runner"), node.relay());
    node.api.stall_watches();
    node.api.delete_pod(&uid, Some(600));
    assert!(relay.tells(&uid, "grace_seconds", 600)["within_ms"].as_u64().unwrap() < 590_000);
}

#[test]
fn an_object_that_cannot_be_read_stops_neither_the_list_nor_the_watch() {
    let Some(node) = Node::new() else { return };
    let (api, [odd, uid]) = (&node.api, ["odd", "runner"].map(|name| node.add(name)));
    api.update(&odd, |pod| pod["status"]["conditions"] = json!("none"));
    let relay = node.relay();
    api.update(&odd, |pod| pod["status"] = json!(7));
    api.delete_pod(&uid, Some(30));
    relay.tells(&uid, "grace_seconds", 30);
    relay.container.wait_for_log_times("ci/odd in pods cannot be read", 2);
}

#[test]
fn the_clouds_notice_flows_without_the_api_and_a_deletion_without_the_cloud() {
    let Some(node) = Node::new() else { return };
    let (api, cloud, uid) = (&node.api, Cloud::start(), node.add("runner"));
    api.refuse("pods", Some(403));
    let relay = node.start(|spec| watching(spec, "aws", &cloud));
    relay.container.wait_for_log("give the pod's service account the permissions to list and watch pods");
    cloud.reclaim_in(secs(120));
    relay.wait_for_metric("relay_notice 1");
    relay.wait_for_metric("blind{source=\"pod_watch\"} 1");
    relay.wait_for_metric("blind{source=\"stop_notice\"} 0");
    let said = relay.ask(&uid);
    assert_eq!(json!([said["notice"]["kind"], said["working"], said["problem"]]), json!(["machine_ends", true, null]));
    assert_eq!((request(&relay.address, "GET /readyz").0, request(&relay.address, "GET /healthz").0), (503, 200));

    // Once the watch has worked, its failure leaves the relay ready.
    api.refuse("pods", None);
    relay.wait_until_ready();
    api.refuse("pods", Some(503));
    relay.wait_for_metric("blind{source=\"pod_watch\"} 1");
    assert_eq!(request(&relay.address, "GET /readyz").0, 200);
    api.refuse("pods", None);

    cloud.set(|machine| machine.outage = Some(500));
    relay.wait_for_metric("blind{source=\"stop_notice\"} 1");
    api.delete_pod(&uid, Some(30));
    relay.tells(&uid, "grace_seconds", 30);
    assert_eq!(relay.container.log().matches("answered 403").count(), 1, "{}", relay.container.log());
}

#[test]
fn it_takes_a_new_token_and_no_proxy_and_logs_none_of_its_librarys_lines() {
    let Some(node) = Node::new() else { return };
    let (api, uid) = (&node.api, node.add("runner"));
    let relay = node.start(|spec| spec.env("HTTPS_PROXY", "http://127.0.0.1:1").env("RUNNER_LOG_LEVEL", "debug"));
    relay.wait_until_ready();
    api.rotate_token(&node.scene.pod);
    api.unseen(|| api.delete_pod(&uid, Some(30)));
    relay.tells(&uid, "grace_seconds", 30);
    assert_eq!(relay.container.log().lines().count(), 2, "{}", relay.container.log());
}

#[test]
fn after_sigterm_it_still_tells_a_listening_pod_of_its_deletion() {
    let Some(node) = Node::new() else { return };
    let (uid, relay) = (node.add("runner"), node.relay());
    let held = relay.hold_request_of(&uid, &relay.ask(&uid)["tag"]);
    relay.wait_for_metric("relay_pods 1");
    relay.container.signal(Signal::SIGTERM);
    relay.container.wait_for_log("stopping once no pod listens");
    node.api.delete_pod(&uid, Some(30));
    assert_eq!(body(held)["deletion"]["grace_seconds"], 30);
    exits(&relay.container, 0);
}

#[test]
fn it_says_what_is_missing_for_a_watch() {
    let scene = Scene::new();
    let relay_of = |node| relay_of(node, LOOPBACK);
    for (spec, cause) in [
        (relay_of("$(NODE_NAME)"), "expected a node's name"),
        (relay_of(""), "expected a node's name"),
        (relay_of(NODE).outside_kubernetes(), "KUBERNETES_SERVICE_HOST is not set"),
    ] {
        let relay = scene.pod.start(spec);
        exits(&relay, 2);
        assert_says(&relay.log(), &[cause]);
    }
    if !skip_without_namespaces() {
        scene.pod.start(relay_of(NODE)).wait_for_log("the pod needs automountServiceAccountToken. ");
        let cut_off = KubeApi::cluster().reachable_from(&scene.pod, relay_of(NODE)).env("KUBERNETES_SERVICE_PORT", "1");
        scene.pod.start(cut_off).wait_for_log("check the API server, and the network");
    }
}
