//! What wrap mode does round its command: a mesh proxy, docker, and a read-only root.

use std::time::Instant;

use rig::{Fault, Job, Outcome, Signal};

use crate::fixtures::*;
use crate::scene::*;

#[test]
fn the_command_waits_for_the_mesh_which_is_told_to_quit_only_at_the_end() {
    let scene = Scene::new();
    let url = |path| format!("{}/mesh/{path}", scene.github.direct_url());
    let not_ready = scene.github.inject("GET", "/mesh/ready", Fault::status(503));
    let quit = scene.github.inject("POST", "/mesh/quit", Fault::status(200));
    let spec = scene.wrapped_run_sh().env("RUNNER_READY_URL", url("ready")).env("RUNNER_QUIT_URL", url("quit"));
    let runner = scene.pod.start(spec);
    not_ready.wait_for_hits(2);
    assert_eq!(runner.processes().iter().filter(|process| process.name.contains("run.sh")).count(), 0);
    scene.github.inject("GET", "/mesh/ready", Fault::status(200));
    not_ready.clear();
    scene.github.queue(Job::new(JOB).run("runner-supervisor -- true"));
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(quit.hits(), 1);
}

#[test]
fn a_mesh_that_is_never_ready_holds_up_neither_a_stop_nor_in_the_end_the_command() {
    let scene = Scene::new();
    let spec = scene.wrapped_run_sh().env("RUNNER_READY_URL", format!("{}/never-ready", scene.github.direct_url()));
    let waiting = scene.pod.start(spec.clone().env("RUNNER_READY_TIMEOUT", "0"));
    waiting.wait_for_log("waiting for http");
    waiting.signal(Signal::SIGTERM);
    exits(&waiting, 143);
    runs_step(&scene, spec.env("RUNNER_READY_TIMEOUT", "1"), "true");
}

#[test]
fn an_idle_runner_retires_when_the_docker_that_run_sh_waited_for_is_gone() {
    let scene = Scene::new();
    put(&scene, "bin/docker", "#!/bin/sh\n");
    let docker = scene.start_docker(scene.dockerd(&[]));
    let spec = scene.wrapped_run_sh().env("DOCKER_HOST", format!("unix://{}", scene.docker_socket().display()));
    let runner = scene.idle(spec.env("RUNNER_WAIT_FOR_DOCKER_IN_SECONDS", "120"));
    assert!(!runner.exits_by(Instant::now() + secs(1)));
    docker.signal(Signal::SIGTERM);
    exits(&runner, 1);
    assert_says(&runner.log(), &["docker no longer answers"]);
}

#[test]
fn a_run_sh_among_the_assets_is_run_from_its_copy_in_the_home() {
    let scene = Scene::new();
    let home = scene.pod.path("volume");
    let spec = scene.wrapped_run_sh().env("RUNNER_ASSETS_DIR", scene.home.path()).env("RUNNER_HOME", &home);
    runs_step(&scene, spec, "true");
    assert!(home.join("_diag").exists() && !scene.home.join("_diag").exists());
}

#[test]
fn with_no_writable_run_or_tmp_a_job_is_drained_under_the_hook() {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    // Only the pod's own directory, which holds the home, stays writable.
    let script = format!(
        "for dir in /run /tmp; do mount -o remount,bind,ro $dir; ! touch $dir/file || exit; done; exec {SUPERVISOR} -- runner/run.sh"
    );
    let spec = scene.runner(["unshare", "--map-root-user", "--mount", "sh", "-ec", &script]);
    let spec = spec.env(JIT, scene.github.jit_config(NAME)).without_env("RUNNER_STATE_DIR");
    let (runner, step) = scene.busy(spec.pre_stop(KUBELET_HOOK));
    scene.drain(&runner);
    step.open();
    assert_eq!(scene.ends_with(&runner, Outcome::Succeeded).hook, Some(0));
    assert_says(&runner.log(), &["runner/.supervisor", "stop requested by prestop --kubelet"]);
}
