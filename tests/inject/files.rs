//! `inject FILE… --write`, and releases whose values are spread over several files.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use crate::filter::*;
use crate::values::{RUNNER, URL, indented};

struct Repository(tempfile::TempDir);

impl Repository {
    fn with(files: &[(&str, &str)]) -> Self {
        let dir = tempfile::tempdir().unwrap();
        for (name, text) in files {
            fs::create_dir_all(dir.path().join(name).parent().unwrap()).unwrap();
            fs::write(dir.path().join(name), text).unwrap();
        }
        Self(dir)
    }

    fn run(&self, options: &[&str]) -> Outcome {
        outcome_of(command(options, "").current_dir(self.0.path()))
    }

    #[track_caller]
    fn write(&self, files: &[&str]) -> String {
        let outcome = self.run(&[&["--image", IMAGE, "--write"], files].concat());
        assert_eq!((outcome.code, outcome.stdout.as_str()), (0, ""), "{outcome:?}");
        outcome.stderr
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.0.path().join(name)).unwrap()
    }
}

fn application(name: &str, helm: &str) -> String {
    format!(
        "apiVersion: argoproj.io/v1alpha1\nkind: Application\nmetadata: {{name: {name}}}\nspec:\n  sources:\n    \
         - {{ref: git}}\n    - chart: gha-runner-scale-set\n      helm:\n        valueFiles: [$git/arc/base.yaml]\n{}",
        indented(helm, 8)
    )
}

#[test]
fn files_are_changed_in_place_and_keep_their_mode_and_links() {
    let (values, other) = (format!("{URL}{RUNNER}"), "resources: [a.yaml]  # no runner\n");
    let repository = Repository::with(&[("real.yaml", &values), ("other.yaml", other), ("real.yaml.new", "mine")]);
    let path = |name| repository.0.path().join(name);
    fs::set_permissions(path("real.yaml"), Permissions::from_mode(0o640)).unwrap();
    symlink("real.yaml", path("link.yaml")).unwrap();
    let printed = repository.run(&["--image", IMAGE, "link.yaml"]).stdout;
    assert_eq!(repository.read("real.yaml"), values);
    let unprotected = repository.run(&["--check", "other.yaml", "real.yaml"]);
    assert_eq!(unprotected.code, 1);
    assert_says(&unprotected.stdout, &["real.yaml: values (document 1, line 1): unprotected"]);

    let log = repository.write(&["link.yaml", "other.yaml", "real.yaml"]);
    assert_eq!(log.matches("changed").count(), 1, "{log}");
    assert_eq!(
        ["real.yaml", "other.yaml", "real.yaml.new"].map(|name| repository.read(name)),
        [&printed, other, "mine"]
    );
    assert!(path("link.yaml").is_symlink());
    assert_eq!(fs::metadata(path("real.yaml")).unwrap().permissions().mode() & 0o777, 0o640);
    assert_eq!(repository.run(&["--check", "other.yaml", "real.yaml"]).code, 0);
    assert_eq!(repository.write(&["real.yaml"]), "");
}

#[test]
fn one_bad_file_leaves_all_as_they_were() {
    let values = format!("{URL}{RUNNER}");
    let repository = Repository::with(&[("good.yaml", &values), ("dir/bad.yaml", "a: [\n")]);
    for (bad, says) in
        [("dir/bad.yaml", "dir/bad.yaml: document 1"), ("none.yaml", "none.yaml: cannot read"), ("dir", "DIR/*.yaml")]
    {
        let outcome = repository.run(&["--image", IMAGE, "--write", "good.yaml", bad]);
        assert_eq!((outcome.code, repository.read("good.yaml")), (2, values.clone()));
        assert_says(&outcome.stderr, &[says]);
    }
    assert_says(&repository.run(&["--image", IMAGE, "good.yaml", "dir/bad.yaml"]).stderr, &["add --write"]);
    assert_eq!(repository.run(&["--image", IMAGE, "--write"]).code, 2);
}

#[test]
fn each_list_is_changed_in_the_layer_that_has_the_last_word_on_it() {
    let inline = "valuesObject:\n  containerMode: {type: kubernetes}\n  template:\n    spec:\n      volumes:\n        - name: cache\n";
    let (base, app) = (format!("{URL}{RUNNER}"), application("ci", inline));
    let repository = Repository::with(&[("arc/base.yaml", &base), ("app.yaml", &app)]);

    assert_says(&repository.write(&["app.yaml"]), &["arc/base.yaml, which is not in the input", "give that too"]);
    assert_eq!(repository.read("app.yaml"), app);
    assert_eq!(repository.run(&["--check", "app.yaml"]).code, 1);

    repository.write(&["app.yaml", "arc/base.yaml"]);
    let (base, app) = (repository.read("arc/base.yaml"), repository.read("app.yaml"));
    assert_says(&base, &[BINARY, "stop-job-pods", "initContainers"]);
    assert_says(&app, &["- name: cache", "- name: runner-supervisor\n"]);
    assert!(!base.contains("volumes:") && !app.contains("ontainers:"), "{base}{app}");
    let report = repository.run(&["--check", "arc/base.yaml", "app.yaml"]).stdout;
    assert_eq!(report, "runners: 1 protected, 0 with faults, 0 in doubt, 0 left out\n");
}

#[test]
fn a_shared_file_is_changed_once_unless_its_scale_sets_need_different_changes() {
    let base = format!("{URL}{RUNNER}");
    let repository = Repository::with(&[
        ("arc/base.yaml", &base),
        ("a.yaml", &application("a", "values: 'maxRunners: 1'\n")),
        ("b.yaml", &application("b", "")),
        ("k.yaml", &application("k", "valuesObject: {containerMode: {type: kubernetes}}\n")),
    ]);
    let refused = repository.run(&["--image", IMAGE, "--write", "a.yaml", "k.yaml", "arc/base.yaml"]);
    assert_eq!((refused.code, repository.read("arc/base.yaml")), (2, base.clone()));
    assert_says(&refused.stderr, &["shares values with a scale set that needs other changes"]);

    repository.write(&["a.yaml", "b.yaml", "arc/base.yaml"]);
    assert_eq!(repository.read("arc/base.yaml"), inject_text(&[], base).stdout);
    assert_eq!(repository.read("b.yaml"), application("b", ""));
}

#[test]
fn a_file_that_may_be_laid_over_another_gets_no_containers_of_its_own() {
    let volumes = format!("{URL}template: {{spec: {{volumes: [{{name: cache}}]}}}}\n");
    let files = [("base.yaml", RUNNER), ("prod.yaml", URL), ("whole.yaml", URL), ("volumes.yaml", &volumes)];
    let repository = Repository::with(&files);
    assert_says(&repository.write(&["base.yaml", "volumes.yaml"]), &["may be set in volumes.yaml"]);
    assert_eq!(["base.yaml", "volumes.yaml"].map(|name| repository.read(name)), [RUNNER, &volumes]);

    assert_says(&repository.write(&["base.yaml", "prod.yaml"]), &["prod.yaml: values", "cannot change"]);
    assert_eq!((repository.read("base.yaml").contains(BINARY), repository.read("prod.yaml")), (true, URL.into()));

    repository.write(&["prod.yaml", "whole.yaml"]);
    assert!(repository.read("prod.yaml").contains(BINARY) && repository.read("whole.yaml").contains(BINARY));
}

#[test]
fn a_kustomization_names_its_values_from_its_own_directory() {
    let kustomization = "helmCharts:\n  - name: gha-runner-scale-set\n    valuesFile: ../values.yaml\n    valuesInline:\n      containerMode: {type: kubernetes}\n";
    let repository = Repository::with(&[("arc/prod/kustomization.yaml", kustomization), ("arc/values.yaml", RUNNER)]);
    repository.write(&["arc/prod/kustomization.yaml", "arc/values.yaml"]);
    assert_eq!(repository.read("arc/prod/kustomization.yaml"), kustomization);
    assert_says(&repository.read("arc/values.yaml"), &["stop-job-pods"]);
}

#[test]
fn a_kustomize_patch_of_a_helm_release_is_a_layer_over_it() {
    let release = |spec: &str, values: &str| {
        format!("kind: HelmRelease\nmetadata: {{name: ci}}\nspec:\n{spec}  values:\n{}", indented(values, 4))
    };
    let base = release("  chart: {spec: {chart: gha-runner-scale-set}}\n", RUNNER);
    let small = release("  chart: {spec: {version: 0.14.2}}\n", "maxRunners: 1\n");
    let cached = release("", "template: {spec: {volumes: [{name: cache}]}}\n");
    let repository = Repository::with(&[("base.yaml", &base), ("small.yaml", &small), ("cached.yaml", &cached)]);
    assert_says(&repository.write(&["small.yaml"]), &["the HelmRelease that this one patches"]);

    let all = ["small.yaml", "cached.yaml", "base.yaml"];
    repository.write(&all);
    assert_eq!(repository.read("small.yaml"), small);
    assert_says(&repository.read("cached.yaml"), &["{name: cache}, {name: runner-supervisor,"]);
    assert_says(&repository.run(&[&["--check"], &all[..]].concat()).stdout, &["3 protected"]);
}

/// The end of a file from SOPS 3.13, with its keys left out. The MAC covers every value, also those in plain text.
const SOPS: &str = "sops:\n    mac: ENC[AES256_GCM,data:4V6Y,iv:xlJQ,tag:V7We,type:str]\n    version: 3.13.1\n";
const ENCRYPTED: &str = "ENC[AES256_GCM,data:Ns3G,iv:74bd,tag:YKBd,type:str]";

#[test]
fn a_file_that_sops_has_encrypted_is_never_changed() {
    let hidden_runner = RUNNER.replace("name: runner", &format!("name: {ENCRYPTED}")).replace("command", "x");
    let release = application("a", "valuesObject: {}").replace("valueFiles: [$git/arc/base.yaml]", "");
    let manifest = scale_set(serde_json::json!({})).to_string().replacen('{', r#"{"sops": {"mac": "ENC[x]"},"#, 1);
    let texts = [format!("{URL}{RUNNER}"), URL.into(), format!("{URL}{hidden_runner}"), release];
    for text in texts.map(|text| text + SOPS).into_iter().chain([manifest]) {
        let repository = Repository::with(&[("a.yaml", &text)]);
        let outcome = repository.run(&["--image", IMAGE, "--write", "a.yaml"]);
        assert_eq!((outcome.code, repository.read("a.yaml")), (2, text), "{outcome:?}");
        assert_says(&outcome.stderr, &["a.yaml", "SOPS", "decrypt it"]);
    }
}

#[test]
fn an_encrypted_layer_is_read_and_the_changes_go_to_another() {
    let kustomization =
        "helmCharts: [{name: gha-runner-scale-set, valuesFile: plain.yaml, additionalValuesFiles: [secret.yaml]}]\n";
    let mode = format!("containerMode:\n  type: {ENCRYPTED}\n");
    for (more, sum) in [("", "1 protected"), (&mode, "1 in doubt")] {
        let secret = format!("githubConfigSecret:\n  github_token: {ENCRYPTED}\n{more}{SOPS}");
        let files = [("kustomization.yaml", kustomization), ("plain.yaml", URL), ("secret.yaml", &secret)];
        let (repository, names) = (Repository::with(&files), files.map(|(name, _)| name));
        repository.write(&names);
        assert_eq!(repository.read("secret.yaml"), secret);
        assert_says(&repository.read("plain.yaml"), &[BINARY]);
        assert_says(&repository.run(&[&["--check"], &names[..]].concat()).stdout, &[sum]);
    }
}
