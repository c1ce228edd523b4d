//! Ending a step shows no more of a secret than `run.sh` does, wherever the step's output has got to.

use rig::{Container, Job, JobRecord, Outcome, Spec, Step};

use crate::fixtures::*;
use crate::scene::*;
use crate::stop::controls::run_sh;

/// With its line break the secret has 42 bytes, so a block of 4096 bytes ends in the middle of a copy.
const SECRET: &str = "Zq8vK2xWm9RtB4nYc7LpD1fHs6JgA3eUo5iQw0XzV";
const TWO_LINES: &str = "Tb7yN1cVx4MkR8qWz2LsE6hPd9FgJ3aUn5oKi0YrC\nGm4tS9wQe2ZxH7vBk1RcL5yDn8PfU3jAo6sXi0WqT";
/// Prints the secrets over and over, and then waits.
const PRINT: &str = "{ secret=$(cat \"$HOME/secret\"); for _ in {1..150}; do echo \"$secret\"; done; WAIT; }";
const FIRST_HALF: &str = "head -c 20 \"$HOME/secret\"";

/// Returns each run of six letters of the secret that GitHub has been sent.
fn shown<'a>(secret: &'a str, job: &JobRecord) -> Vec<&'a str> {
    let all = format!("{}{}{:?}", job.log, job.summary, job.annotations);
    (6..=secret.len()).map(|end| &secret[end - 6..end]).filter(|piece| all.contains(piece)).collect()
}

fn evicted(scene: &Scene, spec: Spec, secret: &str, job: impl FnOnce(&str) -> Job) -> Container {
    put(scene, "home/secret", format!("{secret}\n"));
    let (runner, _step) = scene.busy_with(spec, |wait| job(&wait).secret(secret));
    scene.pod.evict();
    runner
}

/// Asserts, for both an abort and a cleanup, that the job gets its annotation and shows no piece of the secret.
fn ends_with_an_annotation_and_no_leak(secret: &str, script: &str) {
    for cleanup in ["", "10m"] {
        let scene = Scene::new();
        let spec = scene.jit().env(TIMEOUT, "0").env(CLEANUP, cleanup);
        let runner = evicted(&scene, spec, secret, |wait| Job::new(JOB).run(script.replace("WAIT", wait)));
        scene.ends_with(&runner, Outcome::Failed);
        assert_eq!(shown(secret, scene.github.verdict().job(JOB)), [""; 0], "with a cleanup of {cleanup:?}");
        scene.stop_annotation();
    }
}

#[test]
fn a_writer_of_blocks_that_dies_in_the_middle_of_a_secret() {
    for secret in [SECRET, TWO_LINES] {
        ends_with_an_annotation_and_no_leak(secret, &format!("exec 2>&1; {PRINT} | sed s/^//"));
    }
}

#[test]
fn a_writer_of_blocks_that_goes_on_after_the_signal() {
    for secret in [SECRET, TWO_LINES] {
        ends_with_an_annotation_and_no_leak(secret, &format!("exec 2>&1; {PRINT} | (trap '' INT; exec sed s/^//)"));
    }
}

#[test]
fn half_a_secret_on_each_of_the_two_pipes() {
    ends_with_an_annotation_and_no_leak(SECRET, &format!("{FIRST_HALF}; {FIRST_HALF} >&2; WAIT; true"));
}

#[test]
fn a_writer_that_has_lost_its_parent() {
    ends_with_an_annotation_and_no_leak(SECRET, &format!("{FIRST_HALF}; (sleep 600 &); WAIT; true"));
}

#[test]
fn a_writer_of_the_steps_summary() {
    let script = format!("{PRINT} | (trap '' INT; exec sed s/^//) >>\"$GITHUB_STEP_SUMMARY\"");
    ends_with_an_annotation_and_no_leak(SECRET, &script);
}

#[test]
fn a_cleanup_step_that_carries_the_annotation_keeps_all_its_output() {
    let scene = Scene::new();
    let tidy = format!("exec 2>&1; {FIRST_HALF}; sleep 2; tail -c +21 \"$HOME/secret\"; printf 'last %s' words");
    let runner = evicted(&scene, scene.jit().env(TIMEOUT, "0").env(CLEANUP, "10m"), SECRET, |wait| {
        Job::new(JOB).run(format!("exec >/dev/null 2>&1; {wait}")).step(Step::new("tidy", tidy).when("always()"))
    });
    scene.ends_with(&runner, Outcome::Failed);
    scene.stop_annotation();
    let verdict = scene.github.verdict();
    assert_eq!(shown(SECRET, verdict.job(JOB)), [""; 0]);
    assert!(verdict.job(JOB).printed("last words"), "{}", verdict.job(JOB).log);
}

#[test]
fn a_writer_that_cannot_be_ended_is_not_written_into() {
    if rig::skip_without_root() || rig::skip_without_programs(&["sudo"]) {
        return;
    }
    let scene = Scene::new();
    let as_root = format!("trap \"\" HUP INT TERM; {FIRST_HALF}; WAIT");
    let script = format!("exec 2>&1; sudo HOME=\"$HOME\" PATH=\"$PATH\" sh -c '{as_root}'");
    let spec = scene.jit().with_sudo().env(TIMEOUT, "0");
    let runner = evicted(&scene, spec, SECRET, |wait| Job::new(JOB).run(script.replace("WAIT", wait)));
    scene.ends_with(&runner, Outcome::Failed);
    assert_eq!(shown(SECRET, scene.github.verdict().job(JOB)), [""; 0]);
    scene.stop_annotation();
}

#[test]
fn control_under_run_sh_a_writer_that_dies_shows_the_start_of_a_secret() {
    let scene = Scene::new();
    let script = format!("exec 2>&1; {PRINT} | sed s/^//");
    let script = format!("{FIRST_HALF} >&2; {script}");
    evicted(&scene, run_sh(&scene), SECRET, |wait| Job::new(JOB).run(script.replace("WAIT", wait))).wait();
    let verdict = scene.github.verdict();
    let shown = shown(SECRET, verdict.job(JOB));
    assert!(shown.contains(&&SECRET[..6]) && !shown.contains(&&SECRET[35..]), "{shown:?}");
}
