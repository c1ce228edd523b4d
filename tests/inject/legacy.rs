//! What `inject` does to the manifests of legacy ARC.

use crate::filter::*;

const TIMEOUT: &str = "RUNNER_GRACEFUL_STOP_TIMEOUT";

fn deployment(spec: Value) -> Value {
    workload("RunnerDeployment", with(json!({"organization": "org"}), spec))
}

fn names(workload: &Value) -> Vec<&str> {
    spec(workload)["containers"]
        .as_array()
        .unwrap()
        .iter()
        .map(|container| container["name"].as_str().unwrap())
        .collect()
}

#[test]
fn a_runner_deployments_variables_stay_where_the_controller_reads_them() {
    let after =
        inject_with(&["--no-relay"], &deployment(json!({"env": env(&[("A", "1")]), "dockerEnv": env(&[("B", "2")])})));
    assert_eq!(container(&after, 0)["command"], json!([BINARY]));
    assert_eq!(container(&after, 0)["env"], Value::Null, "it would hide the spec's");
    assert_eq!(container(&after, 1), &json!({"name": "docker"}));
    assert_eq!(spec(&after)["env"], env(&[("A", "1"), (COPY, "3600")]));
    assert_eq!(spec(&after)["dockerEnv"], env(&[("B", "2"), (TIMEOUT, "3600")]));

    let listed = json!([{"name": "runner", "env": env(&[("A", "1")])}]);
    let after =
        inject_with(&["--no-relay"], &deployment(json!({"containers": listed, "env": env(&[("IGNORED", "1")])})));
    assert_eq!(container(&after, 0)["env"], env(&[("A", "1"), (COPY, "3600")]));
    assert_eq!(container(&after, 1), &json!({"name": "docker", "env": env(&[(TIMEOUT, "3600")])}));
    assert_eq!(spec(&after)["env"], env(&[("IGNORED", "1")]));
}

#[test]
fn no_docker_container_is_listed_where_the_controller_adds_none() {
    for options in [json!({"dockerEnabled": false}), json!({"dockerdWithinRunnerContainer": true})] {
        assert_eq!(names(&inject(&deployment(options.clone()))), ["runner"]);
        let mut set = workload("RunnerSet", json!({}));
        set["spec"] = with(set["spec"].clone(), options);
        assert_eq!(names(&inject(&set)), ["runner"]);
    }
    let after = inject(&workload("RunnerSet", json!({"containers": [{"name": "cache", "image": "cache"}]})));
    assert_eq!(names(&after), ["runner", "cache", "docker"]);
    assert_eq!(container(&after, 2)["env"], env(&[(TIMEOUT, "3600")]));
}

#[test]
fn only_arcs_own_images_have_a_known_entrypoint() {
    let command = |spec| container(&inject(&deployment(spec)), 0)["command"].clone();
    assert_eq!(command(json!({"image": "mirror:5000/summerwind/actions-runner-dind:v2"})), json!([BINARY]));
    let own_script = json!({"containers": [{"name": "runner", "args": ["setup; entrypoint.sh"]}]});
    assert_eq!(command(own_script), json!([BINARY, "--", "/bin/bash", "-c"]));

    for image in ["team/ci", "team/actions-runner"] {
        assert_refused(deployment(json!({"image": image})).to_string(), &["RunnerDeployment ci", "ENTRYPOINT"]);
    }
    let told = json!({"image": "team/ci", "containers": [{"name": "runner", "command": ["entrypoint.sh"]}]});
    assert_eq!(command(told), json!([BINARY, "--", "entrypoint.sh"]));
}

#[test]
fn the_sidecar_containers_of_a_runner_deployment_are_held() {
    let dind = json!({"name": "dind", "image": "docker:dind"});
    let after = inject(&deployment(json!({"dockerEnabled": false, "sidecarContainers": [dind]})));
    let held = &spec(&after)["sidecarContainers"][0];
    assert_eq!(hook(held), &json!([BINARY, "sidecar-prestop"]));
    assert_eq!(held["env"][0], spec(&after)["env"][4], "both have the same state dir");

    let mut unheld = after.clone();
    spec_mut(&mut unheld)["sidecarContainers"] = json!([dind]);
    assert_one_fault(&unheld, &["\"dind\" does not wait"]);
}

#[test]
fn check_names_a_docker_timeout_that_is_missing_short_unreadable_or_out_of_reach() {
    let good = inject(&deployment(json!({})));
    for (variables, waits) in
        [(json!(null), "15 s"), (env(&[(TIMEOUT, "90")]), "90 s"), (env(&[(TIMEOUT, "1h5m")]), " 0 s")]
    {
        let mut bad = good.clone();
        spec_mut(&mut bad)["dockerEnv"] = variables;
        assert_one_fault(&bad, &[waits, "set RUNNER_GRACEFUL_STOP_TIMEOUT to 3600 in dockerEnv"]);
    }
    let mut unlisted = good.clone();
    spec_mut(&mut unlisted)["containers"].as_array_mut().unwrap().pop();
    assert_one_fault(&unlisted, &["15 s", "dockerEnv reaches only a listed one"]);
}

#[test]
fn check_reads_the_pod_that_the_controller_makes() {
    let arcs_hook = json!(["/bin/sh", "-c", format!("timeout \"${{{TIMEOUT}:-15}}\" wait-for-the-runner")]);
    let pod = |variables| {
        let docker =
            with(pre_stop(json!({"exec": {"command": arcs_hook}})), json!({"name": "docker", "env": variables}));
        let mut spec = spec(&inject(&deployment(json!({})))).clone();
        spec["containers"][1] = docker;
        json!({"kind": "Pod", "metadata": {"name": "ci-x", "labels": {"actions-runner": ""}}, "spec": spec})
    };
    assert_one_fault(&pod(json!([])), &["Pod ci-x", "dockerEnv"]);
    assert_eq!(faults(&pod(env(&[(TIMEOUT, "1h")]))), [""; 0]);
}

#[test]
fn its_kubernetes_mode_is_said_to_be_beyond_help() {
    let outcome = inject_text(&[], deployment(json!({"containerMode": "kubernetes"})).to_string());
    assert_says(&outcome.stderr, &["no job can be drained", "move to a scale set"]);
}
