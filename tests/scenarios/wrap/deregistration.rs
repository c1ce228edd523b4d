//! `RUNNER_DEREGISTER`: wrap mode removes the runner that a script has left registered.

use rig::{Container, Gate, GitHub, RsaKey, Spec};

use crate::fixtures::*;
use crate::scene::*;

const DEREGISTER: &str = "RUNNER_DEREGISTER";
const CONFIGURE: &str = r#"./config.sh --unattended --url "$URL" --token "$TOKEN" --name r1"#;
const RUN_SH: &str = "./run.sh & wait $!";

/// Returns a wrapped script that registers a runner and then runs `after_configuring`. The script has variables of its
/// own, so the supervisor learns neither a URL nor a credential from them.
pub fn script(scene: &Scene, after_configuring: &str) -> Spec {
    let spec = scene.runner([SUPERVISOR, "--", "bash", "-c", &format!("{CONFIGURE}\n{after_configuring}")]);
    spec.cwd(scene.home.path()).env("URL", GitHub::REPO_URL).env("TOKEN", scene.github.registration_token())
}

pub fn forgetful_script(scene: &Scene) -> Spec {
    deregistering(script(scene, RUN_SH))
}

fn deregistering(spec: Spec) -> Spec {
    spec.env(DEREGISTER, "true").env("GITHUB_URL", GitHub::REPO_URL)
}

#[test]
fn a_pat_removes_what_the_script_left() {
    let scene = Scene::new();
    comes_and_goes(&scene, forgetful_script(&scene).env("GITHUB_PAT", GitHub::PAT));
    assert_eq!(api_calls(&scene), ["GET /repos/org/repo/actions/runners", "DELETE /repos/org/repo/actions/runners/1"]);
}

#[test]
fn an_app_removes_what_the_script_left() {
    let scene = Scene::new();
    let spec = forgetful_script(&scene).env("GITHUB_APP_ID", GitHub::APP_ID.to_string());
    comes_and_goes(&scene, spec.env(KEY, RsaKey::shared().pkcs1_pem()));
}

#[test]
fn a_registration_token_removes_what_the_script_left() {
    let scene = Scene::new();
    comes_and_goes(&scene, forgetful_script(&scene).env("RUNNER_TOKEN", scene.github.registration_token()));
}

#[test]
fn a_credential_alone_removes_nothing() {
    let scene = Scene::new();
    let runner = scene.idle(forgetful_script(&scene).without_env(DEREGISTER).env("GITHUB_PAT", GitHub::PAT));
    scene.pod.evict();
    exits(&runner, 0);
    assert_eq!(scene.github.verdict().left_registered(), [NAME]);
    assert!(api_calls(&scene).is_empty() && scene.home.registration_files().contains(&".runner"));
}

#[test]
fn a_script_that_deregisters_by_itself_gives_no_error() {
    for credential in ["GITHUB_PAT", "RUNNER_TOKEN"] {
        let scene = Scene::new();
        let secret = if credential == "GITHUB_PAT" { GitHub::PAT.into() } else { scene.github.registration_token() };
        let spec = deregistering(script(&scene, r#"./run.sh; ./config.sh remove --token "$TOKEN""#));
        let log = comes_and_goes(&scene, spec.env(credential, secret));
        for complaint in ["ERROR", "cannot deregister", "left behind"] {
            assert!(!log.contains(complaint), "{log}");
        }
    }
}

/// Stops the pod when GitHub has registered the runner, but `config.sh` has not yet had the answer.
fn stop_in_mid_registration(scene: &Scene, after_configuring: &str) -> (Container, Gate) {
    let answer = scene.github.hold_answer("POST", "/agents");
    let spec = deregistering(script(scene, after_configuring));
    let runner = scene.pod.start(spec.env("GITHUB_PAT", GitHub::PAT));
    answer.wait_until_held();
    assert_eq!(scene.github.verdict().left_registered(), [NAME]);
    scene.pod.evict();
    (runner, answer)
}

/// The stop that the supervisor held back reaches a script that has no Listener yet, and the script dies of it as under
/// tini. If a Listener has started by then, it is drained instead. Either can happen to a script that goes straight on
/// to `run.sh`.
#[test]
fn a_stop_while_config_sh_waits_for_its_answer_leaves_no_runner() {
    for (after_configuring, codes) in [("sleep 600; ./run.sh", &[143][..]), (RUN_SH, &[0, 143])] {
        let scene = Scene::new();
        let (runner, answer) = stop_in_mid_registration(&scene, after_configuring);
        runner.wait_for_log("stop requested");
        answer.open();
        let code = runner.wait().code;
        assert!(codes.contains(&code), "{code}");
        scene.ends_clean(&runner, code);
    }
}

#[test]
fn a_stop_before_config_sh_has_started_its_listener_waits_for_it_and_leaves_no_runner() {
    let scene = Scene::new();
    let checks = scene.github.latch("checks");
    let original = std::fs::read_to_string(scene.home.join("config.sh")).unwrap();
    scene.home.write("config.sh", &original.replacen('\n', &format!("\n{}\n", checks.command()), 1));
    let runner = scene.pod.start(forgetful_script(&scene).env("GITHUB_PAT", GitHub::PAT));
    checks.wait_until_held();
    scene.pod.evict();
    runner.wait_for_log("stop requested");
    checks.open();
    scene.ends_clean(&runner, runner.wait().code);
    assert!(scene.github.verdict().runner(NAME).deleted);
}

#[test]
fn a_runner_whose_registration_is_never_answered_is_removed_by_name() {
    let scene = Scene::with_grace(8);
    let (runner, _answer) = stop_in_mid_registration(&scene, RUN_SH);
    let exit = runner.wait();
    assert_eq!(scene.github.verdict().left_registered(), [""; 0]);
    assert_eq!((exit.code, exit.killed_by_kubelet), (0, false));
}

/// Asserts that the runner comes online, and that nothing tries to remove it. Returns the log.
fn runs_without_deregistering(scene: &Scene, spec: Spec) -> String {
    let runner = scene.idle(spec);
    scene.pod.evict();
    exits(&runner, 0);
    assert!(api_calls(scene).is_empty());
    assert_says(&runner.log(), &["as if RUNNER_DEREGISTER were not set", "is left to the command"]);
    runner.log()
}

#[test]
fn with_no_credential_it_warns_and_the_script_runs() {
    let scene = Scene::new();
    assert_says(&runs_without_deregistering(&scene, forgetful_script(&scene)), &["no credential", "GITHUB_PAT"]);
}

#[test]
fn a_bad_address_for_the_api_does_not_send_the_credential_to_the_usual_one() {
    let scene = Scene::new();
    let spec = forgetful_script(&scene).env("GITHUB_PAT", GitHub::PAT).env("GITHUB_API_URL", "ftp://github.test");
    assert_says(&runs_without_deregistering(&scene, spec), &["GITHUB_API_URL"]);
}

#[test]
fn the_place_comes_from_the_settings_alone() {
    let scene = Scene::new();
    let spec = forgetful_script(&scene).env("GITHUB_PAT", GitHub::PAT).without_env("GITHUB_URL");
    assert_says(&runs_without_deregistering(&scene, spec), &[DEREGISTER, ".runner", "set GITHUB_URL"]);

    let scene = Scene::new();
    let spec = forgetful_script(&scene).env("GITHUB_PAT", GitHub::PAT);
    let runner = scene.idle(spec.env("GITHUB_URL", format!("{}org", GitHub::URL)));
    scene.pod.evict();
    runner.wait();
    assert_says(&runner.log(), &["is left behind", "another place", "set GITHUB_URL"]);
    assert!(api_calls(&scene).is_empty());
}

#[test]
fn a_jit_config_names_its_own_place() {
    let scene = Scene::new();
    comes_and_goes(&scene, scene.wrapped_run_sh().env(DEREGISTER, "true").env("GITHUB_PAT", GitHub::PAT));
}
