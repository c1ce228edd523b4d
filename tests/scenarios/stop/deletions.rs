//! A pod that its node's relay tells of its deletion, or of its eviction by the kubelet. The relay is the real one, and
//! the Kubernetes API a mock.

use std::time::SystemTime;

use rig::kube::{KubeApi, realistic_pod};
use rig::{Container, Job, Latch, Outcome, Signal, Spec};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::fleet::relay::{NODE, Relay};
use crate::scene::*;
use crate::stop::notices::NOTICE;

const EVICTION: &str = "EvictionByEvictionAPI";
const LAST_WORDS: &str = "the step's last words";

/// A busy pod with an hour's grace period, set up as `inject` does it.
struct Node {
    scene: Scene,
    api: KubeApi,
    uid: String,
    runner: Container,
    step: Latch,
    /// The relay has a pod of its own, so that evicting the runner does not stop it.
    _relay: (Relay, Scene),
}

impl Node {
    fn start(mode: impl FnOnce(&Scene) -> Spec) -> Self {
        let (scene, relays_pod, api) = (Scene::new(), Scene::new(), KubeApi::cluster());
        let uid = api.apply(realistic_pod("ci", "runner", NODE));
        let relay = Relay::with_pods(&relays_pod, &api, "127.0.0.1:0", |spec| spec);
        put(&scene, "termination-log", "");
        let spec = mode(&scene).pre_stop(KUBELET_HOOK).env(NOTICE, relay.url()).env("RUNNER_POD_UID", &uid);
        let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(format!("echo \"{LAST_WORDS}\"; {wait}")));
        relay.wait_for_metric("relay_pods 1");
        Self { scene, api, uid, runner, step, _relay: (relay, relays_pod) }
    }

    fn delete(&self, disruption: Option<&str>, seconds: u64) {
        disruption.inspect(|reason| self.api.disrupt(&self.uid, reason));
        self.api.delete_pod(&self.uid, Some(seconds));
        self.runner.wait_for_log("the pod is being deleted");
    }

    /// Asserts that the job was aborted in the ordinary way, which keeps the running step's log.
    #[track_caller]
    fn assert_lost(&self, cause: &str, says: &str) {
        exits(&self.runner, 0);
        assert_eq!(self.scene.github.verdict().outcome(JOB), Outcome::Failed);
        assert!(self.scene.github.verdict().job(JOB).printed(LAST_WORDS));
        assert_says(&self.scene.stop_annotation(), &[says]);
        let job = self.scene.closed_job();
        assert_eq!([&job["outcome"], &job["cause"], &self.scene.status()["cause"]], ["lost", cause, cause]);
    }
}

#[test]
fn a_short_deletion_gets_the_ordinary_abort_and_names_its_cause() {
    if skip_without_namespaces() {
        return;
    }
    for (mode, disruption, cause, says) in [
        (Scene::wrapped_run_sh as Mode, Some(EVICTION), "drained", "its pod was evicted"),
        (Scene::jit, Some("PreemptionByScheduler"), "preempted", "its pod was preempted"),
        (by_pat, None, "deleted", "its pod was deleted"),
    ] {
        let node = Node::start(mode);
        node.delete(disruption, 6);
        assert!(!node.runner.log().contains("stop requested"));
        // The kubelet's period is longer, so that a busy machine does not cut the abort short.
        node.scene.pod.evict();
        node.assert_lost(cause, says);
    }
}

#[test]
fn a_step_is_told_the_true_deadline_and_a_job_that_meets_it_is_saved() {
    if skip_without_namespaces() {
        return;
    }
    let node = Node::start(Scene::wrapped_run_sh);
    let before = SystemTime::now();
    node.delete(Some(EVICTION), 600);
    node.scene.pod.evict_within(secs(600));
    let path = node.scene.home.join("_work/_temp/runner-stop.json");
    node.runner.wait_for_processes("runner-stop.json", |_| path.exists());
    let told: Value = serde_json::from_slice(&std::fs::read(path).unwrap()).unwrap();
    let deadline = humantime::parse_rfc3339(told["deadline"].as_str().unwrap()).unwrap();
    assert!(
        (before + secs(584)..SystemTime::now() + secs(586)).contains(&deadline) && told["cause"] == "drained",
        "{told}"
    );
    node.step.open();
    node.scene.ends_with(&node.runner, Outcome::Succeeded);
    let mut job = node.scene.closed_job();
    assert!(job["drain_seconds"].take().as_f64().unwrap() <= before.elapsed().unwrap().as_secs_f64());
    let run = json!({"outcome": "saved", "cause": "drained", "drain_seconds": null, "repository": "org/repo", "run_id": 1, "run_attempt": 1});
    assert_eq!(job, run);
}

/// The kubelet keeps to the first deletion, so it sends no signal at all here.
#[test]
fn a_second_deletion_ends_the_job_in_its_own_time() {
    if skip_without_namespaces() {
        return;
    }
    for seconds in [1, 0] {
        let node = Node::start(Scene::wrapped_run_sh);
        node.delete(Some(EVICTION), 3600);
        node.scene.drain(&node.runner);
        node.api.delete_pod(&node.uid, Some(seconds));
        node.assert_lost("drained", "its pod was evicted");
    }
}

const OVER_THE_LIMIT: &str = "Pod ephemeral local storage usage exceeds the total limit of containers 100Mi. ";

impl Node {
    /// Returns the job's only annotation from the supervisor, once the job has been lost for this cause.
    #[track_caller]
    fn annotation_for(&self, cause: &str) -> String {
        self.runner.wait();
        let job = self.scene.closed_job();
        assert_eq!([&job["outcome"], &job["cause"], &self.scene.status()["cause"]], ["lost", cause, cause]);
        assert!(!self.runner.log().contains("For longer jobs"), "{}", self.runner.log());
        self.scene.stop_annotation()
    }
}

#[test]
fn a_job_that_passes_a_storage_limit_is_told_the_limit_and_not_to_try_again() {
    if skip_without_namespaces() {
        return;
    }
    for (mode, message, limit) in [
        (Scene::wrapped_run_sh as Mode, OVER_THE_LIMIT, "its storage limit, which is 100 MiB"),
        (
            Scene::jit,
            "Usage of EmptyDir volume \"their-name\" exceeds the limit \"1536Mi\". ",
            "volumes, which is 1.5 GiB",
        ),
    ] {
        let node = Node::start(mode);
        node.api.record_eviction(&node.uid, "kubelet", message);
        // The kubelet's period is longer, so that the relay's answer comes first on a busy machine too.
        node.scene.pod.evict();
        let annotation = node.annotation_for("out_of_disk");
        assert!(annotation.starts_with("Out of disk: ") && annotation.contains(limit), "{annotation}");
        assert!(!annotation.contains("again") && !annotation.contains("their-name"), "{annotation}");
        assert_says(&node.runner.log(), &["the kubelet is evicting the pod", limit]);
    }
}

/// The kubelet sends its Events in the background, so one can come after the hook.
#[test]
fn node_pressure_is_told_to_a_step_and_leaves_the_job_its_time_until_the_last_call() {
    if skip_without_namespaces() {
        return;
    }
    let node = Node::start(Scene::wrapped_run_sh);
    node.scene.drain(&node.runner);
    node.api.await_watches("events", 1);
    node.api.record_eviction(&node.uid, "kubelet", "The node was low on resource: ephemeral-storage. ");
    let path = node.scene.home.join("_work/_temp/runner-stop.json");
    let is_told = || std::fs::read_to_string(&path).is_ok_and(|told| told.contains("node_pressure"));
    node.runner.wait_for_processes("the cause in runner-stop.json", |_| is_told());
    assert_eq!(node.scene.status()["phase"], "draining");
    node.runner.signal(Signal::SIGTERM);
    assert_says(&node.annotation_for("node_pressure"), &["runner-supervisor: ", "short of disk space", "run again"]);
}

#[test]
fn an_abrupt_stop_that_no_event_of_this_pods_kubelet_explains_names_no_cause_and_promises_nothing() {
    if skip_without_namespaces() {
        return;
    }
    let node = Node::start(Scene::wrapped_run_sh);
    node.api.record_eviction(&node.uid, "karpenter", OVER_THE_LIMIT);
    node.api.record_eviction(&node.api.apply(realistic_pod("ci", "other", NODE)), "kubelet", OVER_THE_LIMIT);
    node.scene.pod.evict_within(secs(1));
    let annotation = node.annotation_for("stopped");
    assert!(annotation.contains("was not told why") && annotation.ends_with("again may not help."), "{annotation}");
}
