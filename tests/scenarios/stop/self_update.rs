//! GitHub orders the runner to update itself.

use rig::{Container, GitHub, Job, Outcome};

use crate::scene::*;

/// Returns a job that passes only on the new version. A step's parent is the Worker, whose path shows the version.
fn job_for_the_new_version(name: &str) -> Job {
    Job::new(name).run(format!("[[ $(readlink /proc/$PPID/exe) == */bin.{}/* ]]", GitHub::NEXT_VERSION))
}

fn order_update(scene: &Scene) {
    scene.github.order_update(scene.home.package("true"));
}

/// Orders an update, and returns once the new version is unpacked and the update is waiting only for the job.
fn update_in_mid_job(scene: &Scene, runner: &Container) {
    order_update(scene);
    runner.wait_for_log("Waiting for current job finish running.");
}

#[test]
fn the_new_version_runs_on_the_same_registration() {
    for spec in [Scene::token, Scene::jit] {
        let scene = Scene::new();
        order_update(&scene);
        scene.github.queue(job_for_the_new_version(JOB));
        let runner = scene.pod.start(spec(&scene));
        scene.github.wait_for_result(JOB);
        scene.pod.evict();
        exits(&runner, 0);
        let verdict = scene.github.verdict();
        assert_eq!((verdict.outcome(JOB), scene.home.launches(), verdict.runners.len()), (Outcome::Succeeded, 2, 1));
    }
}

#[test]
fn in_mid_job_it_waits_for_the_job_and_the_next_runs_on_the_new_version() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.token());
    update_in_mid_job(&scene, &runner);
    step.open();
    runner.wait_for_log("exited to update itself");
    scene.github.queue(job_for_the_new_version("next"));
    assert_eq!(scene.github.wait_for_result("next"), Outcome::Succeeded);
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Succeeded);
}

/// The Listener's exit code asks for a relaunch, although the registration has been used up.
#[test]
fn an_ephemeral_runner_that_updates_in_its_job_is_done_afterwards() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.jit());
    update_in_mid_job(&scene, &runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_eq!(scene.home.launches(), 1);
}

#[test]
fn one_that_waits_for_a_drained_job_launches_nothing() {
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.token());
    update_in_mid_job(&scene, &runner);
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(scene.home.launches() == 1 && scene.home.join("bin/Runner.Listener").exists());
}

#[test]
fn a_stop_during_the_download_does_not_wait_for_a_job_that_the_listener_passed_over() {
    let scene = Scene::new();
    let download = scene.github.hold_request("GET", GitHub::PACKAGE_PATH);
    let runner = scene.idle(scene.token());
    order_update(&scene);
    download.wait_until_held();
    scene.github.queue(Job::new(JOB).run("true"));
    runner.wait_for_processes("the job's message", |_| scene.home.diag("Runner").contains("Skip message deletion"));
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Queued);
}

#[test]
fn a_stop_during_the_swap_launches_nothing_and_leaves_the_home_whole() {
    let scene = Scene::new();
    let script = scene.github.latch("update");
    scene.github.order_update(scene.home.package(&script.command()));
    let runner = scene.pod.start(scene.token());
    script.wait_until_held();
    runner.wait_for_log("exited to update itself");
    scene.pod.evict();
    runner.wait_for_log("stop requested");
    script.open();
    scene.ends_clean(&runner, 0);
    assert!(scene.home.launches() == 1 && scene.home.join("bin").is_symlink());
}

#[test]
fn wrap_mode_drains_the_new_version_below_run_sh() {
    let scene = Scene::new();
    order_update(&scene);
    let (runner, step) = scene.busy_with(scene.wrapped_run_sh(), |wait| job_for_the_new_version(JOB).run(wait));
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
}

#[test]
fn a_stop_lets_the_update_finish_before_a_script_deregisters() {
    for body in ["./run.sh; remove", "trap 'remove; exit 143' TERM; ./run.sh & wait $!"] {
        let scene = Scene::new();
        let update = scene.github.latch("update");
        scene.github.order_update(scene.home.package(&update.command()));
        let runner = scene.pod.start(crate::wrap::scripts::script_under(&scene, &[], body));
        runner.wait_for_log("Runner listener exit because of updating");
        scene.pod.evict();
        runner.wait_for_log("stop requested");
        update.open();
        scene.ends_clean(&runner, 0);
        // The new Listener may be interrupted before it has begun its log, so the script's output is what shows it.
        assert_eq!(runner.log().matches("Restarting runner...").count(), 1, "{}", runner.log());
    }
}

#[test]
fn the_listener_after_an_update_in_a_drain_is_not_taken_for_a_loop_of_the_script() {
    if rig::skip_on_real_runner("no test can choose the Listener's exit code") {
        return;
    }
    let scene = Scene::new();
    // The helper reports the first Listener's exit as one for an update, whatever really ended it.
    let helper = std::fs::read_to_string(scene.home.join("run-helper.sh")).unwrap();
    let once = "status=$?; [[ -e updated ]] || { touch updated update.finished; status=3; }";
    scene.home.write("run-helper.sh", &helper.replace("status=$?", once));
    crate::fixtures::comes_and_goes(&scene, crate::wrap::scripts::script_under(&scene, &[], "./run.sh; remove"));
    assert_eq!(scene.home.launches(), 2);
}
