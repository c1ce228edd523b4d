use super::*;

/// A home that holds a runner, and settings read with it.
fn read(pairs: &[(&str, &str)]) -> Result<Settings, String> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("bin")).unwrap();
    std::fs::write(home.path().join("bin/Runner.Listener"), "").unwrap();
    let base =
        [("RUNNER_HOME", home.path().to_str().unwrap()), ("RUNNER_ALLOW_RUNASROOT", "1"), ("RUNNER_TOKEN", "canary")];
    Settings::read(&Environment::of(&[pairs, &base].concat()))
        .map_err(|problems| problems.iter().map(|problem| format!("{problem}\n")).collect())
}

fn enrolment(pairs: &[(&str, &str)]) -> crate::runner::Enrolment {
    match read(pairs).unwrap().source {
        Source::Register { enrolment, .. } => enrolment,
        Source::Jit(_) | Source::Existing => panic!("nothing to register"),
    }
}

fn problems(pairs: &[(&str, &str)]) -> String {
    read(pairs).err().unwrap()
}

#[test]
fn the_scope_may_be_in_the_url_the_variables_or_both() {
    for (url, org, repo, enterprise, expected) in [
        ("", "o", "", "", "https://github.com/o"),
        ("", "", "o/r", "", "https://github.com/o/r"),
        ("", "", "", "e", "https://github.com/enterprises/e"),
        ("", "o", "o/r", "", "https://github.com/o"),
        ("", "o", "r", "e", "https://github.com/o/r"),
        ("https://ghe.test", "o", "", "", "https://ghe.test/o"),
        (" https://ghe.test/ ", "", "/o/r/", "", "https://ghe.test/o/r"),
        ("ghe.test", "o", "", "", "https://ghe.test/o"),
        ("https://www.github.com/o/r.git", "", "", "", "https://github.com/o/r"),
        ("https://ghe.test/O/", "o", "", "", "https://ghe.test/O"),
        ("https://ghe.test/o", "", "o/r", "", "https://ghe.test/o/r"),
        ("https://ghe.test/o", "", "r", "", "https://ghe.test/o/r"),
        ("https://ghe.test/orgs/o", "", "", "", "https://ghe.test/o"),
        ("https://ghe.test/enterprises/e", "", "", "e", "https://ghe.test/enterprises/e"),
    ] {
        let pairs =
            [("GITHUB_URL", url), ("RUNNER_ORG", org), ("RUNNER_REPO", repo), ("RUNNER_ENTERPRISE", enterprise)];
        assert_eq!(enrolment(&pairs).url, expected, "{pairs:?}");
    }
}

#[test]
fn a_scope_that_cannot_be_meant_is_named() {
    assert!(problems(&[]).contains("set RUNNER_ORG"));
    assert!(
        problems(&[("GITHUB_URL", "https://ghe.test/a"), ("RUNNER_ORG", "b")])
            .starts_with("RUNNER_ORG=\"b\": GITHUB_URL names a instead")
    );
    assert!(
        problems(&[("GITHUB_URL", "https://ghe.test/api/v3"), ("RUNNER_ORG", "b")]).contains("not that of the API")
    );
    assert!(problems(&[("RUNNER_REPO", "https://ghe.test/o/r")]).starts_with("RUNNER_REPO="));
}

#[test]
fn values_as_people_type_them() {
    let typed = enrolment(&[
        ("RUNNER_ORG", "\"o\""),
        ("RUNNER_EPHEMERAL", " True\r"),
        ("RUNNER_LABELS", "a, b,A,"),
        ("RUNNER_GROUP", "Big ones"),
    ]);
    assert_eq!(
        (typed.ephemeral, typed.labels, typed.group),
        (true, vec!["a".into(), "b".into()], Some("Big ones".into()))
    );
    assert_eq!(enrolment(&[("RUNNER_REPO", "o/r"), ("RUNNER_GROUP", "g")]).group, None);
}

#[test]
fn every_problem_is_named_at_once_and_no_secret_is() {
    let text = problems(&[
        ("RUNNER_GRACEFUL_STOP_TIMEOUT", "soon"),
        ("RUNNER_LOG_LEVEL", "loud"),
        ("RUNNER_TOKEN", "can ary"),
    ]);
    assert_eq!(text.lines().count(), 3, "{text}");
    assert!(
        text.contains("RUNNER_GRACEFUL_STOP_TIMEOUT=\"soon\": expected seconds") && !text.contains("can ary"),
        "{text}"
    );
    assert!(!problems(&[("GITHUB_URL", "https://me:canary@ghe.test/o")]).contains("canary"));
}

#[test]
fn a_timeout_that_does_not_fit_is_cut_with_a_warning() {
    let settings =
        read(&[("RUNNER_ORG", "o"), ("RUNNER_GRACEFUL_STOP_TIMEOUT", "1h"), ("RUNNER_TERMINATION_GRACE_PERIOD", "60")])
            .unwrap();
    assert_eq!(settings.policy.timing.timeout, Duration::from_secs(45));
    assert!(settings.warnings[0].ends_with("to 3615"), "{:?}", settings.warnings);
}
