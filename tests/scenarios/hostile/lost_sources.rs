//! When a source of evidence is deleted or unreadable, the supervisor repairs it or reports a blind spot.

use rig::{Container, Job, Outcome};

use crate::fixtures::*;
use crate::report::probes::{ADDR, address, request};
use crate::scene::*;
use crate::wrap::scripts::script_under;

/// Asserts that a job finishes if the stop comes while the Listener is acquiring it, which only the Listener's files
/// show.
#[track_caller]
fn finishes_an_arriving_job(scene: &Scene, runner: &Container) {
    let taking = scene.github.hold_answer("POST", "/acquirejob");
    scene.github.queue(Job::new(JOB).run("true"));
    taking.wait_until_held();
    scene.drain(runner);
    taking.open();
    exits(runner, 0);
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Succeeded);
}

/// Asserts that `source` is the only blind spot in the status and the gauge, and that the log has one warning with
/// these words.
#[track_caller]
pub fn assert_blind_only_to(scene: &Scene, runner: &Container, source: &str, words: &[&str]) {
    runner.wait_for_processes(source, |_| scene.status()["blind_spots"][0]["source"] == source);
    let metrics = request(&address(runner), "GET /metrics").1;
    let lost = metrics.lines().filter(|line| line.starts_with("runner_supervisor_blind{") && line.ends_with(" 1"));
    assert_eq!(Vec::from_iter(lost), [format!("runner_supervisor_blind{{source=\"{source}\"}} 1")]);
    assert_says(&runner.exec([SUPERVISOR, "status"]).stdout, words);
    assert_says(&runner.log(), words);
    assert_eq!(runner.log().matches(words[0]).count(), 1, "{}", runner.log());
}

#[test]
fn after_a_job_has_emptied_diag_the_next_is_seen_as_it_arrives() {
    for wipe in ["rm -rf _diag/*", "rm -rf _diag", "mv _diag _diag.old", "find _diag -type f -exec truncate -s0 {} +"] {
        let scene = Scene::new();
        let runner = scene.idle(scene.token());
        scene.github.queue(Job::new("wipe").run(format!("cd \"$RUNNER_HOME\"; {wipe}")));
        runner.wait_for_log(": succeeded");
        runner.wait_for_processes("the perf file", |_| scene.home.join("_diag/perf/Runner.perf").is_file());
        finishes_an_arriving_job(&scene, &runner);
        assert_eq!(scene.github.verdict().left_registered(), [""; 0]);
        assert_eq!(scene.status()["blind_spots"], serde_json::json!([]), "{}", runner.log());
    }
}

/// The supervisor is paused while the job runs, as if the job ran between two polls on a machine without inotify.
#[test]
fn a_job_that_empties_the_logs_before_they_are_read_does_not_keep_the_runner_busy() {
    let scene = Scene::new();
    let runner = scene.idle(scene.token());
    let renewal = scene.github.hold_answer("POST", "/renewjob");
    scene.github.queue(Job::new(JOB).run("find \"$RUNNER_HOME\"/_diag/{perf,*.log} -type f -exec truncate -s0 {} +"));
    renewal.wait_until_held();
    scene.drain(&runner);
    renewal.open();
    runner.wait_for_log("started");
    runner.signal(rig::Signal::SIGSTOP);
    scene.github.wait_for_result(JOB);
    runner.wait_for_processes("the Worker's end", |all| all.iter().all(|process| process.name != "Runner.Worker"));
    runner.signal(rig::Signal::SIGCONT);
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_listener_that_writes_no_perf_file_is_found_and_the_loss_is_named() {
    let scene = Scene::new();
    let spec = scene.runner([SUPERVISOR, "--", "sh", "-c", "cd $RUNNER_HOME; env -u RUNNER_PERFLOG ./run.sh"]);
    let runner = scene.idle(spec.env(JIT, scene.github.jit_config(NAME)).env(ADDR, "127.0.0.1:0"));
    assert_blind_only_to(
        &scene,
        &runner,
        "perf_file",
        &["the runner writes nothing to", "can be lost", "RUNNER_PERFLOG"],
    );
    assert_eq!(runner.exec([SUPERVISOR, "status", "--ready"]).code, 0);
    let (renewal, step) = (scene.github.hold_answer("POST", "/renewjob"), scene.github.latch("step"));
    scene.github.queue(Job::new(JOB).run(step.command()));
    renewal.wait_until_held();
    scene.drain(&runner);
    renewal.open();
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

/// The limit is set in a user namespace of the command's own, so that no other process runs out of inotify instances.
#[test]
fn with_no_inotify_instance_left_the_runner_is_seen_and_the_loss_is_named() {
    if skip_without_namespaces() || rig::skip_without_programs(&["unshare"]) {
        return;
    }
    let script = "echo 0 >/proc/sys/user/max_inotify_instances; cd $RUNNER_HOME; exec runner-supervisor -- ./run.sh";
    let scene = Scene::new();
    let spec =
        scene.runner(["unshare", "--map-root-user", "sh", "-ec", script]).env(JIT, scene.github.jit_config(NAME));
    let runner = scene.idle(spec.env(ADDR, "127.0.0.1:0"));
    assert_blind_only_to(&scene, &runner, "inotify", &["cannot watch the runner's files", "max_user_instances"]);
    let step = scene.github.latch("step");
    scene.github.queue(Job::new(JOB).run(step.command()));
    scene.status_in(&runner, "busy");
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_listener_of_another_user_than_config_sh_can_write_the_perf_file() {
    if rig::skip_without_root() || rig::skip_without_programs(&["gosu"]) {
        return;
    }
    for first in
        ["", "rm -rf $RUNNER_PERFLOG; ./config.sh --version; until [ -k $RUNNER_PERFLOG ]; do sleep 0.05; done;"]
    {
        let scene = Scene::new();
        let body = format!("{first} chown -R runner .; gosu runner ./run.sh; remove");
        let runner = scene.idle(script_under(&scene, &[], &body).as_root());
        finishes_an_arriving_job(&scene, &runner);
        assert!(!runner.log().contains("writes nothing"), "{}", runner.log());
    }
}

#[test]
fn a_perf_directory_that_cannot_be_put_back_is_named_until_it_can() {
    let scene = Scene::new();
    let runner = scene.idle(scene.token().env(ADDR, "127.0.0.1:0"));
    let perf = scene.home.join("_diag/perf");
    std::fs::remove_dir_all(&perf).unwrap();
    std::fs::write(&perf, "").unwrap();
    assert_blind_only_to(&scene, &runner, "perf_file", &["the runner writes nothing to", "File exists"]);
    std::fs::remove_file(&perf).unwrap();
    runner.wait_for_log("the blind spot perf_file is over");
    finishes_an_arriving_job(&scene, &runner);
}

#[test]
fn a_listener_with_no_log_is_named_and_one_that_is_too_old_is_warned_of() {
    let session = "echo SessionCreated:now >>$RUNNER_PERFLOG/Runner.perf; exec sleep 600";
    let log =
        "exec 3>_diag/Runner_20240101-000000-utc.log; echo '[2024-01-01 00:00:00Z INFO Listener] Version: 2.311.0' >&3";
    for (first, source, words) in [
        ("", "listener_log", &["cannot follow the Listener's log", "goes unnoticed"][..]),
        (log, "runner_version", &["runner 2.311.0 is older than the oldest supported, 2.319.1", "update"]),
    ] {
        let scene = Scene::new();
        std::fs::remove_file(scene.home.join("bin/Runner.Listener")).unwrap();
        scene.home.write("bin/Runner.Listener", &format!("#!/bin/bash\n{first}\n{session}\n"));
        let runner = scene.pod.start(scene.jit().env(ADDR, "127.0.0.1:0"));
        assert_blind_only_to(&scene, &runner, source, words);
    }
}

#[test]
fn a_healthy_pod_has_no_blind_spot_and_gives_the_runners_version() {
    for spec in [by_pat, |scene: &Scene| script_under(scene, &[], "./run.sh; remove")] {
        let scene = Scene::new();
        let (runner, step) = scene.busy(spec(&scene));
        runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
        assert!(scene.status()["runner_version"].as_str().is_some_and(|version| version.starts_with("2.")));
        scene.drain(&runner);
        step.open();
        scene.ends_with(&runner, Outcome::Succeeded);
        assert!(!runner.log().contains("WARN"), "{}", runner.log());
    }
}
