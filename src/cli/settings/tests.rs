use std::time::Duration;

use super::commands::*;
use super::environment::Environment;
use super::variables::*;
use crate::supervisor::registration::RegistrationSource;

/// Reads managed mode's settings from `pairs`, with a token and a temporary home that holds a runner.
fn read(pairs: &[(&str, &str)]) -> Reading<ManagedSettings> {
    let home = tempfile::tempdir().unwrap();
    std::fs::create_dir(home.path().join("bin")).unwrap();
    std::fs::write(home.path().join("bin/Runner.Listener"), "").unwrap();
    let base =
        [("RUNNER_HOME", home.path().to_str().unwrap()), ("RUNNER_ALLOW_RUNASROOT", "1"), ("RUNNER_TOKEN", "canary")];
    managed(&Environment::of(&[pairs, &base].concat()))
}

fn runner_config(pairs: &[(&str, &str)]) -> crate::runner::home::RunnerConfig {
    match read(pairs).settings.unwrap().source {
        RegistrationSource::Register(runner_config) => runner_config,
        RegistrationSource::Jit(_) | RegistrationSource::Existing => panic!("nothing to register"),
    }
}

fn problems(pairs: &[(&str, &str)]) -> String {
    read(pairs).problems.iter().map(|problem| format!("{problem}\n")).collect()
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
        assert_eq!(runner_config(&pairs).url, expected, "{pairs:?}");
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
    let typed = runner_config(&[
        ("RUNNER_ORG", "\"o\""),
        ("RUNNER_EPHEMERAL", " True\r"),
        ("RUNNER_LABELS", "a, b,A,"),
        ("RUNNER_GROUP", "Big ones"),
    ]);
    assert_eq!(
        (typed.ephemeral, typed.labels, typed.group),
        (true, vec!["a".into(), "b".into()], Some("Big ones".into()))
    );
    assert_eq!(runner_config(&[("RUNNER_REPO", "o/r"), ("RUNNER_GROUP", "g")]).group, None);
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
    let reading =
        read(&[("RUNNER_ORG", "o"), ("RUNNER_GRACEFUL_STOP_TIMEOUT", "1h"), ("RUNNER_TERMINATION_GRACE_PERIOD", "60")]);
    assert_eq!(reading.settings.unwrap().supervision.policy.limits.timing().timeout, Duration::from_secs(45));
    assert!(reading.warnings[0].ends_with("to 3615"), "{:?}", reading.warnings);
}

#[test]
fn the_api_is_where_each_kind_of_github_has_it() {
    for (pairs, api) in [
        (&[("GITHUB_URL", "")][..], "https://api.github.com"),
        (&[("GITHUB_URL", "https://www.github.com/")], "https://api.github.com"),
        (&[("GITHUB_URL", "https://acme.ghe.com")], "https://api.acme.ghe.com"),
        (
            &[("GITHUB_URL", "https://acme.ghe.com"), ("GITHUB_ACTIONS_RUNNER_FORCE_GHES", "1")],
            "https://acme.ghe.com/api/v3",
        ),
        (&[("GITHUB_URL", "https://ghe.test:8443")], "https://ghe.test:8443/api/v3"),
        (&[("GITHUB_API_URL", "https://api.test/v3/")], "https://api.test/v3"),
    ] {
        assert_eq!(read(&[pairs, &[("RUNNER_ORG", "o")]].concat()).settings.unwrap().access.target.unwrap().api, api);
    }
}

#[test]
fn the_evryfs_variables_count_only_with_gh_org() {
    assert_eq!(
        runner_config(&[("GH_ORG", "o"), ("GH_API_ENDPOINT", "https://api.github.com")]).url,
        "https://github.com/o"
    );
    assert_eq!(
        runner_config(&[("GH_ORG", "o"), ("GH_REPO", "r"), ("GH_API_ENDPOINT", "https://ghe.test/api/v3")]).url,
        "https://ghe.test/o/r"
    );
    for (org, ours) in [("GH_ORG", true), ("RUNNER_ORG", false)] {
        let settings = read(&[(org, "o"), ("GH_TOKEN", "t")]).settings.unwrap();
        assert_eq!(settings.access.credential.is_some(), ours);
        assert_eq!(settings.runner_environment.iter().any(|(name, _)| name == "GH_TOKEN"), !ours);
    }
}

#[test]
fn a_secret_in_the_wrong_place_or_shape_is_named() {
    assert!(problems(&[("RUNNER_TOKEN", "ghp_canary")]).contains("put it in GITHUB_PAT"));
    assert!(problems(&[("RUNNER_TOKEN_FILE", "/x")]).contains("both set"));
    assert!(problems(&[("GITHUB_PAT_FILE", "/dev/zero")]).contains("not a regular file"));
    let file = tempfile::NamedTempFile::new().unwrap();
    file.as_file().set_len(1 << 40).unwrap();
    assert!(problems(&[("GITHUB_PAT_FILE", file.path().to_str().unwrap())]).contains("larger than 1 MiB"));
}

fn misspelt(name: &str) -> Option<String> {
    let warnings = read(&[("RUNNER_ORG", "o"), (name, "1")]).warnings;
    warnings.iter().find_map(|warning| Some(warning.split_once("did you mean ")?.1.trim_end_matches('?').to_owned()))
}

#[test]
fn a_misspelt_name_is_given_the_right_one() {
    for (typed, meant) in [
        ("RUNNER_TERMINATION_GRACE_PERIOD_SECONDS", "RUNNER_TERMINATION_GRACE_PERIOD"),
        ("RUNNER_TERMINATON_GRACE_PEROID", "RUNNER_TERMINATION_GRACE_PERIOD"),
        ("RUNNER_GRACEFULL_STOP_TIMEOUT", "RUNNER_GRACEFUL_STOP_TIMEOUT"),
        ("RUNNER_GRACEFUL_STOP_TIMEOUT_SECS", "RUNNER_GRACEFUL_STOP_TIMEOUT"),
        ("RUNNER_MAX_AGE_IN_SECONDS", "RUNNER_MAX_AGE"),
        ("RUNNER_STOP_NOTICE_ENDPOINT_URL", "RUNNER_STOP_NOTICE_ENDPOINT"),
        ("RUNER_IDLE_TIMEOUT", "RUNNER_IDLE_TIMEOUT"),
        ("runner_idle_timeout", "RUNNER_IDLE_TIMEOUT"),
        ("RUNNER-IDLE-TIMEOUT", "RUNNER_IDLE_TIMEOUT"),
        ("RUNNER_IDLE_TIMEOUT ", "RUNNER_IDLE_TIMEOUT"),
        ("RUNNER_EVICTION_GUARD_ENABLED", "RUNNER_EVICTION_GUARD"),
        ("RUNNER_LABLES", "RUNNER_LABELS"),
        ("RUNNER_WORK_DIR", "RUNNER_WORKDIR"),
        ("RUNNER_WAIT_FOR_DOCKER_SECONDS", "RUNNER_WAIT_FOR_DOCKER_IN_SECONDS"),
        ("GITHUB_PATFILE", "GITHUB_PAT_FILE"),
        ("ACTIONS_RUNNER_INPUT_NO_DEFAULT_LABELS", "ACTIONS_RUNNER_INPUT_NO-DEFAULT-LABELS"),
    ] {
        assert_eq!(misspelt(typed).as_deref(), Some(meant), "{typed}");
    }
    let without_a_key =
        Environment::of(&[("RUNNER_ORG", "o"), ("GITHUB_APP_ID", "1"), ("GITHUB_APP_PRIVATEKEY", "canary")]);
    assert!(sweep(&without_a_key).warnings[0].ends_with("did you mean GITHUB_APP_PRIVATE_KEY?"));
}

#[test]
fn other_programs_names_are_not_taken_for_ours() {
    let of_the_runner = "RUNNER_TOOL_CACHE RUNNER_TOOLSDIRECTORY RUNNER_MANUALLY_TRAP_SIG RUNNER_TRACKING_ID \
        ACTIONS_RUNNER_PRINT_LOG_TO_STDOUT ACTIONS_RUNNER_HOOK_JOB_STARTED ACTIONS_RUNNER_INPUT_ONCE \
        ACTIONS_RUNNER_INPUT_REPLACE ACTIONS_RUNNER_INPUT_AUTH ACTIONS_RUNNER_INPUT_USERNAME actions_runner_input_name \
        ACTIONS_RUNNER_INPUT_UNATTENDED ACTIONS_RUNNER_DEBUG GITHUB_ACTIONS_RUNNER_HTTP_TIMEOUT no_proxy";
    let of_arc = "RUNNER_FEATURE_FLAG_EPHEMERAL RUNNER_UID RUNNER_USER_UID RUNNER_VERSION RUNNER_INIT_PID \
        RUNNER_CONTAINER_HOOKS_VERSION ACTIONS_RUNNER_POD_NAME ACTIONS_RUNNER_IMAGE ACTIONS_RUNNER_CLAIM_NAME \
        ACTIONS_RUNNER_PREPARE_JOB_TIMEOUT_SECONDS GITHUB_ENTERPRISE_URL GITHUB_UPLOAD_URL DOCKER_GROUP_GID";
    let of_myoung34 = "RUNNER_NAME_PREFIX RUNNER_SCOPE RANDOM_RUNNER_SUFFIX ORG_RUNNER ORG_NAME REPO_URL APP_ID \
        APP_PRIVATE_KEY ACCESS_TOKEN LABELS EPHEMERAL NO_DEFAULT_LABELS DISABLE_AUTO_UPDATE RUN_AS_ROOT GITHUB_HOST \
        GITHUB_API_HOST GITHUB_API_PATH ENABLE_RUNNER_WORKDIR_SUFFIX DISABLE_AUTOMATIC_DEREGISTRATION";
    let of_services = "RUNNER_PORT RUNNER_SERVICE_HOST RUNNER_SERVICE_PORT RUNNER_PORT_80_TCP_ADDR DOCKER_PORT \
        RUNNER_STOP_NOTICE_PORT RUNNER_STOP_NOTICE_SERVICE_HOST RUNNER_HTTP_PORT RUNNER_SERVICE_PORT_HTTP";
    let of_docker =
        "DOCKER_TLS_CERTDIR DOCKER_CONFIG DOCKER_CONTEXT DOCKER_DEFAULT_PLATFORM DOCKER_REGISTRY DOCKER_MTU";
    let of_jobs = "RUNNER_TEMP RUNNER_OS RUNNER_ARCH RUNNER_DEBUG RUNNER_WORKSPACE RUNNER_ENVIRONMENT GITHUB_ENV \
        GITHUB_PATH GITHUB_REF GITHUB_SERVER_URL GITHUB_GRAPHQL_URL GITHUB_APP_KEY JOB_GITHUB_PAT JOB_RUNNER_TOKEN \
        GITHUB_PAT_2 github_token GITLAB_APP_PRIVATE_KEY GITLAB_URL GOPROXY FTP_PROXY LOG_LEVEL LOG_FORMAT IDLE_TIMEOUT \
        RUNNER_NAMESPACE RUNNER_URL RUNNER_DIR RUNNER_USER RUNNER_GROUP_ID RUNNER_STATE_FILE RUNNER_LOG_DIR NODE_NAME \
        RUNNER_GIT_URL RUNNER_MAX_AGENTS RUNNER_EPHEMERAL_STORAGE GITLAB_APP_INSTALLATION_ID http_proxy https_proxy";
    let names = [of_the_runner, of_arc, of_myoung34, of_services, of_docker, of_jobs].map(str::split_whitespace);
    let names = names.into_iter().flatten().chain(all().map(|variable| variable.name));
    assert_eq!(Vec::from_iter(names.filter_map(|name| Some((name, misspelt(name)?)))), []);
}

#[test]
fn the_runners_flags_are_on_only_for_true_and_ours_come_before_its_values() {
    let pairs = [
        ("RUNNER_ORG", "o"),
        ("ACTIONS_RUNNER_INPUT_EPHEMERAL", "1"),
        ("RUNNER_WORKDIR", "ours"),
        ("ACTIONS_RUNNER_INPUT_WORK", "its"),
    ];
    assert_eq!((runner_config(&pairs).ephemeral, runner_config(&pairs).work_dir), (false, Some("ours".into())));
    assert!(read(&pairs).warnings[0].starts_with("ACTIONS_RUNNER_INPUT_EPHEMERAL counts as false"));
    assert!(problems(&[("ACTIONS_RUNNER_INPUT_WORK", "-w")]).contains("ACTIONS_RUNNER_INPUT_WORK=\"-w\""));
}

const GENERATED: &str = "<!-- The rest is generated from the tables of variables in the source. -->\n";
const PAGES: [(&str, &[&[Section]]); 2] = [
    (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/settings.md"), &[OURS]),
    (concat!(env!("CARGO_MANIFEST_DIR"), "/docs/other-settings.md"), &[OTHER_PROGRAMS, LEGACY_ARC]),
];

/// The generated part of a page.
fn reference(tables: &[&[Section]]) -> String {
    let mut text = String::new();
    for section in tables.iter().copied().flatten() {
        text += &format!("\n## {}\n\n| Variable | Default | Meaning |\n|---|---|---|\n", section.title);
        for Variable { name, default, meaning, secret } in section.variables {
            text += &format!("| `{name}`{} | {default} | {meaning} |\n", if *secret { " (secret)" } else { "" });
        }
    }
    text
}

/// `UPDATE_DOCS=1 cargo test --bin runner-supervisor the_reference` rewrites the pages.
#[test]
fn the_reference_is_in_step_with_the_code() {
    for (path, tables) in PAGES {
        let page = std::fs::read_to_string(path).unwrap();
        let expected = page.split_once(GENERATED).unwrap().0.to_owned() + GENERATED + &reference(tables);
        if std::env::var_os("UPDATE_DOCS").is_some() {
            std::fs::write(path, &expected).unwrap();
        }
        assert_eq!(std::fs::read_to_string(path).unwrap(), expected, "run with UPDATE_DOCS=1");
    }
}

#[test]
fn every_variable_is_on_exactly_one_page() {
    let pages = PAGES.map(|(path, _)| std::fs::read_to_string(path).unwrap()).concat();
    for Variable { name, .. } in all() {
        assert_eq!(pages.matches(&format!("\n| `{name}`")).count(), 1, "{name}");
    }
}
