//! What a run's jobs must show: their annotations, their steps and their times.

use rig::github::{LOST_COMMUNICATION, Run, RunJob};

use super::*;

const DOCKER_LOST: &str = "runner-supervisor: The docker daemon of this runner went away while the job was using it. It may \
                           pass if it is run again.";
const CRASHED: &str = "runner-supervisor: The runner's own process for this job crashed or was killed before the job was \
                       over. It may pass if it is run again.";

#[track_caller]
fn assert_verdicts_for_jobs(options: &str, cases: Vec<(Vec<RunJob>, &str)>) -> Container {
    let run = |(number, (jobs, expected))| (Run::new(&format!("b{number}"), jobs), expected);
    assert_verdicts(&format!("--workflow * {options}"), cases.into_iter().enumerate().map(run))
}

fn failed(errors: &[&str], steps: &[&'static str]) -> Vec<RunJob> {
    vec![RunJob::new("build", "failure", errors).with_steps(steps)]
}

#[test]
fn each_kind_of_loss_runs_again_and_is_named() {
    let never_ran = |conclusion, error| vec![RunJob::new("build", conclusion, &[error]).with_steps(&[])];
    let cases = [
        failed(&[STOPPED, SIGNALLED], &["success", "cancelled", "skipped", "success"]),
        failed(&[EXIT_137, STOPPED], &["success", "failure", "success"]),
        failed(
            &[EXIT_137, &STOPPED.replace("ended.", "ended. Its cleanup steps were given more time.")],
            &["failure", "cancelled"],
        ),
        failed(&[EXIT_1, DOCKER_LOST, EXIT_1], &["success", "failure", "failure"]),
        failed(&[&format!("Unhandled exception.\n   at Main()\n{CRASHED}")], &["success", "in_progress"]),
        failed(&["runner-supervisor: A cause that a later release names."], &["cancelled"]),
        failed(&[SIGNALLED, "The operation was canceled."], &["success", "cancelled", "skipped", "success"]),
        // run.sh signals its whole process group, and so the step too.
        failed(&[SIGNALLED, "Process completed with exit code 130."], &["success", "failure", "skipped", "success"]),
        // The step that exited with 1 had `continue-on-error`, so the API shows it as a success.
        failed(&[EXIT_1, LOST_COMMUNICATION], &["success", "success", "in_progress"]),
        failed(&["The self-hosted runner: ci-7 lost communication with the server."], &["in_progress"]),
        failed(&["The hosted runner lost communication with the server. Anything in your workflow"], &["in_progress"]),
        never_ran("cancelled", NOT_ACQUIRED),
        never_ran("failure", "The job was not started because it repeatedly failed to be acquired (5 attempts)."),
    ];
    let rerun = assert_verdicts_for_jobs("", cases.map(|jobs| (jobs, "rerun")).into());
    let output = String::from_utf8(rerun.stdout()).unwrap();
    assert_eq!(
        Vec::from_iter(output.lines().map(|line| line.rsplit('(').next().unwrap().trim_end_matches(')'))).join(" "),
        "reclaimed reclaimed reclaimed docker_lost runner_failed stopped shutdown_signal shutdown_signal \
         lost_communication lost_communication lost_communication not_acquired not_acquired"
    );
}

#[test]
fn a_step_that_had_failed_before_the_loss_makes_it_a_real_failure() {
    let sibling = RunJob::new("sibling", "cancelled", &[EXIT_1, FAIL_FAST]).with_steps(&["failure", "cancelled"]);
    let cases = [
        failed(&[EXIT_1, STOPPED], &["success", "failure", "cancelled"]),
        failed(&[EXIT_137, STOPPED], &["failure", "success", "cancelled"]),
        failed(&[EXIT_1, EXIT_137, STOPPED], &["success", "failure", "failure"]),
        failed(&["3 tests failed", EXIT_137, STOPPED], &["success", "failure", "failure"]),
        failed(&[EXIT_1, SIGNALLED], &["success", "failure", "cancelled"]),
        failed(&["3 tests failed", SIGNALLED], &["success", "failure", "skipped", "success"]),
        failed(&[SIGNALLED], &["success", "failure", "success", "success"]),
        failed(&[EXIT_137, SIGNALLED], &["success", "failure", "cancelled"]),
        failed(&[LOST_COMMUNICATION], &["success", "failure", "in_progress"]),
        failed(&[LOST_COMMUNICATION], &["success", "failure", "success"]),
        failed(&[EXIT_1, CRASHED], &["success", "failure", "in_progress"]),
        failed(&["runner-supervisor: The runner was taken away. Running it again may not help."], &["cancelled"]),
        vec![RunJob::lost("build"), sibling],
    ];
    assert_verdicts_for_jobs("", cases.map(|jobs| (jobs, "real_failure")).into());
}

#[test]
fn the_words_of_a_test_are_no_mark() {
    let in_a_file = |error: &str| RunJob { test_errors: vec![error.into()], ..RunJob::new("test", "failure", &[]) };
    let mut cases =
        Vec::from_iter([STOPPED, SIGNALLED, LOST_COMMUNICATION, NOT_ACQUIRED].map(|error| vec![in_a_file(error)]));
    for error in [
        "expected the log to say: The runner has received a shutdown signal",
        "worker 3 lost communication with the server",
        "The self-hosted runner of this fixture lost communication with the server",
        "test of runner-supervisor: failed",
        &format!("the output was:\n{STOPPED}"),
    ] {
        cases.push(failed(&[error], &["success", "failure"]));
    }
    for copied in [STOPPED, SIGNALLED, LOST_COMMUNICATION, NOT_ACQUIRED] {
        cases.push(failed(&[copied, EXIT_1], &["success", "failure", "success"]));
    }
    let mut warned = failed(&[SIGNALLED], &["cancelled"]);
    warned[0].annotations[0].is_error = false;
    cases.push(warned);
    let mut cases = Vec::from_iter(cases.into_iter().map(|jobs| (jobs, "real_failure")));
    let words_against = [BY_HAND, OUT_OF_MEMORY].map(String::from).into();
    cases.push((vec![RunJob { test_errors: words_against, ..RunJob::lost("test") }], "rerun"));
    assert_verdicts_for_jobs("", cases);
}

#[test]
fn a_cancel_outweighs_a_loss() {
    let now = SystemTime::now();
    let cancelled = |errors: &[&str]| RunJob::new("other", "cancelled", errors).seconds_before(now, [600, 590, 50]);
    let lost = || RunJob::lost("build").seconds_before(now, [600, 590, 100]);
    let timed_out = "The job has exceeded the maximum execution time of 20m0s";
    assert_verdicts_for_jobs(
        "",
        vec![
            (vec![lost(), cancelled(&[BY_HAND])], "cancelled_by_a_person"),
            (vec![lost(), cancelled(&[BY_FORCE])], "cancelled_by_a_person"),
            (vec![cancelled(&[BY_HAND, STOPPED])], "cancelled_by_a_person"),
            (vec![lost(), cancelled(&[BY_A_GROUP])], "superseded"),
            (vec![cancelled(&[LOST_COMMUNICATION, BY_A_GROUP])], "superseded"),
            (vec![lost(), cancelled(&[]).seconds_before(now, [600, 590, 200])], "cancelled"),
            (vec![RunJob::new("build", "cancelled", &[SIGNALLED]), cancelled(&[])], "cancelled"),
            // The job was cancelled, and only its cleanup step met the stop.
            (vec![cancelled(&[STOPPED]).with_steps(&["cancelled", "cancelled"])], "no_lost_job"),
            (vec![lost(), cancelled(&[timed_out])], "real_failure"),
            (vec![lost(), RunJob::new("other", "timed_out", &[])], "real_failure"),
            (vec![cancelled(&[])], "no_lost_job"),
            (vec![lost(), RunJob { conclusion: None, ..cancelled(&[]) }], "not_complete"),
            (vec![lost(), cancelled(&[FAIL_FAST])], "rerun"),
            (vec![lost(), cancelled(&[])], "rerun"),
            (vec![RunJob::new("build", "cancelled", &[SIGNALLED]), cancelled(&[FAIL_FAST])], "rerun"),
        ],
    );
}

#[test]
fn only_a_job_that_passes_the_loss_on_may_fail_beside_it() {
    let now = SystemTime::now();
    let lost = || RunJob::lost("test (a)").seconds_before(now, [2000, 1990, 1000]);
    let failed = |name, times| RunJob::failed(name).seconds_before(now, times);
    let passed = || RunJob::new("build", "success", &[]).seconds_before(now, [2000, 1990, 800]);
    let lost_and_cancelled = RunJob::new("test", "cancelled", &[STOPPED]).seconds_before(now, [2000, 1990, 1000]);
    assert_verdicts_for_jobs(
        "",
        vec![
            (vec![lost(), failed("test (b)", [2000, 900, 600])], "real_failure"),
            (vec![lost(), failed("lint", [2000, 900, 895])], "real_failure"),
            (vec![lost(), failed("lint", [2000, 1990, 1500])], "real_failure"),
            // With `max-parallel`, a leg is queued when another has ended.
            (vec![lost(), failed("test (b)", [1000, 990, 985])], "real_failure"),
            (vec![lost(), failed("tests on arm", [1000, 990, 600])], "real_failure"),
            (vec![lost(), passed(), failed("needs build", [800, 790, 730])], "real_failure"),
            (vec![passed(), failed("all green", [800, 790, 785])], "real_failure"),
            // Somebody has run only lint again, so the lost job is carried over from the attempt before.
            (vec![lost().seconds_before(now, [500, 1990, 1000]), failed("lint", [500, 490, 480])], "real_failure"),
            (vec![failed("all green", [1000, 900, 895]), lost()], "rerun"),
            (vec![lost(), failed("merge coverage", [999, 990, 930])], "rerun"),
            (vec![lost(), passed(), failed("all green", [800, 500, 495])], "rerun"),
            (vec![failed("all green", [1000, 900, 895]), lost_and_cancelled], "rerun"),
        ],
    );
}

#[test]
fn a_job_that_outgrew_its_own_limit_is_left_with_that_reason() {
    let out_of_disk = "Out of disk: The runner's files grew past its storage limit.";
    let rerun = assert_verdicts_for_jobs(
        "",
        vec![
            (failed(&[EXIT_137, OUT_OF_MEMORY], &["failure"]), "out_of_memory"),
            (failed(&[&format!("Unhandled exception.\n{OUT_OF_MEMORY}")], &["in_progress"]), "out_of_memory"),
            (failed(&[SIGNALLED, out_of_disk], &["cancelled"]), "out_of_disk"),
            (vec![RunJob::lost("other"), RunJob::new("build", "failure", &[OUT_OF_MEMORY])], "out_of_memory"),
        ],
    );
    assert_says(&rerun.log(), &["out_of_memory: job \"build\" "]);
}

#[test]
fn a_job_that_is_lost_in_silence_twice_is_left() {
    let stopped = || RunJob::new("build", "cancelled", &[STOPPED]);
    let after = |branch, earlier: Vec<RunJob>, last| {
        let earlier_attempts = Vec::from_iter(earlier.into_iter().map(|job| vec![job]));
        Run { attempt: earlier_attempts.len() as u32 + 1, earlier_attempts, ..Run::new(branch, [last]) }
    };
    assert_verdicts(
        "--workflow * --max-attempts 5",
        [
            (after("a", vec![RunJob::lost("build")], RunJob::lost("build")), "lost_twice"),
            (after("b", vec![RunJob::lost("build"), stopped()], RunJob::lost("build")), "lost_twice"),
            (after("c", vec![RunJob::lost("lint")], RunJob::lost("build")), "rerun"),
            (after("d", vec![stopped()], RunJob::lost("build")), "rerun"),
            (after("e", vec![RunJob::lost("build")], stopped()), "rerun"),
        ],
    );
}

#[test]
fn a_job_that_is_allowed_to_fail_can_be_ignored() {
    let beside = |job| vec![RunJob::lost("build"), job];
    let cases = |ignored| {
        vec![
            (beside(RunJob::failed("nightly-rust")), ignored),
            (beside(RunJob::failed("checks / nightly (arm)")), ignored),
            (beside(RunJob::failed("lint[beta]")), ignored),
            (beside(RunJob::failed("nightly-security")), "real_failure"),
            (beside(RunJob::new("nightly-rust", "cancelled", &[BY_HAND])), "cancelled_by_a_person"),
        ]
    };
    assert_says(&assert_verdicts_for_jobs("", cases("real_failure")).log(), &["--ignore-job"]);
    let options = "--ignore-job *nightly* lint[beta] !*security";
    assert_verdicts_for_jobs(options, cases("rerun"));
    assert_verdicts_for_jobs(options, vec![(vec![RunJob::lost("nightly-rust")], "no_lost_job")]);
}
