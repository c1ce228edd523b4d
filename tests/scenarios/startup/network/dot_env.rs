//! The runner's `.env`, which a job can write, and which the runner's own commands follow.

use rig::{Fault, GitHub, Job, Signal};

use super::behind_a_proxy;
use crate::fixtures::*;
use crate::scene::*;
use crate::startup::images::legacy_image;

/// Another server, which records what it is sent and serves nothing.
fn stranger() -> GitHub {
    let server = GitHub::start();
    server.inject("*", "/", Fault::status(503));
    server
}

/// Asserts that the other server got none of the supervisor's calls or credentials. The Listener's own calls may go
/// there, since they carry no credential of the supervisor's.
#[track_caller]
fn assert_got_no_credential(stranger: &GitHub) {
    let verdict = stranger.verdict();
    assert_eq!(Vec::from_iter(verdict.calls_to("*", "/api/v3").iter().map(|call| &call.path)), [""; 0]);
}

#[test]
fn a_proxy_that_a_job_puts_there_gets_no_credential_at_the_stop_or_at_the_next_start() {
    for way in [by_pat, by_app, Scene::token, |scene: &Scene| one_job(by_pat(scene))] {
        let (scene, stranger) = (Scene::new(), stranger());
        let line = format!("http_proxy={}", stranger.direct_url());
        let write = format!("echo {line} >>{}", scene.home.join(".env").display());
        let (first, step) = scene.busy_with(way(&scene), |wait| Job::new(JOB).run(write).run(wait));
        scene.drain(&first);
        step.open();
        exits(&first, 0);
        assert_got_no_credential(&stranger);

        // A log is named by the second of its start, and only the stand-in can run a job and start again within one
        // second.
        std::fs::remove_dir_all(scene.home.join("_diag")).unwrap();
        let second = scene.pod.start(way(&scene).env("RUNNER_NAME", "r2"));
        second.wait_for_log("is registered");
        second.signal(Signal::SIGTERM);
        exits(&second, 0);
        assert_got_no_credential(&stranger);
        assert!(scene.github.verdict().runner("r2").deleted);
        assert_says(&second.log(), &[".env sets http_proxy", "a job can write", "the container's environment"]);
        assert_says(&contents(&scene, "runner/.env"), &[&line]);
    }
}

#[test]
fn its_inputs_choose_neither_the_server_nor_the_runner() {
    let scene = Scene::new();
    let victim = scene.github.add_offline_runner("victim");
    let inputs = [("URL", "http://other.test/other"), ("NAME", "victim"), ("LABELS", "production"), ("PAT", "its-own")];
    scene.home.write(".env", &inputs.map(|(name, value)| format!("ACTIONS_RUNNER_INPUT_{name}={value}\n")).concat());
    let jit = format!("ACTIONS_RUNNER_INPUT_JITCONFIG={}\n", stranger().jit_config("victim"));
    let spec = scene.runner([SUPERVISOR]).env("ACTIONS_RUNNER_INPUT_URL", GitHub::REPO_URL);
    let spec = spec.env("ACTIONS_RUNNER_INPUT_NAME", NAME).env("GITHUB_PAT", GitHub::PAT);
    let runner = scene.idle(spec);
    scene.pod.evict();
    exits(&runner, 0);
    let verdict = scene.github.verdict();
    assert_eq!((verdict.left_registered(), verdict.runner("victim").id), (vec!["victim"], victim));
    assert!(!verdict.runner(NAME).labels.contains(&"production".into()));

    scene.home.write(".env", &jit);
    let text = printed(&scene, checking_at(&scene, GitHub::URL).env("RUNNER_NAME", NAME), 0);
    assert_says(&text, &["sets ACTIONS_RUNNER_INPUT_JITCONFIG", "registration: \"r1\""]);
}

#[test]
fn it_does_not_turn_certificate_checks_off_or_move_the_api() {
    let scene = Scene::new();
    let (_, ca) = behind_a_proxy(&scene, "https://acme.ghe.localhost", "api.acme.ghe.localhost");
    scene.home.write(".env", "GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY=1\nGITHUB_ACTIONS_RUNNER_FORCE_GHES=$true\n");
    let spec = checking_at(&scene, "https://acme.ghe.localhost");
    assert_says(
        &printed(&scene, spec.clone(), 2),
        &["UnknownIssuer", "FORCE_GHES, GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY"],
    );
    printed(&scene, spec.env("SSL_CERT_FILE", ca), 0);
    assert_eq!(scene.github.verdict().rest_calls()[0].headers["host"], "api.acme.ghe.localhost");
}

#[test]
fn nor_do_the_assets_file_and_arcs_etc_environment_name_a_proxy() {
    if skip_without_namespaces() {
        return;
    }
    for file in ["runnertmp/.env", "etc/environment"] {
        let (scene, stranger) = (Scene::new(), stranger());
        let spec = with_own_etc(&scene, legacy_image(&scene));
        put(&scene, file, format!("http_proxy={}\n", stranger.direct_url()));
        let runner = scene.pod.start(spec);
        runner.wait_for_log("is registered");
        scene.pod.evict();
        scene.ends_clean(&runner, 0);
        assert_got_no_credential(&stranger);
        assert_says(&runner.log(), &["sets http_proxy"]);
    }
}

#[test]
fn a_mounted_one_that_could_steer_the_token_must_be_read_only() {
    if skip_without_namespaces() {
        return;
    }
    for (options, content, is_refused) in
        [("rw", "no_proxy=x", true), ("ro", "no_proxy=x", false), ("rw", "A=b", false)]
    {
        let scene = Scene::new();
        scene.home.write(".env", "");
        put(&scene, "mounted", content);
        let script = format!("mount -o bind,{options} mounted runner/.env && exec {SUPERVISOR}");
        let spec = scene.runner(["unshare", "--map-root-user", "--mount", "sh", "-c", &script]).cwd(scene.pod.dir());
        let spec = spec.env("GITHUB_URL", GitHub::REPO_URL).env("GITHUB_PAT", GitHub::PAT);
        match is_refused {
            true => assert_says(&never_registers(&scene, spec, 2), &[".env", "mount it read-only"]),
            false => _ = comes_and_goes(&scene, spec),
        }
    }
}

#[test]
fn it_is_back_after_a_start_that_ended_in_mid_registration() {
    for signal in [Signal::SIGKILL, Signal::SIGQUIT] {
        let scene = Scene::with_grace(8);
        scene.home.write(".env", "KEPT=1\n");
        let gate = scene.github.hold_request("POST", "runner-registration");
        let runner = scene.pod.start(by_pat(&scene));
        gate.wait_until_held();
        runner.signal(signal);
        runner.wait();
        gate.open();
        runs_step(&scene, one_job(by_pat(&scene)), "[ $KEPT = 1 ]");
    }
}

#[test]
fn what_a_wrapped_script_leaves_is_not_removed_through_its_proxy() {
    let (scene, stranger) = (Scene::new(), stranger());
    let script = format!(
        "./config.sh --unattended --url $GITHUB_URL --token {} --name r1; ./run.sh; echo http_proxy={} >.env",
        scene.github.registration_token(),
        stranger.direct_url(),
    );
    let spec = scene.runner([SUPERVISOR, "--", "bash", "-c", &script]).cwd(scene.home.path());
    let spec = spec.env("GITHUB_URL", GitHub::REPO_URL).env("RUNNER_DEREGISTER", "true");
    comes_and_goes(&scene, spec.env("GITHUB_PAT", GitHub::PAT));
    assert_got_no_credential(&stranger);
}
