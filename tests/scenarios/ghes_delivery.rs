//! On GHES a job's message is the job itself, so a stop that comes as the message is sent could lose it.

use std::thread;
use std::time::Duration;

use rig::{Job, Outcome, Queue};

use crate::fixtures::{by_pat, one_job};
use crate::scene::*;

/// Stops an ephemeral runner this many milliseconds after its job is queued, or before that if the number is negative.
/// The real Listener takes about 60 ms to decrypt its first job and to start on it.
fn no_job_is_lost(mode: Mode) {
    for offset in [-10i64, -4, 0, 15, 40, 60] {
        let scene = Scene::new();
        scene.github.set(|knobs| knobs.queue = Queue::Ghes);
        let runner = scene.idle(mode(&scene));
        // An interrupted Listener takes a second to cancel its job, so a shorter one would succeed even then.
        let queue = || scene.github.queue(Job::new(JOB).run("sleep 1.5"));
        let gap = Duration::from_millis(offset.unsigned_abs());
        if offset < 0 {
            scene.pod.evict();
            thread::sleep(gap);
            queue();
        } else {
            queue();
            thread::sleep(gap);
            scene.pod.evict();
        }
        exits(&runner, 0);
        let outcome = scene.github.verdict().outcome(JOB);
        assert!(
            matches!(outcome, Outcome::Succeeded | Outcome::Queued),
            "{outcome:?} at {offset} ms: {}",
            runner.log()
        );
    }
}

#[test]
fn a_jit_runner_that_is_stopped_as_its_job_arrives_finishes_it_or_never_takes_it() {
    no_job_is_lost(Scene::jit);
}

#[test]
fn a_runner_with_a_pat_that_is_stopped_as_its_job_arrives_finishes_it_or_never_takes_it() {
    no_job_is_lost(|scene| one_job(by_pat(scene)));
}
