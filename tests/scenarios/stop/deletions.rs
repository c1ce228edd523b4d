//! A pod that its node's relay tells of its deletion. The relay is the real one, and the Kubernetes API a mock.

use std::time::SystemTime;

use rig::kube::{KubeApi, realistic_pod};
use rig::{Container, Job, Latch, Outcome, Spec};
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

#[test]
fn the_kubelets_own_stop_still_ends_at_the_last_call() {
    if skip_without_namespaces() {
        return;
    }
    let node = Node::start(Scene::wrapped_run_sh);
    node.scene.pod.evict_within(secs(2));
    node.runner.wait();
    assert_says(&node.scene.stop_annotation(), &["Kubernetes stopped its pod"]);
    assert_eq!(node.scene.status()["cause"], "stopped");
}
