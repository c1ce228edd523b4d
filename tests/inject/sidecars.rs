//! What `inject` does to a dind container beside the runner.

use crate::filter::*;

fn dind(fields: Value) -> Value {
    with(json!({"name": "dind", "image": "docker:27-dind", "args": ["dockerd"]}), fields)
}

fn pod(kind: &str, runner_fields: Value, dind_fields: Value) -> Value {
    workload(kind, json!({"containers": [runner(runner_fields), dind(dind_fields)]}))
}

fn mounted(name: &str, path: &str) -> Value {
    json!({"volumeMounts": [{"name": name, "mountPath": path}]})
}

#[test]
fn a_plain_dind_that_shares_run_needs_only_the_hook() {
    let after = inject(&pod("AutoscalingRunnerSet", mounted("sock", "/run"), mounted("sock", "/var/run/")));
    let binary = json!({"name": "runner-supervisor", "mountPath": "/opt/runner-supervisor", "readOnly": true});
    let mounts = json!({"volumeMounts": [{"name": "sock", "mountPath": "/var/run/"}, binary]});
    let expected = dind(with(mounts, pre_stop(json!({"exec": {"command": [BINARY, "sidecar-prestop"]}}))));
    assert_eq!(container(&after, 1), &expected);
}

#[test]
fn any_other_gets_a_state_dir_with_the_runner() {
    let after = inject(&pod("Deployment", mounted("sock", "/run/docker"), mounted("sock", "/run/docker")));
    for index in [0, 1] {
        let last = |key: &str| container(&after, index)[key].as_array().unwrap().last().unwrap().clone();
        assert_eq!(last("env"), json!({"name": "RUNNER_STATE_DIR", "value": "/opt/runner-supervisor-state"}));
        assert_eq!(last("volumeMounts"), json!({"name": "runner-supervisor-state", "mountPath": last("env")["value"]}));
    }
}

#[test]
fn a_native_one_is_left() {
    let native = dind(json!({"restartPolicy": "Always"}));
    let after = inject(&workload("Job", json!({"containers": [runner(json!({}))], "initContainers": [native]})));
    assert_eq!(spec(&after)["initContainers"][1], native);
}

#[test]
fn in_a_job_it_also_ends_after_the_runner_if_its_entrypoint_is_known() {
    let command = |fields| container(&inject(&pod("Job", json!({}), fields)), 1)["command"].clone();
    assert_eq!(command(json!({})), json!([BINARY, "sidecar", "--", "dockerd-entrypoint.sh"]));
    assert_eq!(command(json!({"command": ["/own"]})), json!([BINARY, "sidecar", "--", "/own"]));
    assert_eq!(command(json!({"image": "team/dind"})), Value::Null);
}

#[test]
fn its_own_hook_runs_once_the_runner_has_finished() {
    let after = inject(&pod("Deployment", json!({}), pre_stop(json!({"exec": {"command": ["docker", "logout"]}}))));
    let script = format!("{BINARY} sidecar-prestop; exec \"$@\"");
    assert_eq!(hook(container(&after, 1)), &json!(["/bin/sh", "-c", script, "sh", "docker", "logout"]));
}

#[test]
fn check_names_one_that_does_not_wait_or_looks_in_another_place() {
    let supervised = |runner_fields, dind_fields| {
        let mut after = inject(&scale_set(runner_fields));
        spec_mut(&mut after)["containers"].as_array_mut().unwrap().push(dind(dind_fields));
        after
    };
    let shared = || mounted("run", "/run");
    assert_one_fault(
        &supervised(shared(), shared()),
        &["\"dind\"", "docker can stop under the job", "sidecar-prestop"],
    );
    for words in
        [json!(["runner-supervisor", "sidecar-prestop"]), json!(["flock", "-s", "/run/runner-supervisor/hold", "true"])]
    {
        let waiting = |fields| with(pre_stop(json!({"exec": {"command": words}})), fields);
        assert_eq!(faults(&supervised(shared(), waiting(shared()))), [""; 0]);
        let elsewhere = json!({"env": env(&[("RUNNER_STATE_DIR", "/run/other")])});
        let sub_path = json!({"volumeMounts": [{"name": "run", "mountPath": "/run", "subPath": "dind"}]});
        for (runners, own) in [
            (json!({}), json!({})),
            (shared(), mounted("other", "/run")),
            (shared(), sub_path),
            (with(shared(), elsewhere), shared()),
        ] {
            assert_one_fault(
                &supervised(runners, waiting(own)),
                &["\"dind\" does not share", "mount one volume on /run"],
            );
        }
    }
}
