//! How a test run reports a test that skips itself. The examples are this binary's ignored tests, which are run in the
//! way that cargo runs the binary.

use std::env;
use std::process::Command;

const RUNNER: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../.cargo/count-skips");

mod subject {
    #[test]
    #[ignore = "the other tests run it"]
    fn passes() {}

    #[test]
    #[ignore = "the other tests run it"]
    fn lacks_a_program() {
        assert!(rig::skip_without_programs(&["sh", "no-such-program"]));
        rig::say_skipped("a second reason");
    }

    #[test]
    #[ignore = "the other tests run it"]
    fn wants_the_real_runner() {
        assert!(rig::skip_on_stand_in("it runs an action"));
    }

    #[test]
    #[ignore = "the other tests run it"]
    fn skips_a_part_and_fails() {
        rig::say_skipped("a part");
        assert!(std::env::var_os("SUBJECT_FAILS").is_none());
    }
}

/// Runs this binary's ignored tests, and returns whether the run succeeded and what it printed.
fn run(variables: &[(&str, &str)], arguments: &[&str]) -> (bool, String) {
    let mut command = Command::new(RUNNER);
    command.arg(env::current_exe().unwrap()).arg("--ignored").args(arguments);
    let output = command.env_remove("RIG_STRICT").env_remove("RIG_RUNNER_DIR").envs(variables.iter().copied()).output();
    let output = output.unwrap();
    (output.status.success(), String::from_utf8(output.stdout).unwrap())
}

#[test]
fn a_skipped_test_is_ignored_with_its_reason_in_every_format() {
    for format in [&[][..], &["--quiet"], &["--color=always"], &["--nocapture", "--test-threads=1"]] {
        let (succeeded, report) = run(&[], format);
        assert!(succeeded && report.contains(" 1 passed; 0 failed; 3 ignored;"), "{report}");
        let lines = Vec::from_iter(report.lines().filter(|line| line.contains("lacks_a_program")));
        assert_eq!(lines, ["test subject::lacks_a_program ... ignored, it needs no-such-program to be installed"]);
    }
}

#[test]
fn a_skip_does_not_hide_a_failure() {
    let (succeeded, report) = run(&[("SUBJECT_FAILS", "1")], &[]);
    assert!(!succeeded && report.contains(" 1 passed; 1 failed; 2 ignored;"), "{report}");
    assert!(!report.contains("skips_a_part_and_fails ... ignored"), "{report}");
}

#[test]
fn strict_mode_fails_on_a_skip() {
    for (level, counts) in [("1", " 1 passed; 3 failed; 0 ignored;"), ("machine", " 1 passed; 2 failed; 1 ignored;")] {
        let (succeeded, report) = run(&[("RIG_STRICT", level)], &[]);
        assert!(!succeeded && report.contains(counts) && report.contains("forbids this skip: a part"), "{report}");
    }
}
