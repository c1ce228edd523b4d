//! A read or a write that never returns does not keep the supervisor from its work.

use std::fs;
use std::time::{Duration, Instant, SystemTime};

use rig::hazards::{Disk, HungMount};
use rig::{Container, GitHub, Job, Outcome, Step, skip_without_root};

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

#[test]
fn a_job_starts_and_passes_with_the_state_dir_frozen() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        let Some(mut disk) = Disk::mount(&scene.pod.path("state")) else { return };
        let runner = scene.idle(mode(&scene));
        scene.status_in(&runner, "idle");
        disk.freeze();
        scene.github.queue(Job::new(JOB).run("echo output"));
        assert_eq!(scene.github.wait_for_result(JOB), Outcome::Succeeded);
        disk.thaw();
        exits(&runner, 0);
    }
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

#[test]
fn a_request_counts_from_its_arrival_and_not_from_the_end_of_a_slow_snapshot() {
    if skip_without_root() {
        return;
    }
    let scene = Scene::new();
    let (runner, _step) = scene.busy(scene.jit().env(TIMEOUT, "10m"));
    // The pause lets the poll that the step's start caused finish, so that the poll which hangs is the one for the stop
    // request.
    assert!(!runner.exits_by(Instant::now() + secs(1)));
    let Some(_mount) = HungMount::over(&scene.home.join("_diag/perf"), &runner) else { return };
    let sent = SystemTime::now();
    scene.drain(&runner);
    let status = scene.status_in(&runner, "draining");
    let counted_from = humantime::parse_rfc3339(status["deadlines"]["job"].as_str().unwrap()).unwrap() - secs(600);
    let log = runner.log();
    let line = log.lines().find(|line| line.contains("stop requested")).unwrap();
    let taken_up = humantime::parse_rfc3339(line.split(' ').next().unwrap()).unwrap();
    // A poll that began to hang before the signal delays the request by less, or not at all.
    let waited = taken_up.duration_since(sent).unwrap_or_default() >= Duration::from_millis(250);
    assert!(!waited || counted_from + Duration::from_millis(200) < taken_up, "{status} {line}");
}

#[test]
fn a_cleanup_ends_its_step_although_every_snapshot_is_slow() {
    if skip_without_root() {
        return;
    }
    let scene = Scene::new();
    let second = scene.github.latch("second");
    let (runner, first) = scene.busy_with(scene.jit().env(TIMEOUT, "0").env(CLEANUP, "60"), |wait| {
        Job::new(JOB).run(wait).run(second.command()).step(Step::new("tidy", "true").when("always()"))
    });
    let Some(mount) = HungMount::over(&scene.home.join("_diag/perf"), &runner) else { return };
    mount.answer_each_after(Duration::from_millis(300));
    first.open();
    second.wait_until_held();
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Failed);
    assert_eq!(scene.github.verdict().job(JOB).step("tidy"), Some("succeeded"));
}
