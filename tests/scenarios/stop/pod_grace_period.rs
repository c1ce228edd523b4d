//! `RUNNER_TERMINATION_GRACE_PERIOD=pod`, against a mock of the Kubernetes API.

use rig::kube::{Access, KubeApi};
use rig::{Container, Job, Outcome, Spec, Step};
use serde_json::{Value, json};

use crate::fixtures::*;
use crate::scene::*;

fn asking(scene: &Scene, api: &KubeApi, spec: Spec) -> Spec {
    api.reachable_from(&scene.pod, spec).env(GRACE_PERIOD, "pod")
}

#[track_caller]
fn status_where(scene: &Scene, runner: &Container, pointer: &str, value: Value) -> Value {
    runner.wait_for_processes(&format!("{pointer} to be {value}"), |_| scene.status().pointer(pointer) == Some(&value));
    scene.status()
}

#[test]
fn a_short_deletion_leaves_time_for_the_cleanup_with_either_permission() {
    if skip_without_namespaces() {
        return;
    }
    for (access, calls) in [(Access::Get, &["GET"][..]), (Access::Patch, &["GET", "PATCH dry run"])] {
        let (scene, api) = (Scene::new(), KubeApi::start(access, secs(3600)));
        let (runner, _step) = scene.busy_with(asking(&scene, &api, by_pat(&scene)).env(CLEANUP, "42"), |wait| {
            Job::new(JOB).run(wait).step(Step::new("always", "true").when("always()"))
        });
        status_where(&scene, &runner, "/grace_period", json!({"seconds": 3600, "source": "pod", "problem": null}));
        assert_eq!(api.calls(), calls);
        api.delete(secs(60));
        scene.pod.evict_within(secs(60));
        scene.ends_with(&runner, Outcome::Failed);
        assert_eq!(scene.github.verdict().job(JOB).step("always"), Some("succeeded"));
        assert_says(&scene.stop_annotation(), &["its pod was deleted"]);
        assert_eq!(scene.status()["deadline_source"], "deletion");
        assert!(api.calls()[calls.len()..].iter().all(|call| Some(&call.as_str()) == calls.last()));
    }
}

#[test]
fn a_longer_deletion_gives_more_time_and_a_second_one_takes_it_away() {
    if skip_without_namespaces() {
        return;
    }
    for wrapped in [false, true] {
        let (scene, api) = (Scene::new(), KubeApi::start(Access::Get, secs(60)));
        let spec = if wrapped { scene.wrapped_run_sh() } else { scene.jit() };
        let (runner, _step) = scene.busy(asking(&scene, &api, spec).pre_stop(KUBELET_HOOK));
        runner.wait_for_log("the pod's grace period is 1m");
        api.delete(secs(3600));
        scene.pod.evict();
        runner.wait_for_log("now has 59m");
        api.delete(secs(20));
        exits(&runner, 0);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed);
        assert_says(&runner.log(), &["is being deleted with a grace period of 20s", "is out of time"]);
    }
}

#[test]
fn a_refusal_or_a_silent_server_is_named_everywhere_and_delays_nothing() {
    if skip_without_namespaces() {
        return;
    }
    for (access, cause) in
        [(Access::Forbidden, "permission to get or to patch pods"), (Access::NoAnswer, "did not answer in 5 s")]
    {
        let (scene, api) = (Scene::new(), KubeApi::start(access, secs(3600)));
        let (runner, step) = scene.busy(asking(&scene, &api, by_pat(&scene)).pre_stop(KUBELET_HOOK));
        runner.wait_for_log(cause);
        runner
            .wait_for_processes("the problem in the status", |_| scene.status()["grace_period"]["problem"].is_string());
        assert_says(&runner.exec([SUPERVISOR, "status"]).stdout, &["cannot read the pod's grace period", cause]);
        let check = runner.exec([SUPERVISOR, "check", "--online"]);
        assert_says(&check.stdout, &["Problem: cannot read the pod's grace period", cause]);
        assert_eq!(check.code, 2);

        scene.drain(&runner);
        status_where(&scene, &runner, "/deadline_source", json!("last_call"));
        api.set_access(Access::Get);
        let status = status_where(&scene, &runner, "/deadline_source", json!("pod"));
        assert_eq!(status["grace_period"]["problem"], Value::Null);
        api.set_access(access);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
    }
}

#[test]
fn check_shows_the_timeline_for_the_pods_own_grace_period() {
    if skip_without_namespaces() {
        return;
    }
    let (scene, api) = (Scene::new(), KubeApi::start(Access::Patch, secs(600)));
    let runner = scene.idle(asking(&scene, &api, by_pat(&scene)));
    runner.wait_for_log("the pod's grace period is 10m");
    let calls = api.calls();
    assert_says(&runner.exec([SUPERVISOR, "check"]).stdout, &["--online asks it"]);
    assert_eq!(api.calls(), calls);
    let check = runner.exec([SUPERVISOR, "check", "--online"]);
    assert_says(&check.stdout, &["grace period of 10m that the Kubernetes API gives", "9m 45s"]);
    assert_eq!(check.code, 0);
}

#[test]
fn outside_kubernetes_it_says_so_and_runs_the_job() {
    let scene = Scene::new();
    scene.github.queue(Job::new(JOB).run("true"));
    let runner = scene.pod.start(scene.jit().outside_kubernetes().env(GRACE_PERIOD, " Pod "));
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_says(&runner.log(), &["KUBERNETES_SERVICE_HOST is not set; outside Kubernetes, give a duration"]);
}
