//! On GHES the message is the job, and a Listener that has it goes on in spite of SIGINT.

use std::time::Duration;

use rig::{Job, Outcome, Queue};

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
            // The stop's place in the Listener's work on the message is the subject, and no event marks it.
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
