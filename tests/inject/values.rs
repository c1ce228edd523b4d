//! The values of ARC's chart: bare, and inside the objects of Flux and Argo CD. `tests/cluster` renders them.

use crate::filter::*;

pub const URL: &str = "githubConfigUrl: https://github.example/my-org\n";
pub const RUNNER: &str = "\
# The pod.
template:
  spec:
    containers:
      - name: runner
        image: team/ci:7   # pinned
        command: [\"/home/runner/run.sh\"]  # as ARC has it

maxRunners: 5
";
const PROTECTED: &str = "1 protected, 0 with faults, 0 in doubt, 0 left out";
const FLUX: &str = "\
apiVersion: helm.toolkit.fluxcd.io/v2
kind: HelmRelease
metadata: {name: ci}
spec:
  chart: {spec: {chart: gha-runner-scale-set}}
";
const ARGO: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: Application
metadata: {name: ci}
spec:
  source:
    chart: gha-runner-scale-set
";
const ARGO_SET: &str = "\
apiVersion: argoproj.io/v1alpha1
kind: ApplicationSet
spec:
  template:
    spec:
      sources:
        - {chart: gha-runner-scale-set-controller}
        - repoURL: oci://registry.example.com/charts/gha-runner-scale-set
          path: .
          helm:
";

pub fn indented(text: &str, width: usize) -> String {
    text.lines().map(|line| format!("{:width$}{line}\n", "", width = if line.is_empty() { 0 } else { width })).collect()
}

fn injected(input: impl AsRef<[u8]>) -> String {
    inject_text(&[], input).stdout
}

fn in_flux(more: &str, values: &str) -> String {
    format!("{FLUX}{more}  values:\n{}", indented(values, 4))
}

#[test]
fn only_the_command_changes_and_the_rest_is_added() {
    let before = format!("{URL}{RUNNER}");
    let after = injected(&before);
    let mut lines = after.lines();
    for line in before.lines().filter(|line| !line.contains("command")) {
        assert!(lines.any(|kept| kept == line), "{line:?} is gone from:\n{after}");
    }
    let command = after.lines().find(|line| line.contains("run.sh")).unwrap();
    assert_says(command, &[BINARY, "--", "\"/home/runner/run.sh\"]  # as ARC has it"]);
    assert_eq!((run(&["--check"], &before).code, summary(&after)), (1, PROTECTED.into()));
}

#[test]
fn each_tool_gets_the_same_values_in_its_own_place() {
    let (before, after) = (format!("{URL}{RUNNER}"), injected(format!("{URL}{RUNNER}")));
    let by_reference = FLUX.replace("chart: {spec: {chart: gha-runner-scale-set}}", "chartRef: {name: arc}");
    for (head, width) in [
        (format!("{FLUX}  values:\n"), 4),
        (format!("{by_reference}  values:\n"), 4),
        (format!("{ARGO}    helm:\n      valuesObject:\n"), 8),
        (format!("{ARGO}    helm:\n      values: |\n"), 8),
        (format!("{ARGO_SET}            valuesObject:\n"), 14),
        (format!("{ARGO_SET}            values: |-\n"), 14),
        ("helmCharts:\n  - name: gha-runner-scale-set\n    valuesInline:\n".into(), 6),
        ("gha-runner-scale-set:\n".into(), 2),
        ("an-alias:\n".into(), 2),
    ] {
        let whole = |values: &str| format!("{head}{}", indented(values, width));
        assert_eq!(injected(whole(&before)), whole(&after));
        assert_eq!((run(&["--check"], whole(&before)).code, summary(whole(&after))), (1, PROTECTED.into()), "{head}");
    }
}

#[test]
fn the_placeholders_of_an_application_set_stay() {
    let placeholders = "githubConfigUrl: {{ .url }}/org\nrunnerScaleSetName: {{name}}\n";
    let whole = |values: &str| format!("{ARGO_SET}            values: |\n{}", indented(values, 14));
    let after = injected(format!("{URL}{RUNNER}")).replace(URL, placeholders);
    assert_eq!(injected(whole(&format!("{placeholders}{RUNNER}"))), whole(&after));

    let outcome = inject_text(&[], whole(&format!("containerMode: {{type: '{{{{mode}}}}'}}\n{RUNNER}")));
    assert_says(&outcome.stderr, &["containerMode is filled in later"]);
    assert_refused(whole(&format!("{URL}{{{{- if .big }}}}\n{RUNNER}")), &["ApplicationSet", "of this text"]);
}

#[test]
fn values_with_no_containers_start_from_the_charts_own() {
    for before in [URL.to_owned(), FLUX.into(), ARGO.into()] {
        let after = injected(&before);
        assert!(after.starts_with(&before), "{after}");
        assert_says(&after, &["ghcr.io/actions/actions-runner:latest", "/home/runner/run.sh"]);
        assert_eq!((run(&["--check"], &before).code, summary(&after)), (1, PROTECTED.into()));
    }
    assert_says(&inject_text(&[], URL).stderr, &["default runner", "another file"]);
}

#[test]
fn the_container_mode_counts_though_the_chart_adds_its_parts_later() {
    let in_mode = |mode: &str| inject_text(&[], format!("containerMode:\n  type: {mode}\n{RUNNER}"));
    for mode in ["kubernetes", "kubernetes-novolume"] {
        let after = in_mode(mode).stdout;
        assert_says(&after, &["stop-job-pods", "ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE"]);
        assert!(!after.contains("ACTIONS_RUNNER_CONTAINER_HOOKS"), "{after}");
        assert_eq!(summary(after), PROTECTED);
    }
    let dind = in_mode("dind");
    assert!(!dind.stdout.contains("dind-sock"), "{dind:?}");
    assert_says(&dind.stderr, &["values cannot reach the dind container", "31+"]);

    let parameter = "    helm:\n      parameters: [{name: containerMode.type, value: kubernetes}]\n";
    assert_says(&injected(format!("{ARGO}{parameter}")), &["stop-job-pods"]);
}

#[test]
fn no_list_is_written_over_one_that_may_be_elsewhere() {
    let secret = "  valuesFrom: [{kind: Secret, name: more}]\n";
    let parameter =
        format!("{ARGO}    helm:\n      parameters:\n        - {{name: 'template.spec.volumes[0].name', value: a}}\n");
    for (before, place) in [
        (in_flux(secret, URL), "containers, initContainers, volumes may be set in the Secret more"),
        (in_flux(secret, RUNNER), "the pod's initContainers, volumes may be set in the Secret more"),
        (
            in_flux("  valuesFrom: [{kind: ConfigMap, name: more}]\n", RUNNER),
            "ConfigMap more, which is not in the input",
        ),
        (parameter, "the parameter template.spec.volumes[0].name"),
    ] {
        let outcome = inject_text(&[], &before);
        assert_eq!((&outcome.stdout, run(&["--check"], &before).code), (&before, 1));
        assert_says(&outcome.stderr, &[place]);
    }

    let with_lists = RUNNER.replace("  spec:\n", "  spec:\n    volumes: []\n    initContainers: []\n");
    assert_eq!(summary(injected(in_flux(secret, &with_lists))), "0 protected, 0 with faults, 1 in doubt, 0 left out");
    let token = "  valuesFrom: [{kind: Secret, name: github, targetPath: githubConfigSecret.github_token}]\n";
    assert_eq!(summary(injected(in_flux(token, RUNNER))), PROTECTED);
}

#[test]
fn values_in_a_config_map_are_changed_there() {
    let whole = |values: &str| {
        let release = in_flux("  valuesFrom: [{kind: ConfigMap, name: more}]\n", URL);
        format!(
            "kind: ConfigMap\nmetadata: {{name: more}}\ndata:\n  values.yaml: |\n{}---\n{release}",
            indented(values, 4)
        )
    };
    assert_eq!(injected(whole(RUNNER)), whole(&injected(RUNNER)));
}

#[test]
fn the_values_of_other_charts_are_passed_on() {
    let other_chart = in_flux("", &format!("{URL}{RUNNER}")).replace("gha-runner-scale-set", "our-own-runners");
    let controller = in_flux("", "replicaCount: 2\n").replace("scale-set", "scale-set-controller");
    for before in [other_chart, controller, "replicaCount: 2\n".into(), "- op: add\n".into()] {
        let outcome = inject_text(&[], &before);
        assert_eq!((&outcome.stdout, run(&["--check"], &before).code), (&before, 1));
        assert_says(&outcome.stderr, &["found no runner"]);
    }
}

#[test]
fn values_that_cannot_be_right_are_refused() {
    assert_refused(format!("{URL}template:\n  spec: 3\n"), &["line 3: values: spec must be a map"]);
    assert_refused(
        RUNNER.replace("name: runner", "name: main").replace("run.sh", "go"),
        &["no container named runner"],
    );
    assert_refused(format!("{ARGO}    helm: {{values: [a]}}\n").replace("values", "valuesObject"), &["must be a map"]);
    assert_refused(format!("spec:\n  {URL}"), &["a spec but no kind"]);
    assert_refused("scaleset: {name: ci}\nauth: {url: a}\n", &["experimental chart", "post-renderer"]);
}

#[test]
fn a_patch_of_what_the_chart_renders_leaves_the_pod_in_doubt() {
    let values = format!("{URL}{RUNNER}");
    let flux = |more: &str| in_flux(&format!("  postRenderers: [{{kustomize: {{{more}}}}}]\n"), &values);
    let kustomization = |more: &str| {
        format!("{more}\nhelmCharts:\n  - name: gha-runner-scale-set\n    valuesInline:\n{}", indented(&values, 6))
    };
    let patch = |kind: &str| format!("patches: [{{path: a.yaml, target: {{kind: {kind}}}}}]");
    for release in [&flux as &dyn Fn(&str) -> String, &kustomization] {
        for more in [&patch("AutoscalingRunnerSet"), &patch("'Auto.*'"), "patchesStrategicMerge: [a.yaml]"] {
            let outcome = inject_text(&[], release(more));
            assert_says(&outcome.stderr, &["is patched after", "check the running pods"]);
            assert_says(&outcome.stdout, &[BINARY]);
            assert_says(&summary(outcome.stdout), &["0 protected, 0 with faults, 1 in doubt"]);
        }
        for more in [&patch("Role"), "images: []"] {
            assert_says(&summary(injected(release(more))), &[PROTECTED]);
        }
    }
}
