//! When a secret is put in the wrong place, the error names that place and never shows the secret.

use rig::{GitHub, RsaKey, Spec};

use crate::fixtures::*;
use crate::scene::*;

const PAT: &str = "ghp_canary0123456789abcdefghijABCDEFGHIJ";
const REGISTRATION_TOKEN: &str = "ACANARY234567ABCDEFGHIJKLMNOP";

/// Returns what the container prints and its termination message, and asserts that neither has the canary.
#[track_caller]
fn discreet_output(scene: &Scene, spec: Spec) -> String {
    put(scene, "termination-log", "");
    let container = scene.pod.start(spec);
    container.wait();
    let text = container.log() + &contents(scene, "termination-log");
    assert!(!text.to_lowercase().contains("canary"), "{text}");
    text
}

fn command(scene: &Scene, words: &[&str]) -> Spec {
    scene.runner([&[SUPERVISOR], words].concat()).env("GITHUB_URL", GitHub::REPO_URL)
}

#[test]
fn a_file_variable_that_holds_the_secret_itself_is_refused_by_its_name() {
    let scene = Scene::new();
    let key = RsaKey::shared().pkcs1_pem().replacen('\n', "\ncanary", 1);
    for words in [&[][..], &["check"], &["sweep", "--prefix", "r"], &["rerun", "--workflow", "ci.yml"], &["--", "true"]]
    {
        for (name, value) in [("GITHUB_PAT_FILE", "canary"), ("GITHUB_APP_PRIVATE_KEY_FILE", &key)] {
            let spec = command(&scene, words).env("RUNNER_DEREGISTER", "true").env(name, value);
            assert_says(&discreet_output(&scene, spec), &[name, "it takes a path"]);
        }
    }
    for name in ["RUNNER_TOKEN_FILE", "ACTIONS_RUNNER_INPUT_JITCONFIG_FILE"] {
        assert_says(&discreet_output(&scene, command(&scene, &[]).env(name, REGISTRATION_TOKEN)), &[name]);
    }
}

#[test]
fn no_variable_shows_a_secret_that_was_put_into_it() {
    let scene = Scene::new();
    let listing = printed(&scene, command(&scene, &["settings"]), 0);
    let names =
        listing.lines().filter_map(|line| line.strip_prefix("  ")?.split(' ').next()).filter(|name| !name.is_empty());
    let key = RsaKey::shared().pkcs1_pem().replacen('\n', "\ncanary", 1).replace('\n', "\\n");
    for name in names {
        for value in [PAT, REGISTRATION_TOKEN, &key, "http://me:canary@localhost:1/"] {
            let spec = command(&scene, &["check"]).env("RUNNER_TOKEN", "t").env("DOCKER_ENABLED", "true");
            discreet_output(&scene, spec.env("RUNNER_STOP_NOTICE", "file:/none").env(name, value));
        }
    }
}

#[test]
fn one_that_would_be_accepted_is_refused_so_that_it_goes_no_further() {
    let scene = Scene::new();
    for (name, value) in [
        ("RUNNER_NAME", PAT),
        ("RUNNER_LABELS", REGISTRATION_TOKEN),
        ("RUNNER_ORG", "a-canary-of-no-known-form"),
        ("GITHUB_APP_ID", "canary0123456789abcdef0123456789abcdef01"),
    ] {
        let spec = command(&scene, &[]).env("GITHUB_PAT", "a-canary-of-no-known-form").env(name, value);
        assert_says(&discreet_output(&scene, spec), &["exit 2", name]);
    }
    assert_eq!(scene.github.verdict().calls.len(), 0);
}

#[test]
fn no_password_or_query_of_a_url_is_shown() {
    let scene = Scene::new();
    for (name, value) in [
        ("https_proxy", "canary@localhost:1"),
        ("https_proxy", "canary:pa://ss@localhost:1"),
        ("https_proxy", "http://canary:12/34@localhost:1"),
        ("GITHUB_API_URL", "http://canary:12/34@localhost:1"),
        ("RUNNER_STOP_NOTICE", "http://me:canary@localhost:1"),
        ("RUNNER_QUIT_URL", "http://:canary@localhost:1/quit"),
        ("RUNNER_QUIT_URL", "http://localhost:1/quit?key=canary"),
        ("DOCKER_HOST", "tcp://canary:12/34@localhost:1"),
    ] {
        for words in [&[][..], &["check"]] {
            let spec = command(&scene, words).env("GITHUB_PAT", "t").env("DOCKER_ENABLED", "true");
            discreet_output(&scene, spec.env(TIMEOUT, "soon").env(name, value));
        }
    }
}

#[test]
fn nor_is_a_secret_on_the_command_line() {
    let assignment = format!("GITHUB_PAT={PAT}");
    for words in [
        &[PAT][..],
        &["check", PAT],
        &["check", &format!("--online={PAT}")],
        &["sweep", "--prefix", "r", "--interval", REGISTRATION_TOKEN],
        &["relay", "--listen", "http://me:canary@localhost"],
        &["--", &assignment],
        &["sidecar", "--", &assignment],
    ] {
        let scene = Scene::new();
        assert_says(&discreet_output(&scene, command(&scene, words)), &["***"]);
    }
}
