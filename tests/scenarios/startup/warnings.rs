//! Mistakes that do not prevent a start, but get a warning at the start and from `check`.

use rig::{GitHub, Job, Outcome, RsaKey, Spec};

use crate::fixtures::*;
use crate::fleet::rerun::as_an_app;
use crate::scene::*;

const KEPT: &str = " is kept from jobs";
const JOB_POD: &str = "kills the job's own pod after 30 s";

/// The log of a runner that runs this step and ends well.
fn log_of(scene: &Scene, spec: Spec, step: &str) -> String {
    scene.github.queue(Job::new(JOB).run(step));
    let runner = scene.pod.start(spec);
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
    runner.log()
}

fn check(scene: &Scene) -> Spec {
    checking(scene, &[]).env("RUNNER_TOKEN", "t")
}

fn in_kubernetes_mode(spec: Spec) -> Spec {
    spec.env("ACTIONS_RUNNER_CONTAINER_HOOKS", "/home/runner/k8s/index.js").env("ACTIONS_RUNNER_POD_NAME", "r1")
}

#[test]
fn a_misspelt_variable_and_a_job_pod_with_no_time_are_named_in_both_modes_and_in_check() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        let mistaken = |spec| in_kubernetes_mode(spec).env("RUNNER_TERMINATION_GRACE_PERIOD_SECONDS", "3600");
        for text in [printed(&scene, mistaken(check(&scene)), 0), log_of(&scene, mistaken(mode(&scene)), "true")] {
            assert_says(&text, &["_PERIOD_SECONDS is not a setting", "did you mean RUNNER_TERMINATION_GRACE_PERIOD?"]);
            assert_says(&text, &["ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE is not set", JOB_POD, "inject"]);
        }
    }
}

#[test]
fn the_fleet_commands_name_the_misspelling_that_makes_them_fail_and_not_its_value() {
    let scene = Scene::new();
    for (words, typed, meant) in [
        ("sweep --prefix ci-", "GITHUB_PTA", "GITHUB_PAT"),
        ("rerun --workflow ci.yml", "Github_Pat", "GITHUB_PAT"),
        ("relay --listen 127.0.0.1:0", "RUNNER_STOP_NOTICES", "RUNNER_STOP_NOTICE"),
    ] {
        let spec = scene.container("fleet", [SUPERVISOR].into_iter().chain(words.split(' ')));
        let log = never_registers(&scene, spec.env("GITHUB_URL", GitHub::REPO_URL).env(typed, "canary"), 2);
        assert_says(&log, &[&format!("{typed} is not a setting"), &format!("did you mean {meant}?")]);
        assert!(!log.contains("canary"), "{log}");
    }
}

#[test]
fn a_wrapped_script_keeps_its_own_names_and_its_secrets_without_a_word() {
    let scene = Scene::new();
    let spec = scene.wrapped_run_sh().env("RUNNER_WORK_DIR", "/work").env("GITHUB_PAT", "for-jobs");
    let log = log_of(&scene, spec, "[ \"$GITHUB_PAT\" = for-jobs ]");
    assert!(!log.contains("is not a setting") && !log.contains(KEPT), "{log}");
}

#[test]
fn a_hook_template_must_be_readable_and_have_the_grace_period() {
    let scene = Scene::new();
    let with_template = |path| {
        printed(&scene, in_kubernetes_mode(check(&scene)).env("ACTIONS_RUNNER_CONTAINER_HOOK_TEMPLATE", path), 0)
    };
    assert_says(&with_template(scene.pod.path("none.yaml")), &["cannot read", "none.yaml", JOB_POD]);
    let without = put(&scene, "without.yaml", "spec:\n  # terminationGracePeriodSeconds: 3600\n  nodeName: a\n");
    assert_says(&with_template(without), &["without.yaml", "has no terminationGracePeriodSeconds", JOB_POD]);
    for with in
        ["spec:\r\n  terminationGracePeriodSeconds: 3600 # 1h", r#"{"spec":{"terminationGracePeriodSeconds":9}}"#]
    {
        assert!(!with_template(put(&scene, "with.yaml", with)).contains(JOB_POD));
    }
    let docker_hooks = in_kubernetes_mode(check(&scene)).without_env("ACTIONS_RUNNER_POD_NAME");
    assert!(!printed(&scene, docker_hooks, 0).contains(JOB_POD));
}

#[test]
fn a_secret_that_is_kept_from_jobs_is_named_at_start_with_the_remedy() {
    let scene = Scene::new();
    let spec = scene.jit().env("GITHUB_PAT", GitHub::PAT).env("JOB_GITHUB_PAT", "renamed").env("GH_TOKEN", "for-gh");
    let log = log_of(&scene, spec, "[ \"$GITHUB_PAT|$JOB_GITHUB_PAT|$GH_TOKEN\" = '|renamed|for-gh' ]");
    assert_says(&log, &["GITHUB_PAT is kept from jobs", "give it another name, such as JOB_GITHUB_PAT"]);
    assert!(log.matches(KEPT).count() == 1 && !log.contains(GitHub::PAT), "{log}");
}

#[test]
fn check_names_every_kept_secret_but_the_one_that_registers() {
    let scene = Scene::new();
    let key = put(&scene, "key.pem", RsaKey::shared().pkcs1_pem());
    let jit = checking(&scene, &[]).env(JIT, scene.github.jit_config(NAME));
    let pat = checking(&scene, &[]).env("GITHUB_PAT", "t");
    for (spec, expected) in [
        (jit.clone().env("GITHUB_PAT", "").env("GITHUB_TOKEN", "t"), ""),
        (check(&scene), ""),
        (pat.clone(), ""),
        (as_an_app(pat.clone()), ""),
        (jit.clone().env("GH_TOKEN", "t").env("GH_ORG", "org").env("RUNNER_TOKEN", "t"), "GH_TOKEN RUNNER_TOKEN"),
        (check(&scene).env("GITHUB_PAT", "t"), "GITHUB_PAT"),
        (as_an_app(pat.clone()).env("GITHUB_PAT", "t"), "GITHUB_PAT"),
        (pat.clone().env("GITHUB_APP_PRIVATE_KEY_FILE", key), "GITHUB_APP_PRIVATE_KEY_FILE"),
    ] {
        let text = printed(&scene, spec, 0);
        let named = text.lines().filter_map(|line| line.split_once(KEPT)?.0.split(' ').next_back());
        assert_eq!(Vec::from_iter(named).join(" "), expected, "{text}");
    }
}
