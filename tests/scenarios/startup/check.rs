//! `check`.

use rig::{GitHub, RsaKey, Spec};

use crate::fixtures::*;
use crate::scene::*;

fn check(scene: &Scene, options: &[&str]) -> Spec {
    scene.runner([&[SUPERVISOR, "check"], options].concat()).env("GITHUB_URL", GitHub::URL).env("RUNNER_ORG", "org")
}

/// Returns the container's output with each run of whitespace as one space, and asserts that nothing was registered.
#[track_caller]
fn output(scene: &Scene, spec: Spec, code: i32) -> String {
    never_registers(scene, spec, code).split_whitespace().collect::<Vec<_>>().join(" ")
}

#[test]
fn settings_are_shown_as_understood_with_their_source_and_no_secret() {
    let scene = Scene::on_defaults();
    let key = RsaKey::shared().pkcs1_pem();
    let file = put(&scene, "pat", "canary-pat\n");
    let spec = check(&scene, &[])
        .env("GITHUB_PAT_FILE", &file)
        .env("RUNNER_TOKEN", "canary-token")
        .env("GITHUB_APP_ID", "12")
        .env(KEY, &key)
        .env("https_proxy", scene.github.direct_url().replace("://", "://me:canary-password@"))
        .env("RUNNER_EPHEMERAL", "Yes ")
        .env(TIMEOUT, "1h");
    let text = output(&scene, spec, 0);
    for part in [
        &format!("GITHUB_PAT *** (file {})", file.display()),
        "RUNNER_TOKEN *** (environment)",
        "RUNNER_EPHEMERAL true (environment)",
        "(environment, https_proxy)",
        "by App 12, at http://github.test/api/v3",
        "terminationGracePeriodSeconds: 3615",
    ] {
        assert_says(&text, &[part]);
    }
    assert!(text.starts_with("The settings are usable") && !text.contains("RUNNER_WORKDIR"), "{text}");
    assert_says(&text, &["After SIGTERM", "The runner", "What is set", "RUNNER_EPHEMERAL"]);
    assert!(!text.contains("canary") && !text.contains(key.lines().nth(1).unwrap()), "{text}");
    assert_eq!(scene.github.verdict().calls.len(), 0);
}

#[test]
fn every_problem_is_named_in_one_run() {
    let scene = Scene::new();
    let huge = put(&scene, "huge", vec![b'a'; 2 << 20]);
    let spec = check(&scene, &[]).env(TIMEOUT, "soon").env("GITHUB_PAT_FILE", huge).env("RUNNER_TOKEN", "ghp_canary");
    let text = output(&scene, spec.env("RUNNER_EPHEMERAL", "maybe"), 2);
    for part in [
        "\"soon\" (environment, refused)",
        "RUNNER_GRACEFUL_STOP_TIMEOUT=\"soon\"",
        "larger than 1 MiB",
        "put it in GITHUB_PAT",
        "RUNNER_EPHEMERAL=\"maybe\"",
    ] {
        assert_says(&text, &[part]);
    }
    assert!(text.starts_with("The settings are not usable: 4 problems. Problem:"), "{text}");
    assert!(!text.contains("canary"), "{text}");
}

#[test]
fn online_tries_each_kind_of_credential() {
    let scene = Scene::new();
    let online = || check(&scene, &["--online"]);
    let app = |id: u64| online().env("GITHUB_APP_ID", id.to_string()).env(KEY, RsaKey::shared().pkcs8_pem());
    for (good, bad, cause) in [
        (online().env("GITHUB_PAT", GitHub::PAT), online().env("GITHUB_PAT", "revoked"), "401"),
        (app(GitHub::APP_ID), app(1), "App 1"),
        (
            online().env("RUNNER_TOKEN", scene.github.registration_token()),
            online().env("RUNNER_TOKEN", "OLD"),
            "an hour",
        ),
    ] {
        assert_says(&output(&scene, good, 0), &["GitHub accepts the credential"]);
        assert_says(&output(&scene, bad, 2), &["not usable: 1 problem.", "Problem:", cause, "After SIGTERM"]);
    }
}

#[test]
fn a_credential_that_an_exec_probe_would_expose_is_named_with_the_remedy() {
    let scene = Scene::new();
    let text = output(&scene, check(&scene, &[]).env("GITHUB_PAT", GitHub::PAT), 0);
    assert_says(&text, &["an exec probe", "GITHUB_PAT", "RUNNER_HTTP_ADDR=:9478", "httpGet"]);
    assert!(!printed(&scene, check(&scene, &[]).env(JIT, scene.github.jit_config(NAME)), 0).contains("exec probe"));
}
