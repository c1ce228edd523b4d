//! What `inject` does to a runner in Kubernetes mode, whose jobs run in pods of their own.

use crate::filter::*;

const TEMPLATE: &str = "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE";

fn in_kubernetes_mode(more: &[(&str, &str)]) -> Value {
    let mut variables = env(&[&[("ACTIONS_RUNNER_CONTAINER_HOOKS", "/home/runner/k8s/index.js")], more].concat());
    let own_name =
        json!({"name": "ACTIONS_RUNNER_POD_NAME", "valueFrom": {"fieldRef": {"fieldPath": "metadata.name"}}});
    variables.as_array_mut().unwrap().push(own_name);
    scale_set(json!({"env": variables}))
}

fn with_own_template() -> Value {
    let mut set = in_kubernetes_mode(&[(TEMPLATE, "/templates/job.yaml")]);
    spec_mut(&mut set)["containers"][0]["volumeMounts"] = json!([{"name": "t", "mountPath": "/templates"}]);
    let source = json!({"name": "job-pod", "items": [{"key": "content", "path": "job.yaml"}]});
    spec_mut(&mut set)["volumes"] = json!([{"name": "t", "configMap": source}]);
    set
}

fn beside_its_config_map(set: &Value, template: &str) -> Value {
    let config_map = json!({"kind": "ConfigMap", "metadata": {"name": "job-pod"}, "data": {"content": template}});
    json!({"kind": "List", "items": [config_map, set]})
}

#[test]
fn the_jobs_pod_gets_the_runners_grace_period_and_follows_a_change() {
    let template =
        |set: &Value| set["spec"]["template"]["metadata"]["annotations"]["runner-supervisor/job-pod"].clone();
    let mut after = inject(&in_kubernetes_mode(&[]));
    assert_eq!(template(&after), r#"{"spec":{"terminationGracePeriodSeconds":3600}}"#);
    assert_eq!(container(&after, 0)["env"][6], env(&[(TEMPLATE, "/opt/runner-supervisor-job-pod/template.json")])[0]);

    spec_mut(&mut after)["terminationGracePeriodSeconds"] = json!(7200);
    assert_eq!(template(&inject(&after)), r#"{"spec":{"terminationGracePeriodSeconds":7200}}"#);
}

#[test]
fn check_names_a_missing_template() {
    let mut after = inject(&in_kubernetes_mode(&[]));
    spec_mut(&mut after)["containers"][0]["env"]
        .as_array_mut()
        .unwrap()
        .retain(|variable| variable["name"] != TEMPLATE);
    assert_one_fault(&after, &["the job's own pod after 30 s", TEMPLATE]);
}

#[test]
fn a_container_beside_the_runner_stops_the_jobs_pod() {
    let namespace = ("ACTIONS_RUNNER_KUBERNETES_NAMESPACE", "jobs");
    let mut after = inject(&in_kubernetes_mode(&[namespace]));
    let stopper = container(&after, 1);
    assert_eq!((&stopper["image"], &stopper["args"]), (&json!(IMAGE), &json!(["stop-job-pods"])));
    assert_eq!(stopper["env"][0]["valueFrom"]["fieldRef"]["fieldPath"], "metadata.name");
    assert_eq!(stopper["env"][1], env(&[namespace])[0]);
    assert_eq!(summary(&after), "1 protected, 0 with faults, 0 in doubt, 0 left out");
    assert!(!run(&["--image", "other:2"], after.to_string()).stdout.contains(IMAGE));

    spec_mut(&mut after)["containers"].as_array_mut().unwrap().pop();
    assert_one_fault(&after, &["goes on running", "stop-job-pods"]);
}

#[test]
fn an_account_that_takes_the_place_of_arcs_own_is_a_fault() {
    let mut after = inject(&in_kubernetes_mode(&[]));
    assert_eq!(spec(&after)["serviceAccountName"], Value::Null);
    spec_mut(&mut after)["serviceAccountName"] = json!("guarded-runner");
    assert_one_fault(&after, &["no job's pod can be created", "remove serviceAccountName"]);
}

#[test]
fn a_template_of_the_users_own_is_extended_if_it_is_in_the_input() {
    let own = "# Ours.\nspec:\n  containers:\n    - name: $job\n";
    let after = inject(&beside_its_config_map(&with_own_template(), own));
    assert_eq!(after["items"][0]["data"]["content"], format!("{own}  terminationGracePeriodSeconds: 3600\n"));
    assert_eq!(container(&after["items"][1], 0)["env"][1]["value"], "/templates/job.yaml");

    let short = "spec: {terminationGracePeriodSeconds: 60}";
    assert_one_fault(&beside_its_config_map(&after["items"][1], short), &["after 60 s"]);
}

#[test]
fn one_that_is_not_is_named_as_a_doubt() {
    let outcome = inject_text(&[], with_own_template().to_string());
    assert_says(&outcome.stderr, &["is not in the input", "spec.terminationGracePeriodSeconds: 3600"]);
    assert_says(&run(&["--check"], outcome.stdout).stdout, &["give its ConfigMap too", "0 protected", "1 in doubt"]);
}
