//! The log and `check` warn of a program in front of the supervisor that does not pass SIGTERM on, and of no other
//! program.

use rig::{Container, Outcome, Spec};
use serde_json::json;

use crate::fixtures::*;
use crate::scene::*;

const REMEDY: &str = "`exec runner-supervisor`";
const DEAF: &str = "is in front of it, and does not pass SIGTERM on";
const FIELD_CASE: [&str; 3] = ["bash", "-c", "true; runner-supervisor; true"];
const FORWARD: &str = "trap 'kill $!; wait $!; exit' TERM";

fn jit(scene: &Scene, command: &[&str]) -> Spec {
    put(scene, "bin/entry.sh", "#!/bin/sh\nrunner-supervisor\necho done\n");
    scene.runner(command).env(JIT, scene.github.jit_config(NAME))
}

/// Asserts that the warning is in the log once, in the status, and in the output of `check` run through `exec`.
#[track_caller]
fn assert_named(scene: &Scene, runner: &Container, cause: &str) {
    let words = [cause, "without a preStop hook", "last call", REMEDY];
    runner.wait_for_log(REMEDY);
    runner.wait_for_processes("the blind spot", |_| scene.status()["blind_spots"][0]["source"] == "stop_signal");
    let check = runner.exec([SUPERVISOR, "check"]);
    assert_says(&check.stdout, &[&["warning", "Warning: "], &words[..], &["After SIGTERM"]].concat());
    assert_says(&runner.log(), &words);
    assert_eq!((check.code, runner.log().matches(REMEDY).count()), (0, 1));
}

/// Asserts that there is no warning, and that none is needed: the signal arrives, and the job finishes.
#[track_caller]
fn assert_quiet_and_drained(scene: &Scene, spec: Spec) {
    let (runner, step) = scene.busy(spec);
    let check = runner.exec([SUPERVISOR, "check"]).stdout;
    scene.drain(&runner);
    step.open();
    assert!(!runner.wait().killed_by_kubelet);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
    assert!(check.starts_with("The settings are usable") && !check.contains("supervisor:"), "{check}");
    assert!(!check.contains("no supervisor") && !runner.log().contains(REMEDY), "{check}{}", runner.log());
}

#[test]
fn a_shell_or_a_script_in_front_is_named() {
    if skip_without_namespaces() || rig::skip_without_programs(&["tini", "dumb-init"]) {
        return;
    }
    let nested = format!("{FORWARD}; entry.sh & wait");
    for (command, name) in [
        (&FIELD_CASE[..], "\"bash\" (pid 1)"),
        (&["entry.sh"], "\"entry.sh\" (pid 1)"),
        (&["sh", "-c", "runner-supervisor | cat"], "\"sh\" (pid 1)"),
        (&["tini", "--", "entry.sh"], "\"entry.sh\""),
        (&["dumb-init", "entry.sh"], "\"entry.sh\""),
        (&["bash", "-c", &nested], "\"entry.sh\""),
        (&["flock", "lock", SUPERVISOR], "\"flock\" (pid 1)"),
        (&["bash", "-c", "runner-supervisor -- \"$RUNNER_HOME/run.sh\"; true"], "\"bash\" (pid 1)"),
        (&["bash", "-c", "runner-supervisor & wait"], "\"bash\" (pid 1)"),
        (&["sh", "-c", "runner-supervisor & exec sleep 3600"], "\"sleep\" (pid 1)"),
    ] {
        let scene = Scene::new();
        let runner = scene.idle(jit(&scene, command));
        assert_named(&scene, &runner, DEAF);
        assert_says(&runner.log(), &["no stop signal can reach the supervisor", name, DEAF]);
    }
}

#[test]
fn check_says_that_a_container_has_no_supervisor() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let container = scene.pod.start(jit(&scene, &["sleep", "3600"]));
    let check = container.exec([SUPERVISOR, "check"]).stdout;
    assert_says(&check, &["Warning: no supervisor is running in this container", "\"sleep\" (pid 1)"]);
}

#[test]
fn su_is_named_and_so_is_a_script_below_sudo_but_not_sudo_itself() {
    if rig::skip_without_root() || rig::skip_without_programs(&["su", "sudo", "gosu"]) {
        return;
    }
    for (command, cause) in [
        (&["su", "-p", "runner", "-c", "exec bin/runner-supervisor"][..], "follows SIGTERM with SIGKILL"),
        (&["sudo", "-E", "-u", "runner", "sh", "-c", "bin/runner-supervisor; true"], DEAF),
    ] {
        let scene = Scene::new();
        assert_named(&scene, &scene.idle(jit(&scene, command).as_root()), cause);
    }
    for command in [&["sudo", "-E", "-u", "runner", "bin/runner-supervisor"][..], &["gosu", "runner", SUPERVISOR]] {
        let scene = Scene::new();
        assert_quiet_and_drained(&scene, jit(&scene, command).as_root());
    }
}

#[test]
fn behind_a_shell_the_job_is_lost_without_the_hook_and_drained_with_it() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    let (runner, _step) = scene.busy(jit(&scene, &FIELD_CASE));
    scene.pod.evict_within(secs(1));
    assert!(runner.wait().killed_by_kubelet && !runner.log().contains("stop requested"));
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Stranded);

    let scene = Scene::new();
    let (runner, step) = scene.busy(jit(&scene, &FIELD_CASE).pre_stop(KUBELET_HOOK));
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn nothing_is_said_below_an_init() {
    if skip_without_namespaces() || rig::skip_without_programs(&["tini", "dumb-init"]) {
        return;
    }
    let trapping = "trap 'echo bye' TERM; runner-supervisor; true";
    for command in [
        &[SUPERVISOR][..],
        &["tini", "--", SUPERVISOR],
        &["dumb-init", SUPERVISOR],
        &["rig", "init", "--", SUPERVISOR],
        &["dumb-init", "sh", "-c", trapping],
        &["tini", "-g", "--", "sh", "-c", trapping],
        &[SUPERVISOR, "--", "sh", "-c", "RUNNER_STATE_DIR=$HOME/inner runner-supervisor; true"],
    ] {
        let scene = Scene::new();
        assert_quiet_and_drained(&scene, jit(&scene, command));
    }
}

#[test]
fn nothing_is_said_of_a_script_that_passes_the_signal_on() {
    for script in [
        "true; exec runner-supervisor".into(),
        format!("runner-supervisor & {FORWARD}; wait"),
        format!("{FORWARD}; cd / && exec runner-supervisor & wait"),
        format!("set -m; {FORWARD}; runner-supervisor & wait"),
    ] {
        let scene = Scene::new();
        assert_quiet_and_drained(&scene, jit(&scene, &["bash", "-c", &script]));
    }
}

#[test]
fn in_a_pod_that_shares_its_processes_only_the_containers_own_count() {
    if skip_without_namespaces() {
        return;
    }
    // A container that a runtime starts beside the pod's PID 1 has no parent in the PID namespace, and has its own
    // mounts.
    for (command, lost) in [(&[SUPERVISOR][..], json!(null)), (&FIELD_CASE, json!("stop_signal"))] {
        let scene = Scene::new();
        let pod = scene.pod.start(jit(&scene, &["sleep", "3600"]));
        let runner = pod.start_exec([&["unshare", "--map-current-user", "--mount"], command].concat());
        scene.github.queue(rig::Job::new(JOB).run("runner-supervisor check >\"$HOME/check\" || true"));
        let log = runner.wait().stderr;
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
        assert_eq!(scene.status()["blind_spots"][0]["source"], lost, "{log}");
        assert_eq!(contents(&scene, "home/check").contains(DEAF), lost.is_string());
    }
}

#[test]
fn nothing_is_said_below_a_service_manager_or_by_a_plain_init() {
    if skip_without_namespaces() {
        return;
    }
    // This pod uses the machine's own PID namespace, as a command in a terminal does.
    let scene = Scene::new();
    let scene = Scene { pod: scene.pod.sharing_processes(), ..scene };
    let quiet = |scene: &Scene, command: &[&str]| {
        scene.github.queue(rig::Job::new(JOB).run("sh -c 'runner-supervisor -- true; true' 2>\"$HOME/init\""));
        let runner = scene.pod.start(jit(scene, command));
        scene.ends_with(&runner, Outcome::Succeeded);
        assert!(!runner.log().contains(REMEDY) && contents(scene, "home/init").is_empty(), "{}", runner.log());
    };
    quiet(&scene, &FIELD_CASE);

    // The kernel names a script's process after the script's file, so this script passes for systemd.
    let scene = Scene::new();
    put(&scene, "bin/systemd", "#!/bin/sh\nentry.sh\ntrue\n");
    quiet(&scene, &["systemd"]);

    let app = scene.pod.start(scene.container("app", ["bash", "-c", "runner-supervisor -- sleep 0.2; true"]));
    exits(&app, 0);
    assert_eq!(app.log(), "");
}

#[test]
fn check_in_the_supervisors_place_says_what_would_be_in_the_way() {
    if skip_without_namespaces() {
        return;
    }
    for (script, warns) in [("runner-supervisor check; exit", true), ("true; exec runner-supervisor check", false)] {
        let scene = Scene::new();
        let check = scene.pod.start(jit(&scene, &["bash", "-c", script]));
        exits(&check, 0);
        let text = check.log();
        assert_eq!(text.contains("if it is started as this check was, no stop signal"), warns, "{text}");
    }
}
