//! Which secrets a job can find when it runs as the same user as the supervisor.

mod messages;

use rig::Outcome;

use crate::scene::*;

/// A step that copies every readable environment and command line, and the state dir's files, to `home/found`.
const SEARCH: &str =
    "cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline \"$RUNNER_STATE_DIR\"/* >\"$HOME/found\" 2>/dev/null || true";

pub fn found_by_a_job(scene: &Scene, spec: rig::Spec) -> String {
    let (runner, step) =
        scene.busy_with(spec.pre_stop([SUPERVISOR, "prestop"]), |wait| rig::Job::new(JOB).run(wait).run(SEARCH));
    // The search runs during the drain, so that it also sees the preStop hook, which gets the same variables.
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    let found = String::from_utf8_lossy(&std::fs::read(scene.pod.path("home/found")).unwrap()).into_owned();
    assert_says(&found, &["prestop"]);
    assert_says(&found, &["RUNNER_HOME="]);
    found + &runner.log() + &scene.home.diag("")
}

#[test]
fn the_token_is_in_no_environment_command_line_log_or_status() {
    let scene = Scene::new();
    let canary = scene.github.registration_token();
    assert!(!found_by_a_job(&scene, scene.token().env("RUNNER_TOKEN", &canary)).contains(&canary));
}

#[test]
fn nor_is_a_jit_config() {
    let scene = Scene::new();
    let canary = scene.github.jit_config(NAME);
    assert!(!found_by_a_job(&scene, scene.runner([SUPERVISOR]).env(JIT, &canary)).contains(&canary[..60]));
}

#[test]
fn a_token_file_is_read_again_at_each_use() {
    let scene = Scene::new();
    let file = scene.pod.path("token");
    std::fs::write(&file, format!("\u{feff}{}\r\n", scene.github.registration_token())).unwrap();
    let runner = scene.idle(scene.unregistered().env("RUNNER_TOKEN_FILE", &file));
    scene.github.expire_tokens();
    std::fs::write(&file, scene.github.registration_token()).unwrap();
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}
