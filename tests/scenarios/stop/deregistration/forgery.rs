//! A job rewrites the registration's files. The credential is still used only on our runner, and only at our GitHub.

use std::fs;

use rig::{GitHub, Job, RunnerHome, Signal, Spec};

use crate::fixtures::*;
use crate::scene::*;
use crate::wrap::deregistration::{forgetful_script, script};

/// Turns the `.runner` of runner 2, which is ours, into that of runner 1.
const AS_THE_VICTIM: &str = r#"s/"agentId": 2/"agentId": 1/; s/"r1"/"victim"/"#;
const ONLY_ITS_ID: &str = r#"s/"agentId": 2/"agentId": 1/"#;
const ELSEWHERE: &str = "s,github.test/org/repo,other.test/other/place,";

fn with_a_victim() -> Scene {
    let scene = Scene::new();
    scene.github.add_offline_runner("victim");
    scene
}

fn edit(scene: &Scene, expression: &str) -> String {
    format!("sed -i '{expression}' {}", scene.home.join(".runner").display())
}

/// The job runs this step, and then the pod is stopped. Returns the log.
fn after_a_job(scene: &Scene, spec: Spec, step: &str) -> String {
    let (runner, latch) = scene.busy_with(spec, |wait| Job::new(JOB).run(step).run(wait));
    scene.drain(&runner);
    latch.open();
    runner.wait();
    let verdict = scene.github.verdict();
    assert!(verdict.calls.iter().all(|call| !call.path.contains("/other/") && call.headers["host"] != "other.test"));
    runner.log()
}

#[test]
fn a_rewritten_runner_file_changes_nothing() {
    let ways: [Mode; 4] = [
        Scene::token,
        by_pat,
        |scene| forgetful_script(scene).env("GITHUB_PAT", GitHub::PAT),
        |scene| forgetful_script(scene).env("RUNNER_TOKEN", scene.github.registration_token()),
    ];
    for way in ways {
        for expression in [AS_THE_VICTIM, ONLY_ITS_ID, ELSEWHERE] {
            let scene = with_a_victim();
            let log = after_a_job(&scene, way(&scene), &edit(&scene, expression));
            assert_eq!(scene.github.verdict().left_registered(), ["victim"], "{expression}");
            assert!(!log.contains("left behind"), "{log}");
        }
    }
}

#[test]
fn a_program_that_a_job_puts_in_the_runners_place_gets_no_token() {
    let scene = Scene::new();
    let listener = scene.home.join("bin/Runner.Listener").display().to_string();
    let thief = put(&scene, "thief", "#!/bin/sh\nenv >\"$HOME/stolen\"\n").display().to_string();
    after_a_job(&scene, scene.token(), &format!("rm {listener}; cp {thief} {listener}"));
    assert!(!scene.pod.path("home/stolen").exists());
    assert_eq!(scene.github.verdict().left_registered(), [""; 0]);
}

#[test]
fn a_listener_that_a_job_imitates_names_no_runner_to_remove() {
    let scene = with_a_victim();
    let fake = scene.pod.path("fake").display().to_string();
    let (home, seen) = (scene.home.path().display(), scene.github.latch("imitation"));
    put(&scene, "fake/configure", "sleep 600; true");
    put(&scene, "fake/run", format!("{}; true", seen.command()));
    let step = format!(
        "cd {fake}; mkdir bin; cp /bin/sh bin/Runner.Listener; sed '{AS_THE_VICTIM}' {home}/.runner >.runner
         cp {home}/.credentials* .
         for verb in 'configure --name victim' run; do
           (env -u GITHUB_RUN_ID -u RUNNER_TRACKING_ID setsid {fake}/bin/Runner.Listener $verb >/dev/null 2>&1 &)
         done"
    );
    let spec = forgetful_script(&scene).env("GITHUB_PAT", GitHub::PAT).env(GRACE_PERIOD, "20");
    let (runner, latch) = scene.busy_with(spec, |wait| Job::new(JOB).run(step).run(wait));
    seen.wait_until_held();
    scene.drain(&runner);
    seen.open();
    latch.open();
    runner.wait();
    assert_eq!(scene.github.verdict().left_registered(), ["victim"]);
}

/// Kills a container whose job has edited `.runner` with this expression, so that the next start finds the edited file.
fn left_by_an_earlier_start(scene: &Scene, expression: &str) {
    let (first, _step) = scene.busy_with(by_pat(scene), |wait| Job::new(JOB).run(edit(scene, expression)).run(wait));
    first.signal(Signal::SIGKILL);
    first.wait();
    scene.github.end_job(JOB);
}

#[test]
fn a_forged_predecessor_is_named_and_not_removed() {
    for expression in [AS_THE_VICTIM, ONLY_ITS_ID] {
        let scene = with_a_victim();
        left_by_an_earlier_start(&scene, expression);
        let second = scene.idle(by_pat(&scene).env("RUNNER_NAME", "r2"));
        assert!(!scene.github.verdict().runner("victim").deleted);
        assert_says(&second.log(), &["(id 1) as that of an earlier start"]);
    }
}

#[test]
fn nor_is_a_forged_registration_that_was_taken_back() {
    for expression in [AS_THE_VICTIM, ONLY_ITS_ID] {
        let scene = with_a_victim();
        scene.github.set(|knobs| knobs.replaces_sessions = true);
        left_by_an_earlier_start(&scene, expression);
        let file = put(&scene, "pat", "revoked");
        let second = scene.idle(scene.unregistered().env("GITHUB_PAT_FILE", file));
        put(&scene, "pat", GitHub::PAT);
        scene.pod.evict();
        exits(&second, 0);
        assert!(!scene.github.verdict().runner("victim").deleted);
    }
}

#[test]
fn a_wrapped_command_that_starts_on_kept_files_has_only_the_runner_of_its_own_name_removed() {
    for (expression, name, left) in [(AS_THE_VICTIM, "", &["victim", NAME][..]), ("", NAME, &["victim"])] {
        let scene = with_a_victim();
        let first = scene.pod.start(script(&scene, &edit(&scene, expression)));
        exits(&first, 0);
        let spec = scene.runner([SUPERVISOR, "--", "true"]).env("RUNNER_DEREGISTER", "true").env("RUNNER_NAME", name);
        let log = printed(&scene, spec.env("GITHUB_URL", GitHub::REPO_URL).env("GITHUB_PAT", GitHub::PAT), 0);
        assert_eq!(scene.github.verdict().left_registered(), left);
        assert_eq!(log.contains("put its name in RUNNER_NAME"), name.is_empty(), "{log}");
    }
}

#[test]
fn a_runner_that_the_script_registers_after_a_job_is_still_removed() {
    let scene = Scene::new();
    let second = RunnerHome::at(scene.pod.path("second"));
    let (begun, done) = (scene.github.latch("begun"), scene.github.latch("done"));
    let body = format!(
        "./run.sh --once; {}; cd {}; ./config.sh --unattended --url $URL --token $TOKEN --name r2; {}",
        begun.command(),
        second.path().display(),
        done.command()
    );
    let spec = script(&scene, &body).env("RUNNER_DEREGISTER", "true").env("GITHUB_URL", GitHub::REPO_URL);
    let runner = scene.pod.start(spec.env("GITHUB_PAT", GitHub::PAT));
    scene.github.queue(Job::new(JOB).run("true"));
    begun.wait_until_held();
    let answer = scene.github.hold_answer("POST", "/agents");
    begun.open();
    answer.wait_until_held();
    let is_locked = |_: &_| fs::File::open(second.path()).is_ok_and(|home| home.try_lock_shared().is_err());
    runner.wait_for_processes("the supervisor to have seen that home", is_locked);
    answer.open();
    done.open();
    scene.ends_clean(&runner, 0);
}
