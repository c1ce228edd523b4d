//! Wrap mode drains every Listener below its command.

use rig::{Container, Fault, GitHub, Job, Latch, Outcome, RunnerHome};

use crate::fixtures::*;
use crate::scene::*;

/// The runners `r1` and `r2`, each in a home of its own.
const SCRIPT: &str = r#"
    runner/config.sh --unattended --url "$URL" --token "$TOKEN" --name r1
    runner2/config.sh --unattended --url "$URL" --token "$TOKEN" --name r2
    leave() {
        echo trap >>traps
        for home in runner runner2; do $home/config.sh remove --token "$TOKEN"; done
        exit 143
    }
    trap leave TERM
    runner/run.sh &
    runner2/run.sh &
    wait
"#;

fn start_both(scene: &Scene, timeout: &str) -> Container {
    RunnerHome::at(scene.pod.path("runner2"));
    let spec = scene.runner([SUPERVISOR, "--", "bash", "-c", SCRIPT]).without_env("RUNNER_HOME").env(TIMEOUT, timeout);
    let runner = scene.pod.start(spec.env("URL", GitHub::REPO_URL).env("TOKEN", scene.github.registration_token()));
    scene.github.wait_for("both to listen", |verdict| verdict.runners.iter().filter(|r| r.listening).count() == 2);
    runner
}

fn occupy(scene: &Scene, runner: &str, job: &str) -> Latch {
    let latch = scene.github.latch(job);
    scene.github.queue(Job::new(job).run(latch.command()).on_runner(runner));
    latch.wait_until_held();
    latch
}

/// Queues a third job, which `runner` must not take before it ends its session.
fn offer_a_third_job_to(scene: &Scene, runner: &str) {
    scene.github.queue(Job::new("third").run("true"));
    scene.github.wait_for(&format!("{runner} to stop, or take the third job"), |verdict| {
        !verdict.runner(runner).is_online() || verdict.outcome("third") != Outcome::Queued
    });
    assert_eq!(scene.github.verdict().outcome("third"), Outcome::Queued);
}

#[track_caller]
fn ends_with_one_trap(scene: &Scene, runner: &Container, outcomes: &[(&str, Outcome)]) {
    exits(runner, 0);
    let verdict = scene.github.verdict();
    assert_eq!(Vec::from_iter(outcomes.iter().map(|&(job, _)| (job, verdict.outcome(job)))), outcomes);
    assert_eq!(contents(scene, "traps"), "trap\n");
    assert_eq!(verdict.left_registered(), [""; 0]);
}

fn both_jobs_finish(short_on: &str, long_on: &str) {
    let scene = Scene::new();
    let runner = start_both(&scene, "");
    let (short, long) = (occupy(&scene, short_on, "short"), occupy(&scene, long_on, "long"));
    // With no latency at all, a starved supervisor could lose the race with a Listener's next poll.
    scene.github.inject("GET", "/broker/message", Fault::delay(std::time::Duration::from_millis(700)));
    scene.drain(&runner);
    short.open();
    offer_a_third_job_to(&scene, short_on);
    long.open();
    let outcomes = [("short", Outcome::Succeeded), ("long", Outcome::Succeeded), ("third", Outcome::Queued)];
    ends_with_one_trap(&scene, &runner, &outcomes);
}

#[test]
fn a_short_job_and_a_long_one_both_finish_and_a_third_stays_queued() {
    both_jobs_finish("r1", "r2");
    both_jobs_finish("r2", "r1");
}

#[test]
fn the_idle_one_stops_at_once_and_the_busy_one_finishes() {
    for (idle, busy) in [("r1", "r2"), ("r2", "r1")] {
        let scene = Scene::new();
        let runner = start_both(&scene, "");
        let step = occupy(&scene, busy, JOB);
        scene.pod.evict();
        scene.github.wait_for("the idle runner to stop", |verdict| !verdict.runner(idle).is_online());
        step.open();
        ends_with_one_trap(&scene, &runner, &[(JOB, Outcome::Succeeded)]);
    }
}

#[test]
fn two_jobs_that_are_out_of_time_are_both_reported_with_their_annotations() {
    let scene = Scene::new();
    let runner = start_both(&scene, "0");
    let _steps = [occupy(&scene, "r1", "first"), occupy(&scene, "r2", "second")];
    scene.pod.evict();
    ends_with_one_trap(&scene, &runner, &[("first", Outcome::Failed), ("second", Outcome::Failed)]);
    let verdict = scene.github.verdict();
    assert_eq!(["first", "second"].map(|job| verdict.job(job).stop_annotations().len()), [1, 1]);
}
