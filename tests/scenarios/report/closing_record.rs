//! The closing record, which is what an operator can read once the pod has ended.

use std::fs;

use rig::{Container, Job, Outcome, Signal};

use crate::scene::*;

fn scene_with_termination_log() -> Scene {
    let scene = Scene::new();
    fs::write(scene.pod.path("termination-log"), "").unwrap();
    scene
}

/// Returns the termination log, and asserts that the last log line repeats its first.
#[track_caller]
fn record(scene: &Scene, runner: &Container) -> String {
    let record = fs::read_to_string(scene.pod.path("termination-log")).unwrap();
    let summary = record.split_inclusive('\n').next().unwrap();
    assert!(record.len() <= 2048 && String::from_utf8(runner.stderr()).unwrap().ends_with(summary), "{record}");
    record
}

#[test]
fn it_says_why_which_job_and_whether_deregistered_with_no_diag_after_a_clean_run() {
    for (timeout, outcome, verdict) in
        [("10m", Outcome::Succeeded, "finished: succeeded"), ("0", Outcome::Failed, "was aborted")]
    {
        let scene = scene_with_termination_log();
        let (runner, step) = scene.busy(scene.token().env(TIMEOUT, timeout));
        scene.drain(&runner);
        if outcome == Outcome::Succeeded {
            step.open();
        }
        scene.ends_with(&runner, outcome);
        let parts = [
            "exit 0: stopped by SIGTERM",
            "runner \"r1\" (id 1) was deregistered",
            "job \"build\" (org/repo, workflow \"rig\", run 1, attempt 1)",
            verdict,
        ];
        assert_says(&record(&scene, &runner), &parts);
        assert!(!runner.log().contains("_diag/"));
    }
}

#[test]
fn a_bad_setting_is_in_the_termination_log() {
    let scene = scene_with_termination_log();
    exits(&scene.pod.start(scene.jit().env(TIMEOUT, "soon")), 2);
    assert_says(
        &fs::read_to_string(scene.pod.path("termination-log")).unwrap(),
        &["exit 2: RUNNER_GRACEFUL_STOP_TIMEOUT=\"soon\""],
    );
}

#[test]
fn a_crash_leaves_a_bounded_tail_of_diag() {
    for (process, log) in [("Runner.Listener", "_diag/Runner_"), ("Runner.Worker", "_diag/Worker_")] {
        let scene = Scene::new();
        let (runner, step) = scene.busy(scene.jit());
        runner.process(process).signal(Signal::SIGKILL);
        runner.wait_for_log(log);
        step.open();
        runner.wait();
        assert!((1..=30).contains(&runner.log().lines().filter(|line| line.contains("_diag/")).count()));
        assert!(!runner.log().contains("jobDisplayName"));
    }
}

/// The cgroup's files are faked here. The cluster tests let a real job run out of memory.
#[test]
fn it_says_that_memory_ran_out_under_either_cgroup_version() {
    if skip_without_namespaces() {
        return;
    }
    for (dir, files) in [
        ("memory", ["memory.oom_control", "memory.limit_in_bytes", "memory.max_usage_in_bytes"]),
        ("", ["memory.events", "memory.max", "memory.peak"]),
    ] {
        let scene = scene_with_termination_log();
        let group = scene.pod.path("cgroup").join(dir);
        fs::create_dir_all(&group).unwrap();
        let counts = |kills| format!("oom_kill_disable 0\noom 7\noom_kill {kills}\n");
        for (file, text) in files.iter().zip([counts(4), format!("{}\n", 512 << 20), format!("{}\n", 511 << 20)]) {
            fs::write(group.join(file), text).unwrap();
        }
        let (runner, step) = scene.busy_with(scene.jit().mount(scene.pod.path("cgroup"), "/sys/fs/cgroup"), |wait| {
            Job::new(JOB).run(wait).run("exit 137")
        });
        fs::write(group.join(files[0]), counts(5)).unwrap();
        step.open();
        scene.ends_with(&runner, Outcome::Failed);
        assert_says(
            &record(&scene, &runner),
            &["memory ran out: the kernel killed 1 process (limit 512 MiB, peak 511 MiB)"],
        );
    }
}
