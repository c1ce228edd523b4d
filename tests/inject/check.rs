//! What `inject --check` finds in the runner's container.

use std::fs;

use crate::filter::*;

fn supervised(runner_fields: Value, pod_fields: Value) -> Value {
    let mut set = inject(&scale_set(json!({})));
    spec_mut(&mut set)["containers"][0] = with(container(&set, 0).clone(), runner_fields);
    *spec_mut(&mut set) = with(spec(&set).clone(), pod_fields);
    set
}

#[test]
fn a_list_of_pods_gives_a_line_for_each_unprotected_runner_and_a_sum() {
    let pod = |name: &str, set: &Value, phase: &str| {
        let metadata = json!({"name": name, "namespace": "arc", "uid": name});
        json!({"kind": "Pod", "metadata": metadata, "spec": spec(set), "status": {"phase": phase}})
    };
    let (bare, good) = (scale_set(json!({})), supervised(json!({}), json!({})));
    let listener = workload("Deployment", json!({"containers": [{"name": "listener", "image": "controller"}]}));
    let items = [
        pod("good", &good, "Running"),
        pod("bare", &bare, "Running"),
        pod("ended", &bare, "Succeeded"),
        pod("listener", &listener, "Running"),
    ];
    let outcome = run(&["--check"], json!({"kind": "List", "items": items}).to_string());
    let lines: Vec<_> = outcome.stdout.lines().collect();
    assert_eq!((outcome.code, lines.len()), (1, 2), "{outcome:?}");
    assert_says(lines[0], &["Pod arc/bare (document 1, line 1): unprotected", "`inject`"]);
    assert_eq!(lines[1], "runners: 1 protected, 1 with faults, 0 in doubt, 0 left out");
}

#[test]
fn a_jit_runner_under_the_hook_needs_a_smaller_reserve() {
    let short = |kind: &str, timeout: &str| {
        let own = runner(json!({"env": env(&[("RUNNER_GRACEFUL_STOP_TIMEOUT", timeout)])}));
        let before = workload(kind, json!({"terminationGracePeriodSeconds": 30, "containers": [own]}));
        serde_json::from_str::<Value>(&inject_text(&[], before.to_string()).stdout).unwrap()
    };
    assert_eq!(faults(&short("AutoscalingRunnerSet", "26")), [""; 0]);
    assert_one_fault(&short("AutoscalingRunnerSet", "27"), &["leaves a job only 26s"]);
    assert_one_fault(&short("Deployment", "26"), &["leaves a job only 15s"]);
}

#[test]
fn each_mistake_is_named_with_its_remedy() {
    let (none, variables) = (|| json!({}), |pairs: &[_]| json!({"env": env(pairs)}));
    let period = |seconds: Value| json!({"terminationGracePeriodSeconds": seconds});
    let script = |script: &str| json!({"command": ["bash", "-c"], "args": [script]});
    let looping = "while pgrep Runner.Worker; do sleep 1; done; exec runner-supervisor prestop --kubelet";
    let cases: [(Value, Value, &[&str]); _] = [
        (none(), period(json!(600)), &["disagrees", "is 3600 s", "is 600", "make them equal"]),
        (none(), period(json!(null)), &["disagrees", "is 30,"]),
        (variables(&[]), period(json!(null)), &["grace period of 30 s", "set terminationGracePeriodSeconds"]),
        (variables(&[(COPY, "0")]), period(json!(0)), &["of 0 s leaves a job no time", "the longest job"]),
        (variables(&[(COPY, "4")]), period(json!(4)), &["of 4 s leaves a job no time"]),
        (variables(&[(COPY, "an hour")]), none(), &["cannot read", "set it to 3600"]),
        (variables(&[(COPY, "pod")]), json!({"automountServiceAccountToken": false}), &["no token"]),
        (variables(&[("RUNNER_GRACEFUL_STOP_TIMEOUT", "2h")]), none(), &["leaves a job only", "to 7215"]),
        (none(), json!({"volumes": []}), &["lacks it", "all of its values"]),
        (none(), json!({"initContainers": []}), &["no init container fills"]),
        (json!({"lifecycle": null}), none(), &["lacks the preStop hook"]),
        (pre_stop(json!({"exec": {"command": [BINARY, "prestop"]}})), none(), &["prestop --kubelet"]),
        (script("setup; runner-supervisor; more"), none(), &["a shell stays in front", "exec runner-supervisor"]),
        (script("setup;/bin/runner-supervisor"), none(), &["a shell stays in front"]),
        (pre_stop(json!({"exec": {"command": ["sh", "-c", looping]}})), none(), &["own preStop hook runs before"]),
        (script("runner-supervisor | tee log"), none(), &["a shell stays in front"]),
        (script("setup\n/usr/bin/runner-supervisor -- ./run.sh &\nwait"), none(), &["a shell stays in front"]),
        (json!({"command": ["/home/runner/run.sh"]}), none(), &["unprotected"]),
    ];
    for (runner_fields, pod_fields, says) in cases {
        assert_one_fault(&supervised(runner_fields, pod_fields), says);
    }
}

#[test]
fn a_misspelt_variable_is_named_unless_it_may_be_the_wrapped_scripts_own() {
    let with_variable = |name: &str, command: Value| {
        supervised(json!({"command": command, "env": env(&[(COPY, "3600"), (name, "60")])}), json!({}))
    };
    let (managed, wrapped) = (|| json!([BINARY]), || json!([BINARY, "--", "/start.sh"]));
    for command in [managed(), wrapped()] {
        let set = with_variable("RUNNER_TERMINATION_GRACE_PERIOD_SECONDS", command);
        assert_one_fault(&set, &["PERIOD_SECONDS is not a setting", "did you mean RUNNER_TERMINATION_GRACE_PERIOD?"]);
    }
    assert_one_fault(&with_variable("RUNNER_LABEL", managed()), &["did you mean RUNNER_LABELS?"]);
    assert_eq!(run(&["--check"], with_variable("RUNNER_LABEL", wrapped()).to_string()).code, 0);
}

#[test]
fn an_audit_that_finds_no_runner_does_not_pass() {
    assert_eq!(run(&["--check"], "").code, 2);
    let at_zero = run(&["--check"], "apiVersion: v1\nitems: []\nkind: List\n");
    assert_eq!(at_zero.code, 1);
    assert_says(&at_zero.stdout, &["found no runner", "check its AutoscalingRunnerSet"]);
}

#[test]
fn a_runner_whose_image_may_start_the_supervisor_is_in_doubt() {
    let report = run(&["--check"], supervised(json!({"command": null}), json!({})).to_string()).stdout;
    assert_says(&report, &["only its hook suggests", "0 protected", "1 in doubt"]);
}

#[test]
fn the_examples_are_protected_and_need_no_change() {
    for name in ["deployment", "job", "runner-deployment", "runner-set", "scaled-job"] {
        let example = fs::read_to_string(format!("{}/deploy/{name}.yaml", env!("CARGO_MANIFEST_DIR"))).unwrap();
        assert_eq!(run(&["--check"], &example).stdout, "runners: 1 protected, 0 with faults, 0 in doubt, 0 left out\n");
        assert_eq!(inject_text(&[], &example).stdout, example, "{name}");
    }
}

#[test]
fn an_exec_probe_or_a_hook_of_ones_own_beside_a_credential_is_named() {
    let pat = json!({"name": "GITHUB_PAT", "valueFrom": {"secretKeyRef": {"name": "github", "key": "token"}}});
    let exec = json!({"exec": {"command": [BINARY, "status", "--ready"]}});
    let report = |fields| run(&["--check"], supervised(fields, json!({})).to_string()).stdout;
    for probe in ["startupProbe", "readinessProbe", "livenessProbe"] {
        let manifest = supervised(json!({"env": [pat], probe: exec}), json!({}));
        assert_one_fault(&manifest, &[probe, "GITHUB_PAT", "RUNNER_HTTP_ADDR", "httpGet"]);
    }
    let whole_secret = json!({"envFrom": [{"secretRef": {"name": "github"}}], "livenessProbe": exec});
    assert_says(&report(whole_secret), &["envFrom", "httpGet", "1 in doubt"]);
    let own_hook = pre_stop(json!({"exec": {"command": [BINARY, "prestop", "--kubelet", "--", "flush"]}}));
    assert_says(&report(with(own_hook, json!({"env": [pat]}))), &["own preStop hook has GITHUB_PAT", "1 in doubt"]);
    for harmless in
        [json!({"livenessProbe": exec}), json!({"env": [pat], "livenessProbe": {"httpGet": {"port": 9478}}})]
    {
        assert_says(&report(harmless), &["1 protected"]);
    }
}

#[test]
fn a_secret_in_place_of_the_grace_period_is_not_shown() {
    let manifest = supervised(json!({"env": env(&[(COPY, "ghp_canary")])}), json!({})).to_string();
    for outcome in [run(&["--check"], &manifest), inject_text(&[], &manifest)] {
        assert!(!format!("{outcome:?}").contains("canary"), "{outcome:?}");
    }
}
