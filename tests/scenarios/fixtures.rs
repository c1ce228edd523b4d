//! Helpers that several scenarios share: containers with API credentials, common runs of a container, and the files and
//! programs that an image would have.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rig::{Container, GitHub, Job, Outcome, Process, RsaKey, Signal, Spec};

use crate::scene::*;

pub const KEY: &str = "GITHUB_APP_PRIVATE_KEY";

pub fn by_pat(scene: &Scene) -> Spec {
    scene.unregistered().env("GITHUB_PAT", GitHub::PAT)
}

pub fn by_app(scene: &Scene) -> Spec {
    scene.unregistered().env("GITHUB_APP_ID", GitHub::APP_ID.to_string()).env(KEY, RsaKey::shared().pkcs1_pem())
}

pub fn one_job(spec: Spec) -> Spec {
    spec.env("RUNNER_EPHEMERAL", "true")
}

/// Returns the supervisor's own REST calls, each as its method and its path without `/api/v3`.
pub fn api_calls(scene: &Scene) -> Vec<String> {
    let verdict = scene.github.verdict();
    verdict.rest_calls().iter().map(|call| format!("{} {}", call.method, &call.path["/api/v3".len()..])).collect()
}

/// Starts the runner, stops it when it is idle, and returns its log.
#[track_caller]
pub fn comes_and_goes(scene: &Scene, spec: Spec) -> String {
    let runner = scene.idle(spec);
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
    runner.log()
}

/// Starts the runner, asserts that it exits with this code without ever being registered, and returns its log.
#[track_caller]
pub fn never_registers(scene: &Scene, spec: Spec, code: i32) -> String {
    let runner = scene.pod.start(spec);
    exits(&runner, code);
    assert_eq!(scene.github.verdict().runners.len(), 0);
    assert!(!runner.log().contains("left behind"), "{}", runner.log());
    runner.log()
}

/// Returns a container that runs `check` with these options, and has a runner's settings but no credential yet.
pub fn checking(scene: &Scene, options: &[&str]) -> Spec {
    let spec = scene.runner([&[SUPERVISOR, "check"], options].concat());
    spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_REPO", GitHub::REPO)
}

/// Returns a container that runs `check --online` with a PAT against this site.
pub fn checking_at(scene: &Scene, site: &str) -> Spec {
    checking(scene, &["--online"]).env("GITHUB_URL", site).env("GITHUB_PAT", GitHub::PAT)
}

/// Runs the container, asserts that it exits with this code, and returns all that it printed.
#[track_caller]
pub fn printed(scene: &Scene, spec: Spec, code: i32) -> String {
    let container = scene.pod.start(spec);
    exits(&container, code);
    container.log()
}

/// Runs a job of one step on an ephemeral runner, and asserts that the job succeeds and the runner exits by itself.
#[track_caller]
pub fn runs_step(scene: &Scene, spec: Spec, script: &str) {
    scene.github.queue(Job::new(JOB).run(script));
    scene.ends_with(&scene.pod.start(spec), Outcome::Succeeded);
}

/// Writes a file in the pod's directory, and makes it executable if it starts with `#!`. Files in `bin` are on the
/// PATH.
pub fn put(scene: &Scene, name: &str, content: impl AsRef<[u8]>) -> PathBuf {
    let (path, content) = (scene.pod.path(name), content.as_ref());
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(&path, content).unwrap();
    let mode = if content.starts_with(b"#!") { 0o755 } else { 0o644 };
    fs::set_permissions(&path, fs::Permissions::from_mode(mode)).unwrap();
    path
}

#[track_caller]
pub fn contents(scene: &Scene, name: &str) -> String {
    fs::read_to_string(scene.pod.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
}

/// Installs a program that only appends its command line to `home/ran`.
pub fn recorder(scene: &Scene, name: &str) {
    put(scene, &format!("bin/{name}"), format!("#!/bin/sh\necho {name} \"$@\" >>\"$HOME/ran\"\n"));
}

/// Installs a `sudo` that appends the program's name to `home/ran`, and runs the program with no added privilege.
pub fn fake_sudo(scene: &Scene) {
    put(
        scene,
        "bin/sudo",
        "#!/bin/sh\n[ \"$1\" = -n ] || exit 1\nshift\necho \"sudo ${1##*/}\" >>\"$HOME/ran\"\nexec \"$@\"\n",
    );
}

/// Mounts the pod's `etc` over `/etc`, with the little that a runner needs there.
pub fn with_own_etc(scene: &Scene, spec: Spec) -> Spec {
    put(scene, "etc/passwd", format!("runner:x:{0}:{0}::/:/bin/sh\n", rig::pod::USER));
    spec.mount(scene.pod.path("etc"), "/etc")
}

/// Returns a job whose first step writes a local action, with this definition and these files, to `./action`.
pub fn action(definition: &str, files: &[(&str, &str)]) -> Job {
    let write = |(name, text): &(&str, &str)| format!("cat >action/{name} <<'END'\n{text}\nEND\n");
    Job::new(JOB).run(format!(
        "mkdir action\n{}",
        [("action.yml", definition)].iter().chain(files).map(write).collect::<String>()
    ))
}

/// Sends the supervisor SIGSTOP, and waits until all its threads have stopped, which takes a while on a busy core.
pub fn freeze_supervisor(runner: &Container) -> Process {
    // The kernel keeps 15 bytes of the name of a process.
    let supervisor = runner.process(&SUPERVISOR[..15]);
    supervisor.signal(Signal::SIGSTOP);
    runner.wait_for_processes("every thread of the supervisor to stop", |_| {
        let mut threads = fs::read_dir(format!("/proc/{}/task", supervisor.pid)).unwrap().flatten();
        threads.all(|thread| fs::read_to_string(thread.path().join("stat")).is_ok_and(|stat| stat.contains(") T ")))
    });
    supervisor
}

/// Things that a step does after which a line in its output makes no annotation.
pub const HARD_TO_ANNOTATE: [&str; 3] = [
    "exec >\"$HOME/data\" 2>&1",
    "for n in {1..10}; do echo \"::error::own $n\"; done",
    "echo ::stop-commands::a-token-of-the-steps-own",
];
