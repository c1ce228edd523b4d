//! Sidecars stay until the runner has ended, and then exit.

use std::time::Instant;

use rig::{Job, Outcome, Signal, Spec};

use crate::scene::*;

const ABSENCE: &str = "no supervisor has been seen";

#[test]
fn docker_answers_until_the_job_ends_however_it_waits() {
    for way in ["sidecar", "sidecar-prestop", "flock"] {
        let scene = Scene::new();
        let hold = scene.pod.path("state/hold");
        let docker = match way {
            "sidecar" => scene.sidecar(),
            "sidecar-prestop" => scene.start_docker(scene.dockerd(&[]).pre_stop([SUPERVISOR, way])),
            _ => scene.start_docker(scene.dockerd(&[]).pre_stop(["flock", "-s", hold.to_str().unwrap(), "true"])),
        };
        let (runner, step) = scene.busy_with(scene.token(), |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
        scene.drain(&runner);
        step.open();

        scene.ends_with(&runner, Outcome::Succeeded);
        let exit = exits(&docker, 0);
        assert!(!exit.failed_pre_stop_hook() && exit.exited_at > scene.github.verdict().removal_calls()[0].at, "{way}");
        assert!(!docker.log().contains(ABSENCE), "{way}");
    }
}

#[test]
fn the_sidecar_exits_0_after_success_failure_or_sigkill_and_when_it_starts_late() {
    for (ending, code) in [("success", 0), ("failure", 1), ("sigkill", 137)] {
        let scene = Scene::new();
        let docker = scene.sidecar();
        let runner = scene.idle(scene.jit());
        match ending {
            "success" => scene.github.queue(Job::new(JOB).run("true")),
            "failure" => runner.process("Runner.Listener").signal(Signal::SIGKILL),
            _ => runner.signal(Signal::SIGKILL),
        }
        exits(&runner, code);
        exits(&docker, 0);
        assert_says(&docker.log(), &["dockerd: stopping"]);
        exits(&scene.pod.restart(&docker), 0);
    }
}

#[test]
fn with_no_supervisor_yet_sigterm_stops_the_sidecar_at_once() {
    let scene = Scene::new();
    let docker = scene.sidecar();
    scene.pod.evict();
    exits(&docker, 0);
}

#[test]
fn a_sidecar_that_finds_no_supervisor_at_the_stop_says_so_once_in_its_log() {
    if skip_without_namespaces() {
        return;
    }
    for hook in [false, true] {
        let scene = Scene::new();
        let spec = match hook {
            false => scene.dockerd(&[SUPERVISOR, "sidecar", "--"]),
            true => scene.dockerd(&[]).pre_stop([SUPERVISOR, "sidecar-prestop"]),
        };
        // Each container has a /run of its own.
        let docker = scene.start_docker(spec.without_env("RUNNER_STATE_DIR"));
        let _runner = scene.idle(scene.jit().without_env("RUNNER_STATE_DIR"));
        scene.pod.evict();
        assert!(!exits(&docker, 0).failed_pre_stop_hook());
        assert_says(&docker.log(), &[ABSENCE, "/run/runner-supervisor", "does not wait", "mount one volume on /run"]);
        assert_eq!(docker.log().matches(ABSENCE).count(), 1);
    }
}

/// The warning comes after a minute, and this test takes that long.
#[test]
fn a_sidecar_warns_once_of_an_overdue_supervisor_and_still_waits_for_one_that_comes() {
    let scene = Scene::new();
    let docker = scene.sidecar();
    assert!(!docker.exits_by(Instant::now() + secs(60)));
    docker.wait_for_log(ABSENCE);
    let (runner, step) = scene.busy_with(scene.jit(), |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
    docker.wait_for_log("a supervisor has come after all");
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    exits(&docker, 0);
    assert_eq!(docker.log().matches(ABSENCE).count(), 1);
}

#[test]
fn a_staying_sidecar_outlives_restarts_and_then_waits_for_the_runner() {
    let scene = Scene::new();
    let docker = scene.start_docker(scene.dockerd(&[SUPERVISOR, "sidecar", "--stay", "--"]));
    let spec = scene.token().env("RUNNER_EPHEMERAL", "true");
    scene.github.queue(Job::new("first").run("true"));
    exits(&scene.pod.start(spec.clone()), 0);
    scene.github.wait_for("the spent runner to go", |verdict| verdict.runner(NAME).deleted);

    let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
    scene.drain(&runner);
    docker.wait_for_log("holding that back");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    exits(&docker, 0);
}

#[test]
fn a_command_that_dies_first_passes_its_status_on() {
    let scene = Scene::new();
    for (command, code) in [
        (&["sh", "-c", "exit 3"][..], 3),
        (&["bash", "-c", "kill -s RTMIN+3 $$"], 165),
        (&["missing"], 127),
        (&["/etc/passwd"], 126),
    ] {
        exits(&scene.pod.start(scene.container("side", [&[SUPERVISOR, "sidecar", "--"], command].concat())), code);
    }
}

#[test]
fn no_process_of_a_job_keeps_the_hold() {
    let scene = Scene::new();
    let (runner, _step) = scene.busy(scene.jit());
    let holders =
        runner.exec(["bash", "-c", "ls -l /proc/[0-9]*/fd 2>/dev/null | grep -cF \"$RUNNER_STATE_DIR/hold\""]);
    assert_eq!(holders.stdout, "1\n");
}

#[test]
fn a_shared_run_directory_needs_no_setting() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    std::fs::create_dir(scene.pod.path("run")).unwrap();
    let shared = |spec: Spec| spec.without_env("RUNNER_STATE_DIR").mount(scene.pod.path("run"), "/run");
    let docker = scene.start_docker(shared(scene.dockerd(&[SUPERVISOR, "sidecar", "--"])));
    let spec = shared(scene.jit()).pre_stop([SUPERVISOR, "prestop"]);
    let (runner, step) = scene.busy_with(spec, |wait| Job::new(JOB).run(wait).run(scene.docker_step()));
    scene.drain(&runner);
    docker.wait_for_log("holding that back");
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(scene.pod.path("run/runner-supervisor/hold").is_file());
}
