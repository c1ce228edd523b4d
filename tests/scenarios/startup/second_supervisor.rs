//! One supervisor for each home: a second one, typed in a running pod, exits and touches nothing.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use rig::{Container, Job, Outcome, Signal, Spec};

use crate::fixtures::*;
use crate::scene::*;

const HOME_IN_USE: &str = "is already in use by another supervisor";

/// Each file's inode, mode, size and mtime. Its ctime would not do: every test links the same programs into its home.
type Files = BTreeMap<PathBuf, (u64, u32, u64, SystemTime)>;

/// Adds the files below `path`, except the logs and the work directory, to which the running job goes on writing.
fn add_files(path: &Path, files: &mut Files) {
    let Ok(metadata) = fs::symlink_metadata(path) else { return };
    if ["_diag", "_work", "Worker.perf"].iter().any(|name| path.ends_with(name)) {
        return;
    }
    files.insert(path.into(), (metadata.ino(), metadata.mode(), metadata.size(), metadata.modified().unwrap()));
    if metadata.is_dir() {
        fs::read_dir(path).unwrap().flatten().for_each(|entry| add_files(&entry.path(), files));
    }
}

/// Returns the files of the home, the termination log and every possible state dir, as the container sees them.
fn guarded_files(scene: &Scene, runner: &Container) -> Files {
    let root = PathBuf::from(format!("/proc/{}/root", runner.pid()));
    let state_dirs =
        [root.join("run/runner-supervisor"), root.join(format!("tmp/runner-supervisor-{}", rig::pod::USER))];
    let mut files = Files::new();
    for path in state_dirs.into_iter().chain([scene.home.path().into(), scene.pod.path("termination-log")]) {
        add_files(&path, &mut files);
    }
    files
}

fn first(scene: &Scene, arguments: &str) -> Spec {
    let script = format!("{SUPERVISOR} {arguments} & wait $!");
    let spec = scene.runner(["bash", "-c", &script]).cwd(scene.home.path()).without_env("RUNNER_STATE_DIR");
    spec.env(JIT, scene.github.jit_config(NAME))
}

fn is_turned_away(first_arguments: &str, second: &[&str], says: &str) {
    if skip_without_namespaces() {
        return;
    }
    let scene = Scene::new();
    put(&scene, "termination-log", "");
    let (runner, step) = scene.busy(first(&scene, first_arguments));
    let status = format!("/proc/{}/root/run/runner-supervisor/status.json", runner.pid());
    runner.wait_for_processes("a status to guard", |_| Path::new(&status).exists());
    // Stops the supervisor with SIGSTOP. It then neither writes a status nor repairs damage, so any change to its files
    // was made by another process.
    let first = freeze_supervisor(&runner);
    let before = guarded_files(&scene, &runner);

    let second = runner.start_exec(second);
    runner.wait_for_processes("the second to exit or to start a Listener", |all| {
        let listeners = all.iter().filter(|process| process.name == "Runner.Listener");
        assert!(listeners.count() < 2, "a second Listener has started");
        !second.is_running()
    });
    let second = second.wait();
    assert_eq!(second.code, 2, "{second:?}");
    assert_says(&second.stderr, &[says]);
    let after = guarded_files(&scene, &runner);
    let changed = before.keys().chain(after.keys()).filter(|path| before.get(*path) != after.get(*path));
    assert_eq!(Vec::from_iter(changed), Vec::<&PathBuf>::new());
    first.signal(Signal::SIGCONT);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn managed_mode_is_turned_away_beside_managed_mode() {
    is_turned_away("", &[SUPERVISOR], HOME_IN_USE);
}

#[test]
fn managed_mode_is_turned_away_beside_wrap_mode() {
    is_turned_away("-- ./run.sh", &[SUPERVISOR], HOME_IN_USE);
}

#[test]
fn a_wrapped_run_sh_is_turned_away_beside_managed_mode() {
    is_turned_away("", &[SUPERVISOR, "--", "./run.sh"], HOME_IN_USE);
}

#[test]
fn one_that_finds_no_runner_is_turned_away_too() {
    is_turned_away("-- ./run.sh", &["env", "-C", "/", "-u", "RUNNER_HOME", SUPERVISOR], "another supervisor is using");
}

#[test]
fn a_job_can_still_use_the_supervisor_as_an_init() {
    if skip_without_namespaces() {
        return;
    }
    for mode in BOTH_MODES {
        let scene = Scene::new();
        scene.github.queue(Job::new(JOB).run("runner-supervisor -- true; runner-supervisor -- touch \"$HOME/ran\""));
        scene.ends_with(&scene.pod.start(mode(&scene).without_env("RUNNER_STATE_DIR")), Outcome::Succeeded);
        assert!(scene.pod.path("home/ran").exists());
    }
}
