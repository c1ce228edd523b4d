//! Containers with API credentials, and the files and programs that an image would have.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;

use rig::{GitHub, Job, Outcome, RsaKey, Spec};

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

/// The supervisor's own calls, without the base.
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

/// The runner ends with this code and has never been registered. Returns its log.
#[track_caller]
pub fn never_registers(scene: &Scene, spec: Spec, code: i32) -> String {
    let runner = scene.pod.start(spec);
    exits(&runner, code);
    assert_eq!(scene.github.verdict().runners.len(), 0);
    assert!(!runner.log().contains("left behind"), "{}", runner.log());
    runner.log()
}

/// `check` with these options, in the container of a runner that has no credential yet.
pub fn checking(scene: &Scene, options: &[&str]) -> Spec {
    let spec = scene.runner([&[SUPERVISOR, "check"], options].concat());
    spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_REPO", GitHub::REPO)
}

/// `check --online` with a PAT, against this site.
pub fn checking_at(scene: &Scene, site: &str) -> Spec {
    checking(scene, &["--online"]).env("GITHUB_URL", site).env("GITHUB_PAT", GitHub::PAT)
}

/// All that the container prints until it ends with this code.
#[track_caller]
pub fn printed(scene: &Scene, spec: Spec, code: i32) -> String {
    let container = scene.pod.start(spec);
    exits(&container, code);
    container.log()
}

/// An ephemeral runner runs this one step and ends by itself.
#[track_caller]
pub fn runs_step(scene: &Scene, spec: Spec, script: &str) {
    scene.github.queue(Job::new(JOB).run(script));
    scene.ends_with(&scene.pod.start(spec), Outcome::Succeeded);
}

/// A file in the pod's directory, executable if it starts with `#!`. Those in `bin` are on the PATH.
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

/// A program that only adds its command line to `home/ran`.
pub fn recorder(scene: &Scene, name: &str) {
    put(scene, &format!("bin/{name}"), format!("#!/bin/sh\necho {name} \"$@\" >>\"$HOME/ran\"\n"));
}

/// It records the program's name, and grants nothing.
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

/// A step that writes `./action`.
pub fn action(definition: &str, files: &[(&str, &str)]) -> Job {
    let write = |(name, text): &(&str, &str)| format!("cat >action/{name} <<'END'\n{text}\nEND\n");
    Job::new(JOB).run(format!(
        "mkdir action\n{}",
        [("action.yml", definition)].iter().chain(files).map(write).collect::<String>()
    ))
}
