//! A step that fails on a full disk is told so, and one that fails beside a disk that has room is not.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;

use rig::hazards::Disk;
use rig::{Job, Outcome, Spec};

use super::losses::{is_not_blamed, lost, scene};
use crate::scene::*;

const FILL: &str = "cat /dev/zero >filler";
const FILL_EVERY_BLOCK: &str = "cat /dev/zero >filler || :; while :; do head -c 1024 /dev/zero >>filler; done";

/// Puts the runner's work directory on an ext4 of 32 MB. Returns that disk, and a file on it.
fn work_on_ext4(scene: &Scene) -> Option<(Disk, PathBuf)> {
    let dir = scene.pod.path("disk");
    let disk = Disk::mount(&dir)?;
    fs::create_dir(dir.join("work")).unwrap();
    fs::write(dir.join("file"), "").unwrap();
    for (name, mode) in [("work", 0o777), ("file", 0o666)] {
        fs::set_permissions(dir.join(name), fs::Permissions::from_mode(mode)).unwrap();
    }
    symlink(dir.join("work"), scene.home.join("_work")).unwrap();
    Some((disk, dir.join("file")))
}

fn work_on_tmpfs(scene: &Scene, spec: Spec) -> Spec {
    fs::create_dir(scene.home.join("_work")).unwrap();
    spec.small_disk(scene.home.join("_work"))
}

#[test]
fn a_step_that_fills_a_volume_is_told_its_size() {
    let as_root: Mode = |scene| scene.jit().as_root().env("RUNNER_ALLOW_RUNASROOT", "1");
    for (mode, script, says) in [
        (Scene::jit as Mode, FILL, "had no space left"),
        (Scene::wrapped_run_sh, "dd if=/dev/zero of=filler bs=16M", "had no space left"),
        (as_root, FILL, "had no space left"),
        (Scene::jit, "for ((n = 0; ; n++)); do : >$n; done", "had no room for more files"),
    ] {
        let scene = scene();
        let Some(_disk) = work_on_ext4(&scene) else { return };
        scene.github.queue(Job::new(JOB).run(script));
        let message = lost(&scene, &scene.pod.start(mode(&scene)), Outcome::Failed, "out_of_disk");
        assert_says(&message, &["Out of disk: ", "the job's work directory", says, "25.2 MiB"]);
        assert!(!message.contains("again"), "{message}");
    }
}

/// The kubelet keeps a pod's termination log on the node's disk.
#[test]
fn a_step_that_fails_on_the_nodes_full_disk_may_run_again_and_still_leaves_its_record() {
    let scene = Scene::new();
    let Some((_disk, termination_log)) = work_on_ext4(&scene) else { return };
    symlink(termination_log, scene.pod.path("termination-log")).unwrap();
    scene.github.queue(Job::new(JOB).run(FILL_EVERY_BLOCK));
    let message = lost(&scene, &scene.pod.start(scene.jit()), Outcome::Failed, "node_pressure");
    assert_says(&message, &["runner-supervisor: ", "disk of the machine", "may pass if it is run again"]);
}

/// The Worker crashes when it cannot write its own log.
#[test]
fn a_step_that_fills_the_disk_of_the_runners_own_files_is_told_so_too() {
    for mode in BOTH_MODES {
        let scene = scene();
        let dir = scene.pod.path("disk");
        let Some(_disk) = Disk::mount(&dir) else { return };
        fs::set_permissions(&dir, fs::Permissions::from_mode(0o777)).unwrap();
        symlink(&dir, scene.home.join("_diag")).unwrap();
        scene.github.queue(Job::new(JOB).run(format!("cd {}; {FILL_EVERY_BLOCK}", dir.display())));
        scene.pod.start(mode(&scene)).wait();
        let (verdict, closed) = (scene.github.verdict(), scene.closed_job());
        assert_eq!([&closed["outcome"], &closed["cause"]], ["lost", "out_of_disk"]);
        // The Listener makes one annotation of all that a crashed Worker has printed.
        let messages = Vec::from_iter(verdict.job(JOB).annotations.iter().map(|it| it.message.as_str())).join("\n");
        assert_eq!(messages.matches("Out of disk: ").count(), 1, "{messages}");
        assert_says(&messages, &["Out of disk: ", "the runner's own files"]);
    }
}

#[test]
fn a_disk_that_is_nearly_full_or_was_freed_or_is_not_needed_takes_no_blame() {
    if skip_without_namespaces() {
        return;
    }
    for (script, outcome) in [
        ("head -c 4000000 /dev/zero >filler; exit 1".to_owned(), Outcome::Failed),
        (format!("{FILL} || rm filler"), Outcome::Succeeded),
        (format!("{FILL} || :"), Outcome::Succeeded),
    ] {
        let scene = scene();
        scene.github.queue(Job::new(JOB).run(script));
        is_not_blamed(&scene, &scene.pod.start(work_on_tmpfs(&scene, scene.jit())), outcome);
    }
    let scene = scene();
    let Some(_disk) = work_on_ext4(&scene) else { return };
    scene.github.queue(Job::new(JOB).run("head -c 20000000 /dev/zero >filler; exit 1"));
    is_not_blamed(&scene, &scene.pod.start(scene.jit()), Outcome::Failed);
}
