//! The pods that `inject` does not change.

use crate::filter::*;

fn deployment(runner_fields: Value, pod_fields: Value) -> Value {
    workload("Deployment", with(json!({"containers": [runner(runner_fields)]}), pod_fields))
}

#[track_caller]
fn assert_left_and_named(manifest: &Value, reason: &str) {
    let outcome = inject_text(&[], manifest.to_string());
    assert_eq!(outcome.stdout, manifest.to_string());
    assert_says(&outcome.stderr, &["ci (document 1, line 1): left out, since", reason]);
    assert_says(
        &run(&["--check"], outcome.stdout).stdout,
        &[reason, "0 protected, 0 with faults, 0 in doubt, 1 left out"],
    );
}

#[test]
fn a_pod_that_opts_out() {
    let mut labelled = scale_set(json!({}));
    labelled["spec"]["template"]["metadata"] = json!({"labels": {"runner-supervisor/inject": "false"}});
    assert_left_and_named(&labelled, "runner-supervisor/inject");
    assert_eq!(run(&["--check"], labelled.to_string()).code, 0);
}

#[test]
fn a_pod_with_any_sign_of_windows() {
    let (none, command) = (|| json!({}), |program: &str| json!({"command": [program]}));
    let tolerant = || json!({"tolerations": [{"key": "os", "value": "Windows"}]});
    for (runner_fields, pod_fields) in [
        (none(), json!({"nodeSelector": {"kubernetes.io/os": "windows"}})),
        (command("run.cmd"), none()),
        (command("C:\\runner\\run"), none()),
        (command("pwsh.exe"), none()),
        (with(command("run"), json!({"volumeMounts": [{"name": "w", "mountPath": "C:/w"}]})), none()),
        (json!({"command": null, "image": "team/runner:ltsc2022"}), none()),
        (command("run"), tolerant()),
        (command("run"), json!({"runtimeClassName": "windows-2022"})),
    ] {
        assert_left_and_named(&deployment(runner_fields, pod_fields), "Windows");
    }
    assert_eq!(container(&inject(&deployment(none(), tolerant())), 0)["command"][0], BINARY);
}

#[test]
fn an_init_that_must_be_pid_1() {
    for (command, init) in [
        (json!(["/init"]), "s6-overlay"),
        (json!(["sh", "-c", "setup && exec /init ./run.sh"]), "s6-overlay"),
        (json!(["/sbin/init"]), "systemd"),
        (json!(["/usr/lib/systemd/systemd", "--system"]), "systemd"),
    ] {
        assert_left_and_named(&scale_set(json!({"command": command})), init);
    }
    let script = json!({"command": ["sh", "-c", "ls /init; exec ./run.sh"]});
    assert_eq!(container(&inject(&scale_set(script)), 0)["command"][0], BINARY);
}

#[test]
fn the_runner_of_another_system_unless_the_user_names_it() {
    for (fields, system) in [
        (json!({"image": "docker.io/gitea/act_runner:0.2", "command": null}), "Gitea"),
        (json!({"command": ["sh", "-c", "sleep 5; forgejo-runner daemon"]}), "Forgejo"),
        (json!({"image": "gitlab/gitlab-runner", "command": ["/entrypoint"]}), "GitLab"),
        (json!({"command": ["./start.sh"], "env": env(&[("AZP_URL", "a")])}), "Azure Pipelines"),
    ] {
        let manifest = deployment(fields, json!({}));
        assert_left_and_named(&manifest, system);
        assert_eq!(run(&["--check"], manifest.to_string()).code, 1, "no runner of GitHub's was found");
    }
    let named = deployment(json!({"command": ["./start.sh"], "env": env(&[("AZP_URL", "a")])}), json!({}));
    assert_says(&inject_text(&["--container", "runner"], named.to_string()).stdout, &[BINARY]);
    let from_a_gitea = deployment(json!({"image": "gitea.example.com/ci/runner", "command": ["/start"]}), json!({}));
    assert_eq!(container(&inject(&from_a_gitea), 0)["command"][0], BINARY);
}

#[test]
fn a_jobs_own_pod_is_no_runner_whatever_its_image() {
    let job = json!({"name": "job", "image": "actions-runner", "command": ["tail"], "env": env(&[("CI", "true")])});
    let metadata = json!({"name": "ci-workflow", "labels": {"runner-pod": "ci"}});
    let list = json!({"kind": "List", "items": [
        {"kind": "Pod", "metadata": metadata, "spec": {"containers": [job]}},
        inject(&scale_set(json!({}))),
    ]});
    assert_eq!(inject(&list), list);
    assert_eq!(summary(&list), "1 protected, 0 with faults, 0 in doubt, 0 left out");
}
