//! A wrapped pod's environment is also its jobs', so nothing in it keeps the pod from starting or stopping.

use rig::{GitHub, Job, Outcome, Spec};

use crate::fixtures::*;
use crate::scene::*;

/// Returns the name of every variable that the supervisor reads, but for those that the runner or the rig depends on.
fn names_of_settings(scene: &Scene) -> Vec<String> {
    let listing = printed(scene, scene.container("settings", [SUPERVISOR, "settings"]), 0);
    let lines = listing.lines().filter_map(|line| line.strip_prefix("  ")).filter(|line| !line.starts_with(' '));
    let names = lines.filter_map(|line| line.split(' ').next());
    // `LOG_*_DISABLED` would mute the warnings, and any text is a command for the event hook.
    let is_spared = |name: &&str| {
        ["ACTIONS_RUNNER_INPUT_", "LOG_", "RUNNER_EVENT_HOOK"].iter().any(|start| name.starts_with(start))
    };
    let names = Vec::from_iter(names.filter(|name| !is_spared(name)).map(str::to_owned));
    assert!(names.len() > 50, "{listing}");
    names
}

#[test]
fn no_value_in_any_setting_stops_a_command_or_is_changed_for_it() {
    for (format, value) in [(r"two\nlines", &b"two\nlines"[..]), (r"\377\376", b"\xff\xfe")] {
        let scene = Scene::new();
        let names = names_of_settings(&scene);
        // The rig passes on only UTF-8, so a shell sets the variables.
        let set =
            format!(r#"for name in {}; do export "$name=$(printf '{format}')"; done; exec "$@""#, names.join(" "));
        let start =
            |command: &[&str]| scene.pod.start(scene.container("app", [&["sh", "-c", &set, "sh"], command].concat()));
        for before in [&["--"][..], &["sidecar", "--stay", "--"]] {
            let container = start(&[&[SUPERVISOR], before, &["sh", "-c", "cat /proc/$$/environ; exit 9"]].concat());
            exits(&container, 9);
            let seen = container.stdout();
            // A Listener could not use this `RUNNER_PERFLOG` either, so it is replaced.
            for name in names.iter().filter(|name| *name != "RUNNER_PERFLOG") {
                let entry = [name.as_bytes(), b"=", value].concat();
                assert!(seen.split(|&byte| byte == 0).any(|each| each == entry), "{name} in {}", container.log());
            }
        }
        for hook in [&[SUPERVISOR, "sidecar-prestop"][..], &KUBELET_HOOK] {
            exits(&start(hook), 0);
        }
    }
}

fn with_variables_for_jobs(spec: Spec) -> Spec {
    spec.env("RUNNER_LOG_LEVEL", "verbose")
        .env("RUNNER_DEBUG", "1")
        .env("RUNNER_MAX_AGE", "old")
        .env("RUNNER_IDLE_TIMEOUTS", "1")
        .env("RUNNER_HTTP_ADDR", "tcp://runner:80")
        .env("GITHUB_PAT", "for jobs")
        .env("GITHUB_URL", "git@example:org")
}

#[test]
fn a_job_gets_its_variables_and_is_drained_and_each_bad_value_is_named() {
    let scene = Scene::new();
    let spec = with_variables_for_jobs(scene.wrapped_run_sh()).pre_stop(KUBELET_HOOK);
    let as_given = r#"[ "$RUNNER_LOG_LEVEL $GITHUB_PAT $GITHUB_URL" = "verbose for jobs git@example:org" ]"#;
    let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(wait).run(as_given));
    scene.status_in(&runner, "busy");
    assert_eq!(runner.exec([SUPERVISOR, "status", "--ready"]).code, 0);
    let check = runner.exec([SUPERVISOR, "check"]);
    assert_eq!(check.code, 2, "{check:?}");
    assert_says(&check.stdout, &["The command starts", "3 problems"]);
    scene.drain(&runner);
    step.open();
    assert_eq!(scene.ends_with(&runner, Outcome::Succeeded).hook, Some(0));
    for text in [runner.log(), check.stdout] {
        for name in ["RUNNER_LOG_LEVEL=\"verbose\"", "RUNNER_MAX_AGE", "RUNNER_HTTP_ADDR"] {
            let is_named = |line: &str| line.contains(name) && line.ends_with("as if it were not set");
            assert!(text.lines().any(is_named), "{name} in {text}");
        }
        assert_says(&text, &["RUNNER_IDLE_TIMEOUTS is not a setting"]);
    }
}

#[test]
fn a_bad_endpoint_for_notices_turns_them_off() {
    let scene = Scene::new();
    let spec = scene.runner([SUPERVISOR, "check", "--", "true"]).env("RUNNER_STOP_NOTICE", "file:notice");
    assert_says(&printed(&scene, spec.clone(), 0), &["file:notice"]);
    let text = printed(&scene, spec.env("RUNNER_STOP_NOTICE_ENDPOINT", "ftp://localhost"), 2);
    assert_says(&text, &["as if RUNNER_STOP_NOTICE were not set"]);
    assert!(!text.contains("A stop request that comes with the notice"), "{text}");
}

#[test]
fn check_passes_in_a_wrapped_pod_and_for_its_command() {
    let scene = Scene::new();
    // Managed mode would find neither a credential nor a runner here.
    let bare = |command: &[&str]| scene.runner(command).env("RUNNER_HOME", scene.pod.path("nowhere"));
    printed(&scene, bare(&[SUPERVISOR, "check"]), 2);
    let given = printed(&scene, bare(&[SUPERVISOR, "check", "--", "sleep", "3600"]), 0);

    let pod = scene.pod.start(bare(&[SUPERVISOR, "--", "sleep", "3600"]));
    pod.process("sleep");
    let beside = pod.exec([SUPERVISOR, "check"]);
    assert_eq!(beside.code, 0, "{beside:?}");
    for text in [given, beside.stdout] {
        assert_says(&text, &["The settings are usable", "After SIGTERM", "\"sleep\", in wrap mode"]);
    }
}

#[test]
fn check_tries_the_credential_that_wrap_mode_deregisters_with() {
    let scene = Scene::new();
    let spec = |pat| checking(&scene, &["--online", "--", "true"]).env("GITHUB_PAT", pat);
    assert_says(&printed(&scene, spec("revoked"), 0), &["no credential to try"]);
    assert_says(&printed(&scene, spec("revoked").env("RUNNER_DEREGISTER", "true"), 2), &["401"]);
    assert_says(&printed(&scene, spec(GitHub::PAT).env("RUNNER_DEREGISTER", "true"), 0), &["accepts", "by PAT"]);
}
