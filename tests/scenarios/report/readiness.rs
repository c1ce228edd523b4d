//! A runner that cannot take a job is not ready, and a runner that can never take one again exits to free its slot.

use rig::{DeletedAnswer, Fault, Job, Outcome, Signal};

use crate::report::probes::{ADDR, assert_agreed};
use crate::scene::*;

#[test]
fn an_outage_makes_the_runner_unready_and_ends_nothing() {
    for mode in BOTH_MODES {
        let scene = Scene::new();
        scene.github.set(|knobs| knobs.poll_length = secs(1));
        let runner = scene.idle(mode(&scene).env(ADDR, "127.0.0.1:0"));
        let outage = scene.github.inject("GET", "/broker/message", Fault::status(503));
        assert_agreed(&scene, &runner, "disconnected", false);
        outage.clear();
        scene.github.queue(Job::new(JOB).run("true"));
        scene.ends_with(&runner, Outcome::Succeeded);
        assert_says(&runner.log(), &["cannot reach GitHub", "has reached GitHub again"]);
    }
}

#[test]
fn the_listeners_own_cancelling_of_a_poll_is_no_outage() {
    let scene = Scene::new();
    let runner = scene.idle(scene.token());
    for job in ["first", JOB] {
        scene.github.queue(Job::new(job).run("true"));
    }
    runner.wait_for_log_times(": succeeded", 2);
    scene.status_in(&runner, "idle");
    scene.pod.evict();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert!(!runner.log().contains("cannot reach GitHub"), "{}", runner.log());
}

#[test]
fn an_idle_runner_that_is_deleted_and_gets_401_is_unready_and_then_exits_0() {
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.deleted_answer = DeletedAnswer::Unauthorized);
    scene.home.hurry_retries();
    let runner = scene.idle(scene.jit());
    scene.github.delete_runner(NAME);
    exits(&runner, 0);
    assert_says(&runner.log(), &["cannot reach GitHub", "the registration was deleted on GitHub"]);
}

/// This test takes the 45 s that a Worker is given to react. On the real runner it also waits a minute for the job's
/// next renewal.
#[test]
fn a_worker_that_hangs_after_github_has_ended_its_job_is_killed_and_the_pod_ends() {
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.ephemeral_deletion = None);
    scene.home.hurry_renewals();
    let (runner, _step) = scene.busy(scene.jit());
    runner.wait_for_processes("the job's identity", |_| scene.status()["job"]["run_id"] == "1");
    runner.process("Runner.Worker").signal(Signal::SIGSTOP);
    scene.github.end_job(JOB);
    assert!(runner.exits_by(std::time::Instant::now() + secs(240)), "{}", runner.log());
    exits(&runner, 0);
    assert_says(&runner.log(), &["GitHub ended job \"build\"", "GitHub had ended it already", "a Worker hung"]);
    assert_eq!(scene.status()["stop_reason"], "worker_hung");
}
