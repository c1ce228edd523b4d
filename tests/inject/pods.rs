//! What `inject` does to the runner's container.

use crate::filter::*;
use crate::relay::wiring;

#[test]
fn a_teams_scale_set_gains_the_supervisor_and_keeps_all_of_its_own() {
    let own_mount = json!({"name": "hooks", "mountPath": "/etc/hooks"});
    let own_init = json!({"name": "warm-cache", "image": "team/cache:1"});
    let own_volume = json!({"name": "hooks", "configMap": {"name": "hooks", "defaultMode": 493}});
    let job_hook = ("ACTIONS_RUNNER_HOOK_JOB_STARTED", "/etc/hooks/started.sh");
    let post_start = json!({"exec": {"command": ["true"]}});
    let own = json!({"env": env(&[job_hook]), "volumeMounts": [own_mount], "lifecycle": {"postStart": post_start}});
    let before = json!({"containers": [runner(own)], "initContainers": [own_init], "volumes": [own_volume]});
    let after = inject(&workload("AutoscalingRunnerSet", before));

    let amounts = json!({"cpu": "100m", "memory": "32Mi"});
    let mount = json!({"name": "runner-supervisor", "mountPath": "/opt/runner-supervisor"});
    let installer = json!({
        "name": "install-runner-supervisor",
        "image": IMAGE,
        "args": ["install", "/opt/runner-supervisor"],
        "resources": {"requests": amounts, "limits": amounts},
        "securityContext": {
            "runAsNonRoot": true,
            "readOnlyRootFilesystem": true,
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "seccompProfile": {"type": "RuntimeDefault"},
        },
        "volumeMounts": [mount],
    });
    let variables = env(&[job_hook, (COPY, "3600")]);
    let [address, notice, uid] = wiring();
    let supervised = runner(json!({
        "command": [BINARY, "--", "/home/runner/run.sh"],
        "env": [variables[0], address, notice, uid, variables[1]],
        "volumeMounts": [own_mount, with(mount, json!({"readOnly": true}))],
        "lifecycle": {"postStart": post_start, "preStop": {"exec": {"command": [BINARY, "prestop", "--kubelet"]}}},
    }));
    let expected = json!({
        "terminationGracePeriodSeconds": 3600,
        "initContainers": [installer, own_init],
        "containers": [supervised],
        "volumes": [own_volume, {"name": "runner-supervisor", "emptyDir": {}}],
    });
    assert_eq!(after, workload("AutoscalingRunnerSet", expected));
}

#[test]
fn each_kind_of_workload_is_known() {
    let template = json!({"spec": {"containers": [runner(json!({}))]}});
    let usual = ["Deployment", "StatefulSet", "DaemonSet", "ReplicaSet", "ReplicationController", "Job"];
    let others = [
        ("Pod", ""),
        ("PodTemplate", "/template"),
        ("CronJob", "/spec/jobTemplate/spec/template"),
        ("ScaledJob", "/spec/jobTargetRef/template"),
    ];
    for (kind, path) in usual.map(|kind| (kind, "/spec/template")).into_iter().chain(others) {
        let nested =
            path.rsplit('/').filter(|key| !key.is_empty()).fold(template.clone(), |inner, key| json!({key: inner}));
        let after = inject(&with(nested, json!({"kind": kind})));
        assert_eq!(after.pointer(&format!("{path}/spec/containers/0/command/0")), Some(&json!(BINARY)), "{kind}");
    }
}

#[test]
fn every_command_is_wrapped_with_its_arguments() {
    for (command, args) in [
        (json!(["/home/runner/run.sh"]), json!(null)),
        (json!(["/actions-runner/run.sh"]), json!(null)),
        (json!(["/opt/team/run.sh"]), json!(null)),
        (json!(["./run.sh"]), json!(null)),
        (json!(["/home/runner/run.sh"]), json!(["--once"])),
        (json!(["bash", "-c"]), json!(["curl -o /tmp/runner-supervisor $(URL); runner-supervisor check; ./run.sh"])),
    ] {
        let after = inject(&scale_set(json!({"command": command, "args": args})));
        let wrapped = [&[json!(BINARY), json!("--")], &command.as_array().unwrap()[..]].concat();
        assert_eq!((&container(&after, 0)["command"], &container(&after, 0)["args"]), (&json!(wrapped), &args));
    }
}

#[test]
fn a_public_image_with_no_command_has_its_own_entrypoint_wrapped() {
    let line = |image: &str, args: Value| {
        let after = inject(&workload(
            "Deployment",
            json!({"containers": [runner(json!({"image": image, "command": null, "args": args}))]}),
        ));
        json!([container(&after, 0)["command"], container(&after, 0)["args"]])
    };
    let listener = json!(["./bin/Runner.Listener", "run", "--startuptype", "service"]);
    assert_eq!(line("myoung34/github-runner", json!(null)), json!([[BINARY, "--", "/entrypoint.sh"], listener]));
    assert_eq!(line("m:5000/myoung34/github-runner:2", json!(["a"])), json!([[BINARY, "--", "/entrypoint.sh"], ["a"]]));
    assert_eq!(line("ghcr.io/actions/actions-runner", json!(["./run.sh"])), json!([[BINARY, "--"], ["./run.sh"]]));
    let legacy = json!([[BINARY, "--", "/bin/bash", "-c"], ["entrypoint-dind.sh"]]);
    assert_eq!(line("summerwind/actions-runner-dind", json!(null)), legacy);
    for image in ["team/github-runner", "ghcr.io/actions/actions-runner"] {
        assert_refused(scale_set(json!({"image": image, "command": null})).to_string(), &["ENTRYPOINT"]);
    }
}

#[test]
fn a_command_that_runs_the_supervisor_already_is_kept() {
    for command in [
        json!(["runner-supervisor"]),
        json!(["tini", "--", "/usr/local/bin/runner-supervisor", "--", "/start.sh"]),
        json!(["sh", "-c", "setup && exec runner-supervisor"]),
        json!(["bash", "-c", "# runner-supervisor comes last\nsetup\nA=b exec runner-supervisor run 2>&1\n"]),
    ] {
        let after = inject(&scale_set(json!({"command": command})));
        assert_eq!((&container(&after, 0)["command"], &spec(&after)["initContainers"]), (&command, &Value::Null));
    }
}

#[test]
fn where_it_cannot_know_or_mend_it_says_what_to_give() {
    let hidden = scale_set(json!({"command": null}));
    assert_refused(hidden.to_string(), &["document 1, line 1", "AutoscalingRunnerSet ci", "`command`", "ENTRYPOINT"]);
    let behind = scale_set(json!({"command": ["bash", "-c", "setup; runner-supervisor; more"]}));
    assert_refused(behind.to_string(), &["exec runner-supervisor"]);
    assert_refused(scale_set(json!({"name": "main", "command": ["x"]})).to_string(), &["no container named runner"]);

    let mut taken = scale_set(json!({}));
    spec_mut(&mut taken)["volumes"] = json!([{"name": "runner-supervisor", "secret": {}}]);
    assert_refused(taken.to_string(), &["rename this volume"]);
    let taken = scale_set(json!({"volumeMounts": [{"name": "own", "mountPath": "/opt/runner-supervisor/"}]}));
    assert_refused(taken.to_string(), &["move this mount"]);
    for (source, read_only) in [(json!({"emptyDir": {}}), true), (json!({"configMap": {"name": "tools"}}), false)] {
        let mut sealed =
            scale_set(json!({"volumeMounts": [{"name": "own", "mountPath": "/opt/", "readOnly": read_only}]}));
        spec_mut(&mut sealed)["volumes"] = json!([with(source, json!({"name": "own"}))]);
        assert_refused(sealed.to_string(), &["could not start", "read-only volume", "subPath"]);
    }
}

#[test]
fn the_runner_is_found_by_its_name_or_its_looks_and_other_pods_are_left() {
    let other = json!({"name": "proxy", "image": "envoy", "command": ["envoy"]});
    let pod = |first: Value| workload("Deployment", json!({"containers": [other, first]}));
    let first_word = |after: Value| container(&after, 1)["command"][0].clone();
    assert_eq!(first_word(inject(&pod(runner(json!({"name": "gha"}))))), BINARY);

    let unknown = pod(runner(json!({"name": "agent", "command": ["/start"]})));
    let untouched = inject_text(&[], unknown.to_string());
    assert_eq!(untouched.stdout, unknown.to_string());
    assert_says(&untouched.stderr, &["found no runner", "--container"]);
    assert_eq!(first_word(inject_with(&["--container", "agent"], &unknown)), BINARY);
    assert_says(&inject_text(&["--container", "agnet"], unknown.to_string()).stderr, &["\"agnet\""]);

    let twins = json!({"containers": [runner(json!({"name": "a"})), runner(json!({"name": "b"}))]});
    assert_refused(workload("Deployment", twins).to_string(), &["\"a\" and \"b\"", "--container"]);
}

#[test]
fn a_chosen_grace_period_is_kept_and_copied() {
    let result = |period: Value, copy: Option<&str>, from_the_server: bool| {
        let mut before = scale_set(json!({"env": env(&Vec::from_iter(copy.map(|copy| (COPY, copy))))}));
        spec_mut(&mut before)["terminationGracePeriodSeconds"] = period;
        before["metadata"]["uid"] = json!(from_the_server.then_some("1f"));
        let after = inject_with(&["--no-relay", "--grace-period", "10m"], &before);
        json!([spec(&after)["terminationGracePeriodSeconds"], container(&after, 0)["env"][0]["value"]])
    };
    assert_eq!(result(json!(null), None, false), json!([600, "600"]));
    assert_eq!(result(json!(7200), None, false), json!([7200, "7200"]));
    assert_eq!(result(json!(30), None, false), json!([30, "30"]));
    assert_eq!(result(json!(30), None, true), json!([600, "600"]));
    assert_eq!(result(json!(null), Some("2h"), false), json!([7200, "2h"]));
    assert_eq!(result(json!(900), Some("3600"), false), json!([900, "900"]));
    assert_eq!(result(json!(900), Some("pod"), false), json!([900, "pod"]));
}

#[test]
fn a_hook_of_the_users_own_follows_ours_word_for_word() {
    let tail = |handler: Value| {
        let ports = json!({"ports": [{"name": "admin", "containerPort": 81}]});
        let after = inject(&scale_set(with(pre_stop(handler), ports)));
        let handler = &container(&after, 0)["lifecycle"]["preStop"];
        assert_eq!(handler.as_object().unwrap().len(), 1, "{handler}");
        let (ours, tail) = hook(container(&after, 0)).as_array().unwrap().split_at(3);
        assert_eq!(ours, [BINARY, "prestop", "--kubelet"]);
        json!(tail)
    };
    let own = ["sh", "-c", "printf '[%s]' \"$@\"", "sh", "a  b", "$(id)", "--kubelet"];
    assert_eq!(tail(json!({"exec": {"command": own}})), json!([&["--"], &own[..]].concat()));
    let delayed = format!("\"$@\"; exec {BINARY} prestop --kubelet");
    assert_eq!(tail(json!({"exec": {"command": ["sh", "-c", delayed]}})), json!(["--", "sh", "-c", delayed]));
    assert_eq!(tail(json!({"sleep": {"seconds": 5}})), json!(["--sleep", "5"]));
    assert_eq!(tail(json!({"httpGet": {"port": "admin"}})), json!(["--get", "http://localhost:81/"]));
    let request =
        json!({"scheme": "HTTPS", "host": "::1", "port": 80, "path": "/a?b", "httpHeaders": env(&[("C", "d")])});
    assert_eq!(tail(json!({"httpGet": request})), json!(["--get", "https://[::1]:80/a?b", "--header", "C: d"]));
    assert_eq!(tail(json!({"tcpSocket": {"port": 80}})), json!([]));
}

#[test]
fn a_setting_for_the_fleet_yields_to_the_pods_own_and_can_be_changed_later() {
    let before = scale_set(json!({"env": env(&[("A", "own")])}));
    let first = inject_text(&["--no-relay", "--env", "A=1", "--env", "B=x=on"], before.to_string());
    assert_says(&first.stderr, &["sets A itself"]);
    let first: Value = serde_json::from_str(&first.stdout).unwrap();
    assert_eq!(container(&first, 0)["env"], env(&[("A", "own"), ("B", "x=on"), (COPY, "3600")]));
    let second = inject_with(&["--no-relay", "--env", "A=2", "--env", "B="], &first);
    assert_eq!(container(&second, 0)["env"], env(&[("A", "own"), ("B", ""), (COPY, "3600")]));

    for (bad, says) in [("A", "NAME=VALUE"), ("=1", "NAME=VALUE"), ("GITHUB_PAT=ghp_canary", "use a Secret")] {
        let outcome = run(&["--image", IMAGE, "--env", bad], before.to_string());
        assert_eq!((outcome.code, outcome.stderr.contains("canary")), (2, false), "{outcome:?}");
        assert_says(&outcome.stderr, &[says]);
    }
}

#[test]
fn an_image_that_has_the_binary_needs_no_init_container_or_volume() {
    let after = inject_with(&["--binary", "/bin/runner-supervisor"], &scale_set(json!({})));
    assert_eq!(container(&after, 0)["command"], json!(["/bin/runner-supervisor", "--", "/home/runner/run.sh"]));
    assert_eq!(hook(container(&after, 0))[0], "/bin/runner-supervisor");
    assert_eq!([&spec(&after)["initContainers"], &spec(&after)["volumes"]], [&Value::Null; 2]);
}

#[test]
fn an_image_volume_takes_the_place_of_the_init_container_and_stays() {
    let volumes = |image| json!([{"name": "runner-supervisor", "image": {"reference": image}}]);
    for before in [scale_set(json!({})), inject(&scale_set(json!({})))] {
        let after = inject_with(&["--image-volume"], &before);
        assert_eq!(spec(&after)["volumes"], volumes(IMAGE));
        assert_eq!(spec(&after)["initContainers"].as_array().map_or(0, Vec::len), 0);
        let later: Value = serde_json::from_str(&run(&["--image", "other:2"], after.to_string()).stdout).unwrap();
        assert_eq!(spec(&later)["volumes"], volumes("other:2"));
    }
}

#[test]
fn the_added_volumes_do_not_keep_the_autoscaler_from_a_deployments_node() {
    const NAME: &str = "cluster-autoscaler.kubernetes.io/safe-to-evict-local-volumes";
    let mut before = workload("Deployment", json!({"containers": [runner(json!({}))]}));
    before["spec"]["template"]["metadata"] = json!({"annotations": {NAME: "work"}});
    assert_eq!(inject(&before)["spec"]["template"]["metadata"]["annotations"][NAME], "work,runner-supervisor");
}

#[test]
fn a_second_pass_changes_only_the_image() {
    let first = inject_text(&[], scale_set(json!({})).to_string()).stdout;
    let second = run(&["--image", "other:2", "--grace-period", "5m"], &first).stdout;
    assert_eq!(second, first.replace(IMAGE, "other:2"));
}

#[test]
fn a_pod_that_was_set_up_by_hand_gets_the_new_image_and_no_second_binary() {
    let (mounts, binary) = (json!([{"name": "s", "mountPath": "/supervisor"}]), "/supervisor/runner-supervisor");
    let pod = |image: &str, hook: Value| {
        let own = json!({"command": [binary], "volumeMounts": mounts, "env": env(&[(COPY, "900")])});
        let spec = json!({
            "terminationGracePeriodSeconds": 900,
            "initContainers": [{"name": "i", "image": image, "args": ["install", "/supervisor"], "volumeMounts": mounts}],
            "containers": [runner(with(own, pre_stop(json!({"exec": {"command": hook}}))))],
        });
        workload("AutoscalingRunnerSet", spec)
    };
    let after = inject_with(&["--no-relay"], &pod("old:0", json!([binary, "prestop"])));
    assert_eq!(after, pod(IMAGE, json!([binary, "prestop", "--kubelet"])));
}

#[test]
fn the_installer_is_not_root_in_a_pod_that_is() {
    let mut before = scale_set(json!({}));
    spec_mut(&mut before)["securityContext"] = json!({"runAsUser": 0});
    assert_eq!(spec(&inject(&before))["initContainers"][0]["securityContext"]["runAsUser"], 65532);
}
