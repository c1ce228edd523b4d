//! The supervisor calls a job reported only if GitHub has accepted its result.

use rig::hazards::Disk;
use rig::{Fault, Job, Outcome, Signal};

use crate::fixtures::*;
use crate::scene::*;

const REPORT: &str = "/completejob";
/// The first runner version that gives up on a refused report. An older Worker repeats the report for minutes.
const FIRST_TO_TAKE_A_REFUSAL: [u32; 3] = [2, 323, 0];

#[test]
fn a_refused_report_is_called_unreported_and_the_runners_removal_is_tried() {
    if rig::skip_before_version(FIRST_TO_TAKE_A_REFUSAL) {
        return;
    }
    for status in [401, 404] {
        let scene = Scene::new();
        scene.github.set(|knobs| knobs.denies_busy = true);
        scene.github.inject(
            "POST",
            REPORT,
            Fault::status(status).body(r#"{"source":"actions-run-service","statusCode":404}"#),
        );
        scene.home.hurry_retries();
        let (runner, step) = scene.busy(one_job(by_pat(&scene)));
        step.open();
        exits(&runner, 0);
        assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Stranded);
        assert!(!scene.github.verdict().removal_calls().is_empty());
        let log = runner.log();
        assert_says(&log, &["no sign that GitHub got its result", "was cut off unreported"]);
        assert!(!log.contains(": succeeded") && !log.contains("GitHub removes it"), "{log}");
    }
}

#[test]
fn a_report_that_works_at_the_second_attempt_counts() {
    let scene = Scene::new();
    scene.github.inject("POST", REPORT, Fault::status(503).times(1));
    let (runner, step) = scene.busy(one_job(by_pat(&scene)));
    step.open();
    scene.ends_with(&runner, Outcome::Succeeded);
    assert_says(&runner.log(), &[": succeeded", "GitHub removes it"]);
}

#[test]
fn in_a_drain_the_listener_has_its_chance_to_report_for_a_worker_that_threw() {
    if rig::skip_on_ghes("there the Listener's report goes another way")
        || rig::skip_before_version(FIRST_TO_TAKE_A_REFUSAL)
    {
        return;
    }
    let scene = Scene::new();
    let (runner, step) = scene.busy(scene.token());
    // After a first 401 the Worker sends its token again, and it gives up at the second 401.
    let workers = scene.github.inject("POST", REPORT, Fault::status(401).times(2));
    let listeners = scene.github.inject("POST", REPORT, Fault::status(503).times(1));
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Failed);
    assert_eq!((workers.hits(), listeners.hits()), (2, 1));
    assert_says(&runner.log(), &["its Worker logged no result; it exited with 1", "interrupting the Listener"]);
}

#[test]
fn a_job_that_fills_its_disk_in_a_drain_is_reported() {
    let scene = Scene::new();
    let Some(_disk) = Disk::mount(&scene.home.join("_work")) else { return };
    std::os::unix::fs::chown(scene.home.join("_work"), Some(rig::pod::USER), None).unwrap();
    let fill = "cat /dev/zero >fill || true; for n in $(seq 9000); do echo x >fill$n || break; done";
    let (runner, step) =
        scene.busy_with(scene.token(), |wait| Job::new(JOB).run(wait).run(fill).run("seq 9999; false"));
    scene.github.inject("POST", REPORT, Fault::status(503).times(1));
    scene.drain(&runner);
    step.open();
    scene.ends_with(&runner, Outcome::Failed);
}

#[test]
fn a_killed_worker_whose_listener_cannot_report_either_is_called_unreported() {
    if rig::skip_on_ghes("there the Listener's report goes another way") {
        return;
    }
    let scene = Scene::new();
    scene.github.inject("POST", REPORT, Fault::status(401));
    let (runner, _step) = scene.busy(scene.token());
    scene.status_in(&runner, "busy");
    runner.process("Runner.Worker").signal(Signal::SIGKILL);
    runner.wait_for_log("no sign that GitHub got its result");
    assert_eq!(scene.github.verdict().outcome(JOB), Outcome::Stranded);
}

#[test]
fn a_full_disk_does_not_break_a_removal() {
    let scene = Scene::with_grace(10);
    let runner = scene.idle(scene.token());
    scene.home.leave_no_space_for_logs("Runner");
    scene.pod.evict();
    scene.ends_clean(&runner, 0);
}

#[test]
fn after_a_step_has_signalled_every_process_the_record_agrees_with_github() {
    // Anywhere but in a PID namespace of the container's own, the signal would reach other processes.
    if skip_without_namespaces() {
        return;
    }
    for (mode, signal) in [(BOTH_MODES[0], "TERM"), (BOTH_MODES[1], "TERM"), (BOTH_MODES[0], "INT")] {
        let scene = Scene::new();
        scene.github.queue(Job::new(JOB).run(format!("kill -{signal} -1; exec sleep 600")));
        let runner = scene.pod.start(mode(&scene));
        runner.wait();
        let is_reported = scene.github.verdict().outcome(JOB).is_reported();
        assert_eq!(runner.log().contains("cut off unreported"), !is_reported, "{}", runner.log());
    }
}
