//! What `inject` does to the runner's container.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::filter::*;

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
    let supervised = runner(json!({
        "command": [BINARY],
        "env": env(&[job_hook, (COPY, "3600")]),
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
        assert_eq!(after.pointer(&format!("{path}/spec/containers/0/command")), Some(&json!([BINARY])), "{kind}");
    }
}

#[test]
fn any_other_command_is_wrapped_with_its_arguments() {
    for (command, args) in [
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
fn run_sh_stays_where_a_credential_is_not_meant_for_the_supervisor() {
    let command = |kind, pairs: &[_]| {
        let after = inject(&workload(kind, json!({"containers": [runner(json!({"env": env(pairs)}))]})));
        container(&after, 0)["command"].clone()
    };
    let (pat, wrapped) = (("GITHUB_PAT", "for-jobs"), json!([BINARY, "--", "/home/runner/run.sh"]));
    assert_eq!(command("AutoscalingRunnerSet", &[pat]), wrapped);
    assert_eq!(command("Deployment", &[pat]), wrapped);
    assert_eq!(command("Deployment", &[pat, ("RUNNER_ORG", "org")]), json!([BINARY]));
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
fn a_pod_that_opts_out_or_runs_on_windows_is_left_and_named() {
    let (mut labelled, mut windows) = (scale_set(json!({})), scale_set(json!({})));
    labelled["spec"]["template"]["metadata"] = json!({"labels": {"runner-supervisor/inject": "false"}});
    spec_mut(&mut windows)["nodeSelector"] = json!({"kubernetes.io/os": "windows"});
    for before in [labelled, windows] {
        assert_eq!(inject(&before), before);
        assert_says(&run(&["--check"], before.to_string()).stdout, &["ci (document 1, line 1): left out, since"]);
    }
}

#[test]
fn a_chosen_grace_period_is_kept_and_copied() {
    let result = |period: Value, copy: Option<&str>, from_the_server: bool| {
        let mut before = scale_set(json!({"env": env(&Vec::from_iter(copy.map(|copy| (COPY, copy))))}));
        spec_mut(&mut before)["terminationGracePeriodSeconds"] = period;
        before["metadata"]["uid"] = json!(from_the_server.then_some("1f"));
        let after = inject_with(&["--grace-period", "10m"], &before);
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
fn the_users_own_hook_runs_with_its_words_unchanged_and_then_ours_even_if_it_fails() {
    let dir = tempfile::Builder::new().prefix("it's$HOME").tempdir().unwrap();
    let supervisor = dir.path().join("runner-supervisor");
    fs::write(&supervisor, "#!/bin/sh\necho ours \"$@\"\n").unwrap();
    fs::set_permissions(&supervisor, fs::Permissions::from_mode(0o755)).unwrap();
    let own = json!(["sh", "-c", "printf '[%s]' \"$@\"; exit 3", "sh", "a  b", "$(id)", "'\";*"]);
    let after = inject(&scale_set(with(pre_stop(json!({"exec": {"command": own}})), json!({"command": [supervisor]}))));
    let words: Vec<_> =
        hook(container(&after, 0)).as_array().unwrap().iter().map(|word| word.as_str().unwrap()).collect();
    let output = Command::new(words[0]).args(&words[1..]).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&output.stdout), "[a  b][$(id)]['\";*]ours prestop --kubelet\n");
}

#[test]
fn no_other_kind_of_hook_is_lost() {
    let after = inject(&scale_set(pre_stop(json!({"sleep": {"seconds": 5}}))));
    let script = format!("\"$@\"; exec {BINARY} prestop --kubelet");
    let joined = json!({"exec": {"command": ["/bin/sh", "-c", script, "sh", "sleep", "5"]}});
    assert_eq!(container(&after, 0)["lifecycle"]["preStop"], joined);

    let request = json!({"httpGet": {"path": "/bye", "port": 80}});
    let outcome = inject_text(&[], scale_set(pre_stop(request.clone())).to_string());
    let after: Value = serde_json::from_str(&outcome.stdout).unwrap();
    assert_eq!(container(&after, 0)["lifecycle"]["preStop"], request);
    assert_says(&outcome.stderr, &["lacks the preStop hook", "exec hook"]);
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
    assert_eq!(inject(&pod("old:0", json!([binary, "prestop"]))), pod(IMAGE, json!([binary, "prestop", "--kubelet"])));
}

#[test]
fn the_installer_is_not_root_in_a_pod_that_is() {
    let mut before = scale_set(json!({}));
    spec_mut(&mut before)["securityContext"] = json!({"runAsUser": 0});
    assert_eq!(spec(&inject(&before))["initContainers"][0]["securityContext"]["runAsUser"], 65532);
}
