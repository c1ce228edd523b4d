//! What `inject` does to the containers beside the runner.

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
fn a_runner_waits_for_a_dind_only_if_its_docker_command_leads_there() {
    const WAIT: &str = "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS";
    let wait = |runner_fields: Value| {
        let after = inject(&pod("AutoscalingRunnerSet", runner_fields, mounted("sock", "/var/run")));
        let variables = container(&after, 0)["env"].as_array().unwrap().clone();
        variables.into_iter().find(|variable| variable["name"] == WAIT).map(|variable| variable["value"].clone())
    };
    let set = |name: &str, value: &str| json!({"env": [{"name": name, "value": value}]});
    let shared = |fields| with(mounted("sock", "/run"), fields);
    for reaching in [
        shared(json!({})),
        set("DOCKER_HOST", "tcp://localhost:2376"),
        with(mounted("sock", "/dind"), set("DOCKER_HOST", "unix:///dind/docker.sock")),
    ] {
        assert_eq!(wait(reaching.clone()), Some(json!("120")), "{reaching}");
    }
    for other in [
        json!({}),
        mounted("other", "/run"),
        shared(set("DOCKER_HOST", "tcp://builder:2376")),
        shared(set("DOCKER_HOST", "ssh://builder")),
        shared(set("DOCKER_ENABLED", "true")),
        shared(json!({"envFrom": [{"configMapRef": {"name": "settings"}}]})),
    ] {
        assert_eq!(wait(other.clone()), None, "{other}");
    }
    assert_eq!(wait(shared(set(WAIT, "0"))), Some(json!("0")));
}

#[test]
fn a_native_dind_is_left() {
    let native = dind(json!({"restartPolicy": "Always"}));
    let after = inject(&workload("Job", json!({"containers": [runner(json!({}))], "initContainers": [native]})));
    assert_eq!(spec(&after)["initContainers"][1], native);
}

#[test]
fn in_a_job_dind_also_ends_after_the_runner_if_its_entrypoint_is_known() {
    let command = |fields| container(&inject(&pod("Job", json!({}), fields)), 1)["command"].clone();
    assert_eq!(command(json!({})), json!([BINARY, "sidecar", "--", "dockerd-entrypoint.sh"]));
    assert_eq!(command(json!({"command": ["/own"]})), json!([BINARY, "sidecar", "--", "/own"]));
    assert_eq!(command(json!({"image": "team/dind"})), Value::Null);
}

#[test]
fn its_own_hook_runs_once_the_runner_has_finished() {
    let after = inject(&pod("Deployment", json!({}), pre_stop(json!({"exec": {"command": ["docker", "logout"]}}))));
    assert_eq!(hook(container(&after, 1)), &json!([BINARY, "sidecar-prestop", "--", "docker", "logout"]));
}

#[test]
fn a_host_path_is_no_shared_state_dir() {
    let mut before = pod("Deployment", mounted("run", "/var/run"), mounted("run", "/var/run"));
    spec_mut(&mut before)["volumes"] = json!([{"name": "run", "hostPath": {"path": "/run"}}]);
    assert_eq!(container(&inject(&before), 1)["env"][0]["name"], "RUNNER_STATE_DIR");
}

/// A scale set with this sidecar, as a plain container and as a native one, each with the sidecar's JSON pointer once
/// the installer is there.
fn with_either_kind(sidecar: Value) -> [(Value, &'static str); 2] {
    let native = with(sidecar.clone(), json!({"restartPolicy": "Always"}));
    [
        (json!({"containers": [runner(json!({})), sidecar]}), "/spec/template/spec/containers/1"),
        (
            json!({"containers": [runner(json!({}))], "initContainers": [native]}),
            "/spec/template/spec/initContainers/1",
        ),
    ]
    .map(|(spec, pointer)| (workload("AutoscalingRunnerSet", spec), pointer))
}

#[test]
fn any_sidecar_with_a_command_is_held_and_made_to_end() {
    for (before, pointer) in with_either_kind(json!({"name": "tools", "command": ["sleep"], "args": ["infinity"]})) {
        let mut after = inject(&before);
        assert_eq!(summary(&after), "1 protected, 0 with faults, 0 in doubt, 0 left out");
        let sidecar = after.pointer_mut(pointer).unwrap();
        assert_eq!(sidecar["command"], json!([BINARY, "sidecar", "--stay", "--", "sleep"]));
        assert_eq!((&sidecar["args"], hook(sidecar)), (&json!(["infinity"]), &json!([BINARY, "sidecar-prestop"])));

        sidecar["command"] = json!(["sleep"]);
        assert_one_fault(&after, &["\"tools\" ignores SIGTERM", "whole grace period"]);
    }
}

#[test]
fn one_whose_command_is_in_its_image_is_held_but_in_doubt() {
    for image in ["tunnel", "docker"] {
        for (before, pointer) in with_either_kind(json!({"name": "dind", "image": image, "args": ["run"]})) {
            let after = inject(&before);
            let sidecar = after.pointer(pointer).unwrap();
            assert_eq!((&sidecar["command"], hook(sidecar)), (&Value::Null, &json!([BINARY, "sidecar-prestop"])));
            assert_says(
                &run(&["--check"], after.to_string()).stdout,
                &["set its `command`", "0 protected", "1 in doubt"],
            );
        }
    }
}

#[test]
fn an_init_that_must_be_pid_1_stays_so_and_a_second_runner_is_named() {
    for (before, pointer) in with_either_kind(json!({"name": "services", "command": ["/init"]})) {
        let after = inject(&before);
        let sidecar = after.pointer(pointer).unwrap();
        assert_eq!((&sidecar["command"], hook(sidecar)), (&json!(["/init"]), &json!([BINARY, "sidecar-prestop"])));
        assert_says(&run(&["--check"], after.to_string()).stdout, &["s6-overlay", "1 in doubt"]);
    }
    let [(twins, _), _] = with_either_kind(runner(json!({"name": "second"})));
    assert_says(&run(&["--check"], inject(&twins).to_string()).stdout, &["a second runner", "1 in doubt"]);
}

#[test]
fn an_init_container_that_ends_before_the_runner_starts_is_left() {
    let setup = json!({"name": "setup", "command": ["cp"]});
    let after = inject(&workload("Job", json!({"containers": [runner(json!({}))], "initContainers": [setup]})));
    assert_eq!(spec(&after)["initContainers"][1], setup);
}

#[test]
fn for_a_proxy_that_a_webhook_adds_it_says_what_to_set() {
    let report = |metadata: Value| {
        let mut set = inject(&scale_set(json!({})));
        set["spec"]["template"]["metadata"] = metadata;
        run(&["--check"], set.to_string()).stdout
    };
    let (istio, native) = (json!({"sidecar.istio.io/inject": "true"}), "sidecar.istio.io/nativeSidecar");
    assert_says(&report(json!({"labels": istio})), &[native, "1 in doubt"]);
    assert_says(&report(json!({"labels": istio, "annotations": {native: "true"}})), &["1 protected"]);
    assert_says(&report(json!({"annotations": {"linkerd.io/inject": "enabled"}})), &["proxy-enable-native-sidecar"]);
    assert_says(&report(json!({"annotations": {"linkerd.io/inject": "disabled"}})), &["1 protected"]);

    let (mut plain, mut native_proxy) = (inject(&scale_set(json!({}))), inject(&scale_set(json!({}))));
    spec_mut(&mut plain)["containers"].as_array_mut().unwrap().push(json!({"name": "istio-proxy"}));
    assert_one_fault(&plain, &["\"istio-proxy\" does not wait", native]);
    let proxy = json!({"name": "istio-proxy", "restartPolicy": "Always"});
    spec_mut(&mut native_proxy)["initContainers"].as_array_mut().unwrap().push(proxy);
    assert_eq!(summary(&native_proxy), "1 protected, 0 with faults, 0 in doubt, 0 left out");
}

#[test]
fn check_names_one_that_does_not_wait_or_looks_in_another_place() {
    let supervised = |runner_fields, dind_fields| {
        let mut after = inject(&scale_set(runner_fields));
        spec_mut(&mut after)["containers"].as_array_mut().unwrap().push(dind(dind_fields));
        after
    };
    let shared = || mounted("run", "/run");
    assert_one_fault(&supervised(shared(), shared()), &["\"dind\"", "can stop under the job", "sidecar-prestop"]);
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
