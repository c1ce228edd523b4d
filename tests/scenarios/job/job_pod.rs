//! In kubernetes mode, a job whose own pod the cluster took away or never started is told so.

use rig::kube::{Access, KubeApi};
use rig::{Container, Job, Latch, Outcome};
use serde_json::{Value, json};

use super::losses::{is_not_blamed, lost, scene};
use crate::scene::*;

/// A job whose first step stands for the hooks' `prepare_job`. The test makes and deletes the pod as that would.
struct ContainerJob {
    scene: Scene,
    api: KubeApi,
    runner: Container,
    preparing: Latch,
    step: Latch,
}

impl ContainerJob {
    /// `prepare` is what the hooks do once their latch opens. The job's own step then fails once its latch opens.
    fn start(mode: Mode, prepare: &str) -> Option<Self> {
        if skip_without_namespaces() {
            return None;
        }
        let (scene, api) = (scene(), KubeApi::start(Access::JobPods, secs(3600)));
        let (preparing, step) = (scene.github.latch("prepare"), scene.github.latch("step"));
        // A step counts as the hooks' if their path is among its arguments. Every `run:` step is `bash -e`.
        let spec = mode(&scene).env("ACTIONS_RUNNER_POD_NAME", "ours").env("ACTIONS_RUNNER_CONTAINER_HOOKS", "-e");
        let runner = scene.pod.start(api.reachable_from(&scene.pod, spec));
        let steps = [format!("{}; {prepare}", preparing.command()), format!("{}; exit 1", step.command())];
        scene.github.queue(steps.into_iter().fold(Job::new(JOB), Job::run));
        runner.wait_for_log("the container hooks have begun");
        preparing.wait_until_held();
        Some(Self { scene, api, runner, preparing, step })
    }

    /// Returns with the job in its own step, and the UID of its pod.
    fn running(mode: Mode, containers: &[&str]) -> Option<(Self, String)> {
        let job = Self::start(mode, "true")?;
        let uid = job.api.apply(pod(containers, json!({"phase": "Running"})));
        job.preparing.open();
        job.step.wait_until_held();
        job.runner.wait_for_log("the job's pod is up");
        Some((job, uid))
    }

    /// Shows a pod with this status until it has been polled, and then gives it up as the hooks do.
    fn never_up(status: Value) -> Option<Self> {
        let job = Self::start(Scene::wrapped_run_sh, "exit 1")?;
        let uid = job.api.apply(pod(&["job"], status));
        let calls = job.api.calls().len();
        job.runner.wait_for_processes("two more polls", |_| job.api.calls().len() >= calls + 2);
        job.api.remove(&uid);
        Some(job)
    }

    #[track_caller]
    fn is_lost(&self, cause: &str, parts: &[&str]) {
        self.preparing.open();
        self.step.open();
        assert_says(&lost(&self.scene, &self.runner, Outcome::Failed, cause), parts);
    }

    #[track_caller]
    fn is_not_blamed(&self) {
        self.preparing.open();
        self.step.open();
        is_not_blamed(&self.scene, &self.runner, Outcome::Failed);
    }
}

fn pod(containers: &[&str], status: Value) -> Value {
    let container = |name| json!({"name": name, "resources": {"limits": {"memory": "512Mi"}}});
    let spec =
        json!({"containers": Vec::from_iter(containers.iter().map(container)), "terminationGracePeriodSeconds": 3600});
    json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "ours-workflow"}, "spec": spec, "status": status})
}

fn terminated(name: &str, reason: &str) -> Value {
    json!([{"name": name, "state": {"terminated": {"reason": reason}}}])
}

#[test]
fn a_pod_that_has_been_deleted() {
    for mode in BOTH_MODES {
        let Some((job, uid)) = ContainerJob::running(mode, &["job"]) else { return };
        job.api.remove(&uid);
        job.is_lost("runner_failed", &["runner-supervisor: The container", "was removed", "run again"]);
    }
}

#[test]
fn a_pod_that_is_being_evicted_is_blamed_only_once_something_in_it_has_stopped() {
    for (containers, is_killed) in [(&["job"][..], false), (&["job"], true), (&["job", "redis"], false)] {
        let Some((job, uid)) = ContainerJob::running(Scene::jit, containers) else { return };
        job.api.disrupt(&uid, "PreemptionByScheduler");
        job.api.delete_pod(&uid, None);
        if is_killed {
            job.api.kill_containers(&uid);
        }
        match is_killed || containers.len() > 1 {
            true => job.is_lost("runner_failed", &["more important work"]),
            false => job.is_not_blamed(),
        }
    }
}

#[test]
fn a_pod_that_passed_a_limit_of_its_own_though_its_status_comes_late() {
    let storage = "Pod ephemeral local storage usage exceeds the total limit of containers 100Mi. ";
    for (status, cause, parts) in [
        (json!({"containerStatuses": terminated("job", "OOMKilled")}), "out_of_memory", ["Out of memory: ", "512 MiB"]),
        (
            json!({"phase": "Failed", "reason": "Evicted", "message": storage}),
            "out_of_disk",
            ["Out of disk: ", "100 MiB"],
        ),
    ] {
        let Some((job, uid)) = ContainerJob::running(Scene::jit, &["job"]) else { return };
        job.api.kill_containers(&uid);
        job.step.open();
        job.api.changes(1);
        job.api.update(&uid, |pod| pod["status"] = status);
        job.is_lost(cause, &parts);
    }
}

#[test]
fn a_pod_whose_grace_period_is_over_needs_no_status() {
    let Some((job, uid)) = ContainerJob::running(Scene::jit, &["job"]) else { return };
    job.api.update(&uid, |pod| pod["metadata"]["deletionTimestamp"] = json!("2020-01-01T00:00:00Z"));
    job.is_lost("runner_failed", &["was removed"]);
}

/// The job's last step deletes the pod, and may be quicker than the API server's answer.
#[test]
fn a_plain_deletion_that_has_killed_nothing_may_be_the_hooks_own() {
    let Some((job, uid)) = ContainerJob::running(Scene::jit, &["job", "redis"]) else { return };
    job.api.delete_pod(&uid, None);
    job.is_not_blamed();
}

#[test]
fn a_test_that_fails_in_a_healthy_pod_costs_two_calls() {
    let Some((job, uid)) = ContainerJob::running(Scene::jit, &["job", "redis"]) else { return };
    job.api.update(&uid, |pod| pod["status"]["containerStatuses"] = terminated("redis", "Error"));
    let before = job.api.calls().len();
    job.is_not_blamed();
    assert_eq!(job.api.calls().len() - before, 2);
}

#[test]
fn an_api_server_that_fails_is_no_evidence() {
    let Some((job, _)) = ContainerJob::running(Scene::jit, &["job"]) else { return };
    job.api.set_access(Access::Unavailable);
    job.is_not_blamed();
}

#[test]
fn a_pod_for_which_the_cluster_had_no_room() {
    let unschedulable = json!({"type": "PodScheduled", "status": "False", "reason": "Unschedulable"});
    for (status, text) in [
        (json!({"phase": "Pending", "conditions": [unschedulable]}), "no machine"),
        (json!({"phase": "Failed", "reason": "OutOfcpu"}), "refused"),
    ] {
        let Some(job) = ContainerJob::never_up(status) else { return };
        job.is_lost("runner_failed", &["never started", text]);
    }
}

#[test]
fn a_pod_that_a_quota_kept_from_being_made() {
    let refusal = |why| {
        format!(
            "echo '::error::Error: failed to create job pod: Error: HTTP-Code: 403%0ABody: pods \"ours-workflow\" {why}'; exit 1"
        )
    };
    let Some(job) = ContainerJob::start(Scene::jit, &refusal("is forbidden: exceeded quota: ci")) else { return };
    job.is_lost("runner_failed", &["never started", "quota"]);
    let Some(job) = ContainerJob::start(Scene::jit, &refusal("is invalid: spec.containers[1].name")) else { return };
    job.is_not_blamed();
}

#[test]
fn a_wrong_image_or_a_container_that_cannot_start_is_the_jobs_own_failure() {
    let waiting = json!([{"name": "job", "state": {"waiting": {"reason": "ImagePullBackOff"}}}]);
    for status in [
        json!({"phase": "Pending", "containerStatuses": waiting}),
        json!({"phase": "Failed", "containerStatuses": terminated("job", "StartError")}),
    ] {
        let Some(job) = ContainerJob::never_up(status) else { return };
        job.is_not_blamed();
    }
}

#[test]
fn a_job_with_no_container_makes_no_call() {
    if skip_without_namespaces() {
        return;
    }
    let (scene, api) = (scene(), KubeApi::start(Access::JobPods, secs(3600)));
    let spec =
        scene.jit().env("ACTIONS_RUNNER_POD_NAME", "ours").env("ACTIONS_RUNNER_CONTAINER_HOOKS", "/k8s/index.js");
    let runner = scene.pod.start(api.reachable_from(&scene.pod, spec));
    scene.github.queue(Job::new(JOB).run("exit 1"));
    is_not_blamed(&scene, &runner, Outcome::Failed);
    assert_eq!(api.calls(), [""; 0]);
}
