//! A read or a write that never returns does not keep the supervisor from its work.

use std::fs;

use rig::hazards::{Disk, HungMount};
use rig::{Container, GitHub, Outcome, skip_without_root};

use crate::fixtures::*;
use crate::scene::*;

fn reports_the_job_with_the_state_dir_frozen(mode: Mode) {
    let scene = Scene::new();
    let Some(mut disk) = Disk::mount(&scene.pod.path("state")) else { return };
    let (runner, _step) = scene.busy(mode(&scene).env(TIMEOUT, "1"));
    scene.status_in(&runner, "busy");
    disk.freeze();
    scene.pod.evict();
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Failed);
    // A thread that waits for a frozen file system keeps its process from exiting.
    disk.thaw();
    exits(&runner, 0);
}

#[test]
fn a_managed_job_is_aborted_and_reported_with_the_state_dir_frozen() {
    reports_the_job_with_the_state_dir_frozen(Scene::jit);
}

#[test]
fn a_wrapped_job_is_aborted_and_reported_with_the_state_dir_frozen() {
    reports_the_job_with_the_state_dir_frozen(Scene::wrapped_run_sh);
}

/// `ps` shows a thread that waits for a file system as `D`.
fn wait_until_a_read_hangs(runner: &Container) {
    runner.wait_for_processes("a read to hang", |_| {
        let threads = fs::read_dir(format!("/proc/{}/task", runner.pid())).into_iter().flatten().flatten();
        threads.flat_map(|thread| fs::read_to_string(thread.path().join("stat"))).any(|stat| stat.contains(") D "))
    });
}

#[track_caller]
fn assert_status_answers(runner: &Container) {
    let status = runner.exec([SUPERVISOR, "status"]);
    assert_eq!(status.code, 0, "{status:?}");
}

#[test]
fn a_notice_file_that_hangs_stops_neither_the_status_nor_the_drain() {
    if skip_without_root() {
        return;
    }
    let scene = Scene::new();
    let dir = scene.pod.path("notices");
    fs::create_dir(&dir).unwrap();
    let (runner, step) = scene.busy(scene.jit().env("RUNNER_STOP_NOTICE", format!("file:{}/end", dir.display())));
    let Some(_mount) = HungMount::over(&dir, &runner) else { return };
    wait_until_a_read_hangs(&runner);
    assert_status_answers(&runner);
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_pat_file_that_hangs_stops_neither_the_status_nor_the_exit() {
    if skip_without_root() {
        return;
    }
    let scene = Scene::with_grace(10);
    let file = put(&scene, "secrets/pat", GitHub::PAT);
    let runner = scene.idle(scene.unregistered().env("GITHUB_PAT_FILE", &file));
    let Some(_mount) = HungMount::over(file.parent().unwrap(), &runner) else { return };
    scene.pod.evict();
    wait_until_a_read_hangs(&runner);
    assert_status_answers(&runner);
    exits(&runner, 0);
}

#[test]
fn runner_logs_that_hang_stop_neither_the_status_nor_the_exit() {
    if skip_without_root() {
        return;
    }
    for mode in BOTH_MODES {
        let scene = Scene::with_grace(10);
        let (runner, _step) = scene.busy(mode(&scene));
        let Some(_mount) = HungMount::over(&scene.home.join("_diag"), &runner) else { return };
        scene.drain(&runner);
        assert_status_answers(&runner);
        exits(&runner, 0);
    }
}
