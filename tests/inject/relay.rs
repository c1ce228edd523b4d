//! How `inject` wires a runner to its node's relay, and what `--check` finds in that wiring.

use crate::filter::*;

const NOTICE: &str = "RUNNER_STOP_NOTICE";

fn from_field(name: &str, path: &str) -> Value {
    json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": path}}})
}

fn notice(value: &str) -> Value {
    json!({"name": NOTICE, "value": value})
}

pub fn wiring() -> [Value; 3] {
    let (address, uid) = (from_field("RUNNER_NODE_IP", "status.hostIP"), from_field("RUNNER_POD_UID", "metadata.uid"));
    [address, notice("node:$(RUNNER_NODE_IP)"), uid]
}

/// The runner's variables, without the copy of the grace period.
fn variables(workload: &Value) -> Vec<Value> {
    container(workload, 0)["env"].as_array().unwrap().iter().filter(|entry| entry["name"] != COPY).cloned().collect()
}

#[test]
fn every_kind_of_input_is_wired_and_no_relay_takes_that_out_again() {
    let stock = json!({"containers": [runner(json!({}))]});
    let keda = json!({"kind": "ScaledJob", "spec": {"jobTargetRef": {"template": {"spec": stock}}}});
    let inputs = [
        (scale_set(json!({})), "/spec/template/spec/containers/0/env"),
        (workload("Deployment", stock.clone()), "/spec/template/spec/containers/0/env"),
        (workload("RunnerSet", json!({})), "/spec/template/spec/containers/0/env"),
        (workload("RunnerDeployment", json!({})), "/spec/template/spec/env"),
        (keda, "/spec/jobTargetRef/template/spec/containers/0/env"),
        (json!({"githubConfigUrl": "u", "containerMode": {"type": "kubernetes"}}), "/template/spec/containers/0/env"),
    ];
    for (input, path) in inputs {
        let (wired, unwired) = (inject(&input), inject_with(&["--no-relay"], &input));
        assert_eq!(wired.pointer(path).unwrap().as_array().unwrap()[..3], wiring(), "{input}");
        assert!(!unwired.to_string().contains("RUNNER_NODE_IP"), "{unwired}");
        assert_eq!(inject_with(&["--no-relay"], &wired), unwired);
        // A version from before the relay wrote what --no-relay writes.
        assert!(inject(&unwired).pointer(path).unwrap().as_array().unwrap().ends_with(&wiring()), "{input}");
    }
}

#[test]
fn no_relay_leaves_the_other_lines_of_a_file_as_they_were() {
    let values = "githubConfigUrl: u\ntemplate:\n  spec:\n    containers:\n    - name: runner\n      \
        command: [run.sh]\n      env:\n      # Ours.\n      - {name: A, value: 'b'} # Kept.\n";
    let (wired, unwired) = (inject_text(&[], values).stdout, inject_text(&["--no-relay"], values).stdout);
    assert_eq!(inject_text(&["--no-relay"], wired).stdout, unwired);
}

#[test]
fn a_source_of_the_runners_own_stays_and_gets_the_uid_if_it_may_be_a_relay() {
    let [address, _, uid] = wiring();
    let hidden = json!({"name": NOTICE, "valueFrom": {"configMapKeyRef": {"name": "ci", "key": "notice"}}});
    let by_hand = [from_field("NODE_IP", "status.hostIP"), notice("http://$(NODE_IP):9479")];
    let other_port = notice("http://$(RUNNER_NODE_IP):80");
    let cases = [
        (vec![notice("aws")], vec![notice("aws")]),
        (vec![notice("off")], vec![notice("off")]),
        (vec![notice("")], vec![notice("")]),
        (by_hand.to_vec(), [&by_hand[..], std::slice::from_ref(&uid)].concat()),
        (vec![hidden.clone()], vec![hidden, uid.clone()]),
        (vec![other_port.clone(), address.clone()], vec![address, other_port, uid]),
    ];
    for (own, expected) in cases {
        for options in [&[][..], &["--no-relay"]] {
            assert_eq!(variables(&inject_with(options, &scale_set(json!({"env": own})))), expected);
        }
    }
    let outcome = inject_text(&["--no-relay"], scale_set(json!({"env": by_hand})).to_string());
    assert_says(&outcome.stderr, &["names a relay", "--no-relay leaves it"]);
}

#[test]
fn a_source_from_the_command_line_replaces_the_wiring_of_an_earlier_pass() {
    for input in [scale_set(json!({})), inject(&scale_set(json!({})))] {
        assert_eq!(variables(&inject_with(&["--env", "RUNNER_STOP_NOTICE=gcp:90s"], &input)), [notice("gcp:90s")]);
        assert_eq!(variables(&inject_with(&["--env", "RUNNER_STOP_NOTICE=node:$(RUNNER_NODE_IP)"], &input)), wiring());
    }
}

#[test]
fn a_source_that_env_from_may_give_is_not_hidden() {
    let [address, _, uid] = wiring();
    let with_prefix = |prefix: Value| scale_set(json!({"envFrom": [{"prefix": prefix, "secretRef": {"name": "ci"}}]}));
    for prefix in [json!(null), json!("RUNNER_")] {
        let wired = inject(&with_prefix(prefix));
        assert_eq!(variables(&wired), [address.clone(), uid.clone()]);
        assert!(variables(&inject_with(&["--no-relay"], &wired)).is_empty());
    }
    assert_eq!(variables(&inject(&with_prefix(json!("APP_")))), wiring());
}

#[test]
fn no_relay_keeps_a_variable_that_the_user_has_come_to_use() {
    let [address, notice, uid] = wiring();
    let own = json!({"name": "STATSD", "value": "$(RUNNER_NODE_IP):8125"});
    let wired = scale_set(json!({"env": [address, notice, uid, own]}));
    assert_eq!(variables(&inject_with(&["--no-relay"], &wired)), [address, own]);
}

#[test]
fn check_names_broken_wiring() {
    let [address, ours, uid] = wiring();
    let by_hand = notice("http://$(NODE_IP):9479");
    let cases: [(Value, &[&str], bool); _] = [
        (json!([ours, address, uid]), &["$(RUNNER_NODE_IP)", "only from an earlier variable", "before it"], true),
        (json!([ours, uid]), &["put RUNNER_NODE_IP, from the field status.hostIP"], true),
        (json!([address, ours]), &["RUNNER_POD_UID", "metadata.uid", "`inject` adds"], true),
        (json!([by_hand, from_field("NODE_IP", "status.hostIP"), uid]), &["put NODE_IP,"], false),
        (json!([address, ours, {"name": "RUNNER_POD_UID", "value": "1"}]), &["metadata.uid"], false),
        (json!([address, ours, from_field("RUNNER_POD_UID", "metadata.name")]), &["fieldPath to metadata.uid"], false),
        (json!([from_field("RUNNER_NODE_IP", "status.podIP"), ours, uid]), &["fieldPath to status.hostIP"], false),
    ];
    for (broken, parts, is_mended) in cases {
        let mut set = inject(&scale_set(json!({})));
        spec_mut(&mut set)["containers"][0]["env"] = broken;
        assert_one_fault(&set, parts);
        let outcome = inject_text(&[], set.to_string());
        assert_eq!(outcome.stderr.is_empty(), is_mended, "{outcome:?}");
    }
}
