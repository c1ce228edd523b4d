//! One story for each way in which a runner can end.

use std::time::Duration;

use rig::kube::arc::{ArcRunner, NO_JOB, closing_record};
use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::clients::kube::{Change, Failure};
use crate::fleet::watch::metrics::Metrics;
use crate::fleet::watch::scale_set::ScaleSet;
use crate::fleet::watch::tracker::Census;

const SIZE_LIMIT: &str = "Usage of EmptyDir volume \"scratch\" exceeds the limit \"1Mi\". ";
const CONTAINER_LIMIT: &str = "Container runner exceeded its local ephemeral storage limit \"1Gi\". ";
const PRESSURE: &str = "The node was low on resource: ephemeral-storage. Threshold quantity: 2Gi, available: 1Gi. ";

#[derive(Clone, Copy, Debug)]
pub enum Shape {
    Protected,
    Stock,
    /// A stock runner with a preStop hook that waits for the job.
    Hooked,
    /// A protected runner with no EphemeralRunner.
    Deployment,
}

use Shape::{Deployment, Hooked, Protected, Stock};

/// A runner, what happens to it after its start, and what must be counted.
pub type Story = (Shape, fn(&mut ArcRunner) -> &mut ArcRunner, &'static str);

fn record(outcome: &str, cause: &str) -> String {
    closing_record(outcome, Some(cause).filter(|cause| !cause.is_empty()))
}

/// In each of these the pod is still there at the end, and ARC then clears it away.
pub const STORIES: &[Story] = &[
    // The record's own word.
    (Protected, |it| it.assign(1).exit(0, &record("finished", "")), "finished none"),
    (Protected, |it| it.exit(0, &record("finished", "")), "finished none"),
    (Protected, |it| it.assign(1).evict(3600).after(9).exit(0, &record("saved", "drained")), "saved drained"),
    (Protected, |it| it.assign(1).evict(30).after(9).exit(0, &record("finished", "drained")), "finished drained"),
    (Protected, |it| it.assign(1).evict(99).after(9).exit(143, &record("lost", "reclaimed")), "lost reclaimed"),
    (Deployment, |it| it.delete(30).after(30).exit(0, &record("unreported", "deleted")), "unreported deleted"),
    // The cluster knows more than the pod.
    (Protected, |it| it.assign(1).evict(9).after(9).exit(143, &record("lost", "stopped")), "lost drained"),
    (Protected, |it| it.assign(1).exit(143, &record("lost", "stopped")), "lost stopped"),
    (
        Protected,
        |it| it.assign(1).exit(143, &record("lost", "stopped")).fail("Evicted", PRESSURE),
        "lost node_pressure",
    ),
    (Protected, |it| it.assign(1).evicted_event(SIZE_LIMIT).exit(0, &record("lost", "stopped")), "lost out_of_disk"),
    (Protected, |it| it.assign(1).evicted_event("Evicted pod").exit(0, &record("lost", "stopped")), "lost stopped"),
    (
        Protected,
        |it| it.assign(1).exit_as(1, "OOMKilled", &record("unreported", "runner_failed")),
        "unreported out_of_memory",
    ),
    // The cause that the job's author was told stands, whatever else has happened to the pod.
    (Protected, |it| it.assign(1).exit_as(0, "OOMKilled", &record("finished", "")), "finished none"),
    (Protected, |it| it.assign(1).exit_as(0, "OOMKilled", &record("lost", "runner_failed")), "lost runner_failed"),
    (Protected, |it| it.assign(1).exit_as(0, "OOMKilled", &record("lost", "docker_lost")), "lost docker_lost"),
    (
        Protected,
        |it| it.assign(1).evicted_event(SIZE_LIMIT).exit(0, &record("lost", "out_of_memory")),
        "lost out_of_memory",
    ),
    // Pods that could not speak, whatever a job has written in their place.
    (Protected, |it| it.assign(1).exit_as(137, "OOMKilled", &record("saved", "drained")), "unreported out_of_memory"),
    (Protected, |it| it.assign(1).exit(137, NO_JOB), "unreported runner_failed"),
    (Protected, |it| it.exit(137, "").assign(1), "unreported runner_failed"),
    (Protected, |it| it.assign(1).exit_as(255, "Unknown", ""), "unreported node_lost"),
    (Protected, |it| it.assign(1).fail("Evicted", CONTAINER_LIMIT), "lost out_of_disk"),
    (
        Protected,
        |it| it.assign(1).exit_as(137, "ContainerStatusUnknown", "").fail("Evicted", SIZE_LIMIT),
        "lost out_of_disk",
    ),
    (Protected, |it| it.assign(1).exit_as(137, "ContainerStatusUnknown", ""), "unknown none"),
    (
        Protected,
        |it| it.assign(1).set_condition("DisruptionTarget", "True", "DeletionByPodGC").fail("", ""),
        "unreported node_lost",
    ),
    (Deployment, |it| it.exit_as(137, "OOMKilled", ""), "unknown out_of_memory"),
    // Records of other versions, and one that the kubelet has cut.
    (Protected, |it| it.assign(1).exit(0, &record("postponed", "drained")), "unknown drained"),
    (Protected, |it| it.assign(1).exit(1, &record("lost", "meteor")), "lost none"),
    (Protected, |it| it.assign(1).evict(99).after(9).exit(0, "exit 0: job finished: succeeded"), "unknown drained"),
    (
        Protected,
        |it| it.assign(1).evict(99).after(9).exit(0, &(record("saved", "drained") + &record("lost", "drained")[..80])),
        "unknown drained",
    ),
    // Unprotected runners.
    (Stock, |it| it.assign(1).exit(0, ""), "finished none"),
    (Stock, |it| it.assign(1).delete(30).exit(143, &record("saved", "drained")), "lost deleted"),
    (Stock, |it| it.assign(1).evict(30).after(1).exit(0, ""), "lost drained"),
    (Stock, |it| it.assign(1).evict(600).after(200).exit(0, ""), "unknown drained"),
    (
        Stock,
        |it| it.assign(1).set_condition("DisruptionTarget", "True", "PreemptionByScheduler").delete(9).exit(143, ""),
        "lost preempted",
    ),
    (Stock, |it| it.assign(1).release().delete(30).exit(143, ""), "finished none"),
    (Hooked, |it| it.assign(1).evict(600).after(200).exit(0, ""), "finished none"),
    (Hooked, |it| it.assign(1).evict(600).after(200).exit(143, ""), "unknown drained"),
    (Hooked, |it| it.assign(1).evict(30).after(31).exit(143, ""), "lost drained"),
    (Hooked, |it| it.assign(1).evict(30).after(32).exit(137, ""), "unreported drained"),
    // Runners that had no job.
    (Protected, |it| it.release().delete(3600).exit(0, NO_JOB), ""),
    (Protected, |it| it.exit_as(137, "OOMKilled", ""), ""),
    (Stock, |it| it.evict(30).exit(143, ""), ""),
    (Deployment, |it| it.exit(2, "exit 2: RUNNER_ORG is not set"), ""),
    // ARC makes a pod of the same name for the same EphemeralRunner.
    (Stock, |it| it.assign(1).remove_pod().replace_pod().exit(0, ""), "lost deleted"),
    (Protected, |it| it.assign(1).remove_pod().replace_pod().exit(0, NO_JOB), "lost deleted"),
    (Protected, |it| it.assign(1).evict(3600).remove_pod().replace_pod().exit(0, NO_JOB), "unknown drained"),
    (Stock, |it| it.evict(30).exit(143, "").remove_pod().replace_pod().assign(1).exit(0, ""), "finished none"),
    // A container that restarts in place.
    (
        Deployment,
        |it| it.exit(0, &record("finished", "")).restart().evict(99).after(9).exit(0, &record("saved", "drained")),
        "finished none, saved drained",
    ),
];

pub fn runner(shape: Shape, name: &str) -> ArcRunner {
    let runner = ArcRunner::new(name, name);
    match shape {
        Protected => runner,
        Stock => runner.stock(),
        Deployment => runner.in_deployment(name),
        Hooked => {
            let mut runner = runner.stock();
            runner.pod["spec"]["containers"][0]["lifecycle"] = json!({"preStop": {"exec": {"command": ["wait.sh"]}}});
            runner
        }
    }
}

fn busy(shape: Shape) -> (Cluster, ArcRunner) {
    let (mut cluster, mut runner) = (Cluster::new(), runner(shape, "linux"));
    cluster.play(runner.start().assign(7));
    (cluster, runner)
}

#[test]
fn each_story_has_its_result_and_leaves_nothing_behind() {
    for (number, (shape, story, expected)) in STORIES.iter().enumerate() {
        let mut cluster = Cluster::new();
        cluster.play(story(runner(*shape, "linux").start()).clear());
        assert_eq!(cluster.wait(200).results(), *expected, "story {number}");
        assert!(cluster.wait(1).tracker.is_empty() && cluster.tracker.census(cluster.now).is_empty(), "story {number}");
    }
}

#[test]
fn a_job_that_shows_late_on_its_ephemeral_runner_is_counted_with_its_run() {
    let (mut cluster, mut runner) = (Cluster::new(), runner(Stock, "linux"));
    cluster.play(runner.start().exit_as(137, "OOMKilled", ""));
    assert_eq!(cluster.wait(20).results(), "");
    cluster.play(runner.assign(7));
    let job = cluster.wait(3).settled[0].job.clone();
    assert_eq!((job.repository.as_deref(), job.run_id), (Some("org/repo"), Some(7)));
    assert_eq!(cluster.results(), "unreported out_of_memory");
}

#[test]
fn the_kubelets_reason_is_awaited_while_a_sidecar_keeps_the_pod() {
    let (mut cluster, mut runner) = busy(Protected);
    cluster.play(runner.exit(143, &record("lost", "stopped")));
    cluster.wait(30).play(runner.fail("Evicted", SIZE_LIMIT));
    assert_eq!(cluster.wait(1).results(), "lost out_of_disk");
}

#[test]
fn a_deletion_that_shows_before_an_earlier_exit_is_no_loss() {
    let (mut cluster, mut runner) = busy(Stock);
    let exit = runner.exit(0, "").writes().remove(0).object["status"].take();
    let mut runner = self::runner(Stock, "linux");
    cluster.play(runner.after(1).evict(30).change_pod(|pod| pod["status"] = exit));
    assert_eq!(cluster.wait(5).results(), "finished none");
}

#[test]
fn a_job_on_a_silent_node_is_unreported_once_github_has_given_it_up() {
    let (mut cluster, mut runner) = busy(Protected);
    cluster.play(runner.set_condition("Ready", "False", ""));
    cluster.wait(500).play(runner.set_condition("Ready", "True", ""));
    cluster.wait(500).play(runner.set_condition("Ready", "False", ""));
    cluster.wait(300).play(runner.set_condition("DisruptionTarget", "True", "DeletionByTaintManager").delete(3600));
    assert_eq!(cluster.wait(290).results(), "");
    assert_eq!(cluster.wait(20).results(), "unreported node_lost");
    cluster.play(runner.exit(143, &record("lost", "drained")).clear());
    assert_eq!(cluster.wait(100).results(), "");
}

#[test]
fn a_pod_that_outstays_its_grace_period_is_on_a_lost_node_unless_the_watch_is_down() {
    let (mut cluster, mut runner) = busy(Protected);
    cluster.play(runner.evict(600).after(5).delete(10));
    assert_eq!(cluster.wait(700).results(), "");
    cluster.handle(0, Change::Failing(Failure { missing: false, message: String::new() }));
    assert_eq!(cluster.wait(700).results(), "");
    cluster.handle(0, Change::Connected);
    assert_eq!(cluster.wait(10).results(), "unreported node_lost");
}

#[test]
fn a_pod_that_came_and_went_unseen_is_counted_through_its_ephemeral_runner() {
    let mut cluster = Cluster::new();
    cluster.hide(runner(Protected, "linux").start().assign(1).exit(0, &record("finished", "")).clear());
    cluster.deliver(1, usize::MAX);
    cluster.relist(0);
    assert_eq!(cluster.wait(100).results(), "unknown none");
}

#[test]
fn runs_of_a_container_that_were_missed_are_unknown() {
    let (mut cluster, mut runner) = busy(Deployment);
    (0..3).for_each(|_| cluster.hide(runner.exit(0, &record("finished", "")).restart()));
    cluster.relist(0);
    assert_eq!(cluster.wait(5).results(), "finished none, unknown none, unknown none");
    // During the back-off the last exit moves to `lastState`, and the count of restarts stays.
    cluster.play(runner.exit(0, &record("finished", "")).change_pod(|pod| {
        let status = &mut pod["status"]["containerStatuses"][0];
        (status["lastState"], status["state"]) = (status["state"].take(), json!({"waiting": {}}));
    }));
    assert_eq!(cluster.wait(5).results(), "finished none");
}

#[test]
fn a_first_start_counts_nothing_that_had_ended_before_it() {
    let (mut cluster, mut runner) = busy(Deployment);
    (0..3).for_each(|_| cluster.hide(runner.exit(0, &record("finished", "")).restart()));
    let mut killed = self::runner(Stock, "killed");
    cluster.hide(killed.start().assign(1).exit(137, ""));
    cluster.restart(None);
    let checkpoint = cluster.wait(1).checkpoint();
    cluster.restart(checkpoint);
    cluster.wait(10).play(killed.clear());
    cluster.play(runner.exit(0, &record("lost", "runner_failed")).clear());
    assert_eq!(cluster.wait(100).results(), "lost runner_failed");
}

#[test]
fn a_record_keeps_only_values_that_are_safe_to_show() {
    let job =
        json!({"outcome": "lost", "cause": 5, "drain_seconds": 1e300, "repository": "a/b\n", "run_id": -1, "new": 1});
    let (mut cluster, mut runner) = busy(Deployment);
    let message = format!("{}\n{}\nmore", "é".repeat(5000), json!({"runner_supervisor": 2, "job": job}));
    cluster.play(runner.exit(0, &message));
    let job = cluster.wait(5).settled[0].job.clone();
    assert_eq!((job.cause, job.drain_seconds, job.repository, job.run_id), (None, None, None, None));
    assert_eq!(cluster.results(), "lost none");
}

#[test]
fn pods_drain_while_they_have_a_job_and_linger_after_it() {
    let (mut cluster, mut runner) = busy(Protected);
    let mut idle = self::runner(Stock, "idle");
    idle.pod["metadata"]["labels"] = runner.pod["metadata"]["labels"].clone();
    cluster.play(idle.start().release().delete(3600));
    cluster.play(runner.evict(3600));
    let census = |cluster: &Cluster| cluster.tracker.census(cluster.now).into_values().last().unwrap();
    assert_eq!(census(&cluster), Census { protected: 1, unprotected: 1, draining: 1, lingering: 0 });
    cluster.play(runner.exit(0, &record("saved", "drained")));
    assert_eq!(census(cluster.wait(61)), Census { protected: 1, unprotected: 1, draining: 0, lingering: 2 });
    cluster.play(runner.fail("", ""));
    assert_eq!(census(&cluster), Census { protected: 0, unprotected: 1, draining: 0, lingering: 1 });
}

#[test]
fn it_knows_a_runners_pod_and_its_scale_set() {
    let named = |name: &str, command: &[&str]| json!({"name": name, "image": "own", "command": command});
    let job = json!({"ownerReferences": [{"kind": "Job", "name": "runner-x7k2p"}], "labels": {"app": "ci"}});
    let labels = |labels: Value| json!({"labels": labels});
    let cases = [
        (labels(json!({"actions-runner": "", "runner-deployment-name": "old"})), named("runner", &[]), "old false"),
        (labels(json!({"scaledjob.keda.sh/name": "keda"})), named("main", &["runner-supervisor"]), "keda true"),
        (job, named("main", &["sh", "-c", "exec /bin/runner-supervisor -- ./run.sh"]), "ci true"),
        (json!({}), named("main", &["/home/runner/run.sh"]), "none false"),
        (json!({}), named("runner", &["gitlab-runner"]), ""),
        (json!({}), named("main", &["/runner-supervisor", "rerun", "--every", "5m"]), ""),
        (json!({}), named("dind", &["runner-supervisor", "sidecar", "dockerd"]), ""),
        (labels(json!({"runner-pod": "x"})), named("job", &["/home/runner/run.sh"]), ""),
        (labels(json!({"actions.github.com/scale-set-name": "linux"})), named("listener", &["/ghalistener"]), ""),
    ];
    for (mut metadata, container, expected) in cases {
        let mut cluster = Cluster::new();
        metadata["uid"] = json!("1");
        cluster.handle(0, Change::Applied(json!({"metadata": metadata, "spec": {"containers": [container]}})));
        let found = cluster.tracker.census(cluster.now).into_keys().next();
        let found = found.map(|set| format!("{} {}", set.name, cluster.census().protected == 1));
        assert_eq!(found.unwrap_or_default(), expected);
    }
}

#[test]
fn an_image_that_starts_the_supervisor_is_known_by_its_record() {
    let (mut cluster, mut runner) = (Cluster::new(), runner(Deployment, "hidden"));
    runner.pod["spec"]["containers"] = json!([{"name": "runner", "image": "own"}]);
    cluster.play(runner.start().exit(0, &record("finished", "")).clear());
    assert_eq!(cluster.wait(5).results(), "finished none");
}

#[test]
fn the_series_of_scale_sets_that_have_gone_are_bounded() {
    let mut metrics = Metrics::new().unwrap();
    let sets = |metrics: &Metrics| metrics.text().matches("watch_drain_seconds_count{").count();
    for number in 0..210 {
        let scale_set = ScaleSet { namespace: "ci".into(), name: number.to_string() };
        metrics.update(Some([(scale_set.into(), Census::default())].into()), Duration::from_secs(number));
    }
    assert_eq!((sets(&metrics), metrics.text().contains("scale_set=\"0\"")), (201, false));
    metrics.update(Some([].into()), Duration::from_secs(4 * 24 * 3600));
    assert!(!metrics.text().contains("scale_set"));
}
