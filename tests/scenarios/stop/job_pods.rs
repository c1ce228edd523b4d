//! In kubernetes mode, `stop-job-pods` ends a job's own pods when its runner has ended.

use rig::kube::{Access, KubeApi};
use rig::{Container, Outcome, Signal};
use serde_json::{Value, json};

use crate::scene::*;

fn job_pod(name: &str, runner: &str) -> Value {
    let spec = json!({"containers": [{"name": "job"}, {"name": "redis"}]});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": name, "labels": {"runner-pod": runner}}, "spec": spec})
}

fn stopping(mut pod: Value) -> Value {
    pod["metadata"]["deletionTimestamp"] = json!("2030-01-01T00:00:00Z");
    pod
}

fn api_with(access: Access, objects: impl IntoIterator<Item = Value>) -> KubeApi {
    let api = KubeApi::start(access, secs(3600));
    objects.into_iter().for_each(|object| _ = api.apply(object));
    api
}

fn start_stopper(scene: &Scene, api: &KubeApi, options: &[&str]) -> Container {
    let spec = scene.container("stop-job-pods", [&[SUPERVISOR, "stop-job-pods"], options].concat());
    let spec = spec.env("ACTIONS_RUNNER_POD_NAME", "ours").pre_stop([SUPERVISOR, "sidecar-prestop"]);
    scene.pod.start(api.reachable_from(&scene.pod, spec))
}

/// Runs a job until its runner is killed, and returns the log of `stop-job-pods`, which must exit 0.
fn kill_a_runner(scene: &Scene, api: &KubeApi) -> String {
    let stopper = start_stopper(scene, api, &[]);
    scene.busy(scene.jit()).0.signal(Signal::SIGKILL);
    exits(&stopper, 0);
    stopper.log()
}

#[test]
fn the_jobs_pod_stays_through_a_drain_and_goes_at_the_last_call() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let api = api_with(Access::JobPods, [job_pod("ours-workflow", "ours"), job_pod("other-workflow", "other")]);
    let stopper = start_stopper(&scene, &api, &[]);
    let (runner, _step) = scene.busy(scene.wrapped_run_sh().pre_stop(KUBELET_HOOK));
    let evicted = scene.pod.evict_within(secs(5));
    assert!(!runner.exits_by(evicted + secs(3)));
    assert_eq!(api.calls(), [""; 0]);
    exits(&stopper, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed);
    assert_eq!(api.changes(0), ["delete ours-workflow in 0"]);
}

#[test]
fn a_pod_that_is_stopping_already_has_its_step_killed_first() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let api = api_with(Access::JobPods, [stopping(job_pod("evicted", "ours"))]);
    assert!(!kill_a_runner(&scene, &api).contains("WARN"));
    let mut changes = api.changes(0);
    assert_eq!(changes.pop().unwrap(), "delete evicted in 0");
    changes.sort();
    assert!(changes[1].starts_with("exec evicted redis: "));

    assert_eq!(scene.pod.isolation(), rig::Isolation::Pid1, "the script must reach nothing but its container");
    let job = scene.pod.start(scene.container("job", ["tail", "-f", "/dev/null"]));
    let step = job.start_exec(["sh", "-c", "trap '' TERM; sleep infinity"]);
    job.process("sleep");
    job.exec(["sh", "-c", changes[0].strip_prefix("exec evicted job: ").unwrap()]);
    assert_eq!(step.wait().code, 137);
}

#[test]
fn nothing_is_run_in_a_pod_that_shares_the_nodes_processes() {
    if skip_without_namespaces() {
        return;
    }
    let mut pod = stopping(job_pod("evicted", "ours"));
    pod["spec"]["hostPID"] = json!(true);
    let api = api_with(Access::JobPods, [pod]);
    assert_says(&kill_a_runner(&Scene::new(), &api), &["has hostPID"]);
    assert_eq!(api.changes(0), ["delete evicted in 0"]);
}

#[test]
fn a_container_step_that_runs_as_a_job_goes_too() {
    if skip_without_namespaces() {
        return;
    }
    let job = |name, status| {
        let metadata = &job_pod(name, "ours")["metadata"];
        json!({"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata, "status": status})
    };
    let pod =
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "step-x", "labels": {"job-name": "step"}}});
    let api = api_with(Access::JobPods, [job("done", json!({"succeeded": 1})), job("step", json!({"active": 1})), pod]);
    kill_a_runner(&Scene::new(), &api);
    assert_eq!(api.changes(0), ["delete step-x in 0", "delete step in 0"]);
}

#[test]
fn with_stay_it_acts_after_each_runner_and_outlasts_a_short_outage() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let api = api_with(Access::Unavailable, []);
    let stopper = start_stopper(&scene, &api, &["--stay"]);
    for (round, name) in ["first", "second"].into_iter().enumerate() {
        let runner = scene.pod.start(scene.runner([SUPERVISOR, "--", "sleep", "2"]));
        runner.process("sleep");
        api.apply(job_pod(name, "ours"));
        stopper.wait_for_processes("a call", |_| !api.calls().is_empty());
        api.set_access(Access::JobPods);
        assert_eq!(api.changes(round + 1)[round], format!("delete {name} in 0"));
        runner.wait();
    }
    assert!(stopper.is_running());
    scene.pod.evict();
    exits(&stopper, 0);
}

#[test]
fn an_api_that_refuses_or_is_away_is_named_and_the_exit_is_0() {
    if skip_without_namespaces() {
        return;
    }
    for (access, cause) in [(Access::Forbidden, "service account needs"), (Access::NoAnswer, "did not answer")] {
        let api = api_with(access, [job_pod("ours-workflow", "ours")]);
        assert_says(&kill_a_runner(&Scene::new(), &api), &["a step may still be running", cause]);
    }
}
