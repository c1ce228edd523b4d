//! Stops on GHES, where the job message already holds the job, a Listener that has the message starts the job in spite
//! of SIGINT, and a report needs a new connection.

use std::thread;
use std::time::Duration;

use rig::{Job, Outcome, Queue};

use crate::fixtures::{by_pat, one_job};
use crate::scene::*;

#[test]
fn a_job_that_is_delivered_round_a_stop_finishes_or_is_never_taken() {
    for mode in BOTH_MODES {
        for after in [0, 10, 25] {
            let scene = Scene::new();
            scene.github.set(|knobs| knobs.queue = Queue::Ghes);
            let delivery = scene.github.hold_answer("GET", "/message");
            let runner = scene.idle(mode(&scene));
            // An interrupted Listener takes a second to cancel its job.
            scene.github.queue(Job::new(JOB).run("sleep 1.5"));
            delivery.wait_until_held();
            delivery.open();
            // The test varies how far the Listener has got with the message when the stop comes. No event marks that,
            // so the test sleeps.
            std::thread::sleep(Duration::from_millis(after));
            scene.pod.evict();
            exits(&runner, 0);
            let outcome = scene.github.verdict().outcome(JOB);
            assert!(
                matches!(outcome, Outcome::Succeeded | Outcome::Queued),
                "{outcome:?} at {after} ms: {}",
                runner.log()
            );
        }
    }
}

/// A Listener that has nowhere to cache its routes sleeps through half of the time after the last call.
#[test]
fn a_listener_can_cache_its_routes_for_the_report_at_the_last_call() {
    for (mode, chosen) in BOTH_MODES.into_iter().zip([None, Some("home/settings")]) {
        let scene = Scene::on_defaults();
        scene.github.set(|knobs| knobs.queue = Queue::Ghes);
        let dir = scene.pod.path(chosen.unwrap_or("home/.config"));
        let spec = mode(&scene).pre_stop(KUBELET_HOOK);
        let (runner, _step) = scene.busy(if chosen.is_some() { spec.env("XDG_CONFIG_HOME", &dir) } else { spec });
        assert!(!dir.exists(), "it was made with no stop");
        scene.pod.evict_within(secs(2));
        exits(&runner, 0);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Failed);
        assert!(dir.join("GitHub/ActionsService").is_dir());
    }
}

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
