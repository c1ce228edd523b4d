//! `rerun`, for one run and for one pass.

use std::time::{Duration, SystemTime};

use rig::github::{LOST_COMMUNICATION, Run, RunJob};
use rig::{Authority, Container, Fault, GitHub, Job, Outcome, RsaKey, Signal, Spec};

use crate::fixtures::*;
use crate::scene::*;

pub const DAY: Duration = Duration::from_secs(86400);

pub fn rerun(scene: &Scene, options: &str) -> Spec {
    let spec = scene.container("rerun", [SUPERVISOR, "rerun"].into_iter().chain(options.split_whitespace()));
    spec.env("GITHUB_URL", GitHub::URL).env("RUNNER_ORG", "org").env("GITHUB_PAT", GitHub::PAT)
}

pub fn as_an_app(spec: Spec) -> Spec {
    spec.without_env("GITHUB_PAT")
        .env("GITHUB_APP_ID", GitHub::APP_ID.to_string())
        .env(KEY, RsaKey::shared().pkcs1_pem())
}

fn in_the_repository(spec: Spec) -> Spec {
    spec.env("GITHUB_URL", GitHub::REPO_URL)
}

/// Returns the verdict, the run and the reason from each line of output, in the order of the runs.
pub fn verdicts(rerun: &Container) -> Vec<String> {
    let output = String::from_utf8(rerun.stdout()).unwrap();
    let brief = |line: &str| {
        let [verdict, id, _, _, why] = Vec::from_iter(line.split('\t'))[..] else { panic!("not five fields: {line}") };
        let reason = if verdict == "skipped" { why.split(':').next().unwrap() } else { "" };
        (id.parse::<u64>().unwrap(), format!("{verdict} {id} {reason}").trim_end().to_owned())
    };
    let mut lines = Vec::from_iter(output.lines().map(brief));
    lines.sort_by_key(|(id, _)| *id);
    lines.into_iter().map(|(_, line)| line).collect()
}

#[track_caller]
fn pass(scene: &Scene, spec: Spec, code: i32) -> Container {
    let rerun = scene.pod.start(spec);
    exits(&rerun, code);
    rerun
}

fn ago(time: Duration) -> SystemTime {
    SystemTime::now() - time
}

#[test]
fn only_lost_runs_are_started_again_and_only_when_told() {
    let scene = Scene::new();
    let beside_a_loss = |job| [RunJob::new("lost", "failure", &[LOST_COMMUNICATION]), job];
    for run in [
        Run::lost("1"),
        Run::failed("2"),
        Run { workflow: "deploy.yml".into(), ..Run::lost("3") },
        Run { attempt: 3, ..Run::lost("4") },
        Run::lost("pushed-again"),
        Run { ended: None, ..Run::passed("pushed-again") },
        Run::new("7", beside_a_loss(RunJob::new("sibling", "cancelled", &[]))),
        Run::new("8", beside_a_loss(RunJob::new("lint", "failure", &[]))),
        Run { fork: Some("one/repo".into()), ..Run::lost("main") },
        Run { fork: Some("other/repo".into()), ..Run::passed("main") },
        Run::passed("main"),
        Run { created: ago(DAY * 29), ..Run::lost("waited-for-approval") },
        Run { created: ago(DAY * 3), ended: Some(ago(DAY * 2)), ..Run::lost("long-ago") },
        Run::lost("14").of("org/repo-archived"),
        Run::lost("15").of("other-org/repo"),
    ] {
        scene.github.add_run(run);
    }
    let expected = [
        "rerun 1",
        "skipped 2 real_failure",
        "skipped 3 not_opted_in",
        "skipped 4 attempt_limit",
        "skipped 5 superseded",
        "rerun 7",
        "skipped 8 real_failure",
        "rerun 9",
        "rerun 12",
    ];
    let listed = pass(&scene, rerun(&scene, "--workflow lint.yml c*"), 0);
    assert_eq!(verdicts(&listed), expected.map(|line| line.replace("rerun", "would-rerun")));
    assert_says(&listed.log(), &["would-rerun\t1\torg/repo\tci.yml\tattempt 1 lost \"build\" (lost_communication)\n"]);
    assert_eq!(scene.github.verdict().calls_to("POST", "/runs").len(), 0);

    assert_eq!(verdicts(&pass(&scene, as_an_app(rerun(&scene, "--workflow c* --apply")), 0)), expected);
    pass(&scene, rerun(&scene, "--workflow c* --apply"), 0);
    assert_eq!(scene.github.verdict().restarted_runs(), [1, 7, 9, 12]);
    pass(&scene, in_the_repository(rerun(&scene, "--workflow c* --apply --run 13")), 0);
    pass(&scene, rerun(&scene, "--workflow c* --apply --max-attempts 4"), 0);
    assert_eq!(scene.github.verdict().restarted_runs(), [1, 7, 9, 12, 13, 4]);
}

#[test]
fn a_job_that_a_stop_ended_in_any_way_runs_again_on_another_runner() {
    // The three cases are an abort, a cleanup, and a grace period so short that the Listener reports the job.
    for (setting, value) in [(CLEANUP, "off"), (CLEANUP, "1m"), (GRACE_PERIOD, "8")] {
        let scene = Scene::new();
        let (runner, step) = scene.busy(scene.jit().env(TIMEOUT, "0").env(setting, value));
        scene.pod.evict();
        scene.ends_with(&runner, Outcome::Failed);
        let again = pass(&scene, in_the_repository(rerun(&scene, "--workflow * --run 1 --apply")), 0);
        assert_says(&again.log(), &["rerun\t1", "(stopped)"]);
        step.open();
        exits(&scene.pod.start(scene.jit().env(JIT, scene.github.jit_config("r2"))), 0);
        assert_eq!(scene.github.verdict().attempts(JOB), [Outcome::Failed, Outcome::Succeeded]);
    }
}

#[test]
fn a_job_whose_runner_was_killed_runs_again_once_github_has_given_up_on_it() {
    let scene = Scene::new();
    let (runner, _step) = scene.busy(scene.jit());
    runner.signal(Signal::SIGKILL);
    runner.wait();
    let one_run = || in_the_repository(rerun(&scene, "--workflow * --run 1 --apply"));
    assert_eq!(verdicts(&pass(&scene, one_run(), 0)), ["skipped 1 not_complete"]);
    scene.github.end_job(JOB);
    assert_eq!(verdicts(&pass(&scene, one_run(), 0)), ["rerun 1"]);
    assert_eq!(verdicts(&pass(&scene, one_run(), 0)), ["already-running 1"]);
}

#[test]
fn a_job_that_a_stock_runner_ended_at_a_signal_runs_again() {
    if rig::skip_on_stand_in("only the real runner writes this annotation") {
        return;
    }
    let scene = Scene::new();
    scene.github.set(|knobs| knobs.job_level_annotations = true);
    let stock = scene.runner([scene.home.join("run.sh")]).env("RUNNER_MANUALLY_TRAP_SIG", "1");
    let job = |wait| Job::new(JOB).run(format!("exec {wait}"));
    let (_runner, _step) = scene.busy_with(stock.env(JIT, scene.github.jit_config(NAME)), job);
    scene.pod.evict();
    assert_eq!(scene.github.wait_for_result(JOB), Outcome::Failed);
    assert_says(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0).log(), &["rerun\t1", "(shutdown_signal)"]);
}

#[test]
fn two_copies_at_once_start_a_run_once() {
    // The slower copy is overtaken either during its request for the re-run, or before its last check of the run.
    for (method, path) in [("POST", "/rerun-failed-jobs"), ("GET", "/annotations")] {
        let scene = Scene::new();
        scene.github.add_run(Run::lost("main"));
        let gate = scene.github.inject(method, path, Fault::hold().times(1));
        let slower = scene.pod.start(rerun(&scene, "--workflow * --apply"));
        gate.wait_for_hits(1);
        assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["rerun 1"]);
        gate.clear();
        exits(&slower, 0);
        assert_eq!(verdicts(&slower), ["already-running 1"]);
        assert_eq!(scene.github.verdict().restarted_runs(), [1]);
    }
}

#[test]
fn a_run_that_is_superseded_while_a_rate_limit_is_waited_out_is_left() {
    let scene = Scene::new();
    scene.github.add_run(Run::lost("main"));
    let held = scene.github.hold_request("POST", "/rerun-failed-jobs");
    scene.github.inject("POST", "/rerun-failed-jobs", Fault::status(429).header("Retry-After", 1).times(1));
    let rerun = scene.pod.start(rerun(&scene, "--workflow * --apply"));
    held.wait_until_held();
    scene.github.add_run(Run::passed("main"));
    held.open();
    exits(&rerun, 0);
    assert_eq!(verdicts(&rerun), ["skipped 1 superseded"]);
}

#[test]
fn every_page_is_followed_even_past_the_thousand_runs_at_which_a_list_ends() {
    let scene = Scene::new();
    let github = &scene.github;
    let warning = rig::github::Annotation { is_error: false, message: "deprecated".into() };
    let mut last = RunJob::new("last", "failure", &[LOST_COMMUNICATION]);
    last.annotations.splice(0..0, vec![warning; 120]);
    let matrix = (0..130).map(|_| RunJob::new("shard", "success", &[])).chain([last]);
    github.add_run(Run { created: ago(DAY * 20), ..Run::new("wide", matrix) });
    github.add_run(Run { created: ago(DAY * 20), ..Run::lost("main") });
    github.add_run(Run { created: ago(DAY * 19), ..Run::passed("main") });
    for number in 0..1100 {
        let created = ago(DAY * 2 + secs(number));
        github.add_run(Run {
            created,
            ended: Some(created),
            fork: Some(format!("user{number}/repo")),
            ..Run::failed("main")
        });
    }
    (0..100).for_each(|number| _ = github.add_run(Run::passed("main").of(&format!("org/r{number}"))));
    let in_the_last_repository = github.add_run(Run::lost("main").of("org/zzz"));
    let rerun = pass(&scene, rerun(&scene, "--workflow * --apply"), 0);
    assert_eq!(verdicts(&rerun), ["rerun 1", "skipped 2 superseded", &format!("rerun {in_the_last_repository}")]);
}

#[test]
fn rate_limits_are_waited_out() {
    let scene = Scene::new();
    (0..8).for_each(|number| _ = scene.github.add_run(Run::lost("main").of(&format!("org/r{number}"))));
    scene.github.set(|knobs| knobs.rate_limit = Some(20));
    pass(&scene, rerun(&scene, "--workflow * --apply"), 0);
    let verdict = scene.github.verdict();
    assert_eq!(verdict.restarted_runs().len(), 8);
    // The 49 calls hit the limit twice, and each time only the four calls in flight are refused.
    assert!((2..=8).contains(&verdict.calls.iter().filter(|call| call.status == Some(403)).count()));
}

#[test]
fn on_a_hosted_github_reads_and_writes_are_paced() {
    let scene = Scene::new();
    (0..2).for_each(|number| _ = scene.github.add_run(Run::lost("main").of(&format!("org/r{number}"))));
    let authority = Authority::generate();
    scene.github.set(|knobs| knobs.tls = Some(authority.server("api.acme.ghe.localhost", false)));
    let spec = rerun(&scene, "--workflow * --apply").env("GITHUB_URL", "https://acme.ghe.localhost");
    pass(&scene, spec.env("SSL_CERT_FILE", put(&scene, "ca.pem", authority.pem())), 0);
    let calls = scene.github.verdict().calls;
    let (reads, took) = (calls.len() as u32 - 2, calls.last().unwrap().at - calls[0].at);
    assert!(took >= secs(60) / 900 * (reads - 1) + secs(1), "{reads} reads and two writes in {took:?}");
}

#[test]
fn a_missing_permission_is_named() {
    for (missing, words) in [
        ("checks=read", ["annotations answered 403", "read access to Checks", "use an App"]),
        ("actions=write", ["rerun-failed-jobs answered 403", "write access to Actions", "`actions: write`"]),
        ("actions=read", ["runs answered 403", "read access to Actions", "classic scope repo"]),
    ] {
        let scene = Scene::new();
        scene.github.add_run(Run::lost("main"));
        scene.github.set(|knobs| knobs.missing_permissions = vec![missing]);
        for spec in [rerun(&scene, "--workflow * --apply"), as_an_app(rerun(&scene, "--workflow * --apply"))] {
            assert_says(&pass(&scene, spec, 1).log(), &words);
        }
        assert_eq!(scene.github.verdict().calls_to("POST", "/access_tokens").len(), 1);
    }
}

#[test]
fn a_repository_that_fails_and_a_run_that_is_refused_keep_no_other_back() {
    let scene = Scene::new();
    let github = &scene.github;
    for repository in ["org/broken", "org/hidden", "org/garbled", "org/flaky"] {
        github.add_run(Run::lost("main").of(repository));
    }
    github.inject("GET", "/org/broken/", Fault::status(502));
    github.inject("GET", "/org/hidden/", Fault::status(404));
    github.inject("GET", "/org/garbled/", Fault::status(200).body("<html>"));
    github.inject("POST", "/org/flaky/", Fault::status(500).times(1));
    for refusal in [
        "This workflow run cannot be retried",
        "Unable to retry this workflow run because it was created over a month ago",
        "Only jobs from the current attempt can be re-run",
        "The workflow run containing this job is already running",
    ] {
        github.add_run(Run { refusal: Some(refusal), ..Run::lost(refusal) });
    }
    github.add_run(Run::lost("deleted-meanwhile"));
    github.inject("GET", "/runs/9/", Fault::status(404));
    github.add_run(Run::lost("last"));
    github.add_run(Run::lost("unprocessable"));
    github.inject("POST", "/runs/11/", Fault::status(422));
    let rerun = pass(&scene, rerun(&scene, "--workflow * --apply"), 1);
    assert_eq!(
        verdicts(&rerun),
        ["rerun 4", "refused 5", "refused 6", "refused 7", "already-running 8", "rerun 10", "refused 11"]
    );
    for part in ["org/broken: ", "org/hidden: ", "org/garbled: ", "ci.yml\tThis workflow run cannot be retried\n"] {
        assert_says(&rerun.log(), &[part]);
    }
}

#[test]
fn names_from_a_workflow_stay_text() {
    let scene = Scene::new();
    let name = "a\tb\n::error::c ##[error]d \u{1b}[31m it's größer";
    let job = RunJob::new(name, "failure", &[LOST_COMMUNICATION]);
    let branch = "a&status=x#%20+ü";
    scene.github.add_run(Run { workflow: format!("{name}.yml"), ..Run::new("main", [job]) });
    scene.github.add_run(Run::new("other", [RunJob::new(name, "failure", &[])]));
    scene.github.add_run(Run::lost(branch));
    scene.github.add_run(Run::passed(branch));
    let rerun = pass(&scene, rerun(&scene, "--workflow *"), 0);
    assert_eq!(verdicts(&rerun), ["would-rerun 1", "skipped 2 real_failure", "skipped 3 superseded"]);
    let log = rerun.log();
    assert_eq!(log.matches(r"a\tb\n::error::c ##\u{5b}error]d \u{1b}[31m it's größer").count(), 3, "{log}");
    assert!(!log.contains("##[") && !log.contains('\u{1b}'));
}

#[test]
fn a_mistake_is_named() {
    let scene = Scene::new();
    let with = |options: &str| rerun(&scene, &format!("--apply {options}"));
    for (spec, cause) in [
        (with(""), "--workflow"),
        (with("--workflow CI"), "such as ci.yml"),
        (with("--workflow * --max-attempts 0"), "--max-attempts"),
        (with("--workflow * --every 0"), "more than 0"),
        (with("--workflow * --every 1m --run 1"), "cannot be used with"),
        (with("--workflow * --run 1"), "--run needs a repository"),
        (with("--workflow *").without_env("GITHUB_PAT"), "rerun needs GITHUB_PAT"),
        (with("--workflow *").without_env("RUNNER_ORG"), "set RUNNER_ORG"),
        (with("--workflow *").without_env("RUNNER_ORG").env("RUNNER_ENTERPRISE", "acme"), "for each organisation"),
    ] {
        assert_says(&pass(&scene, spec, 2).log(), &[cause]);
    }
    assert_eq!(scene.github.verdict().calls.len(), 0);
    assert_says(&pass(&scene, with("--workflow *"), 0).log(), &["the credential sees no repository of org"]);
    assert_says(&pass(&scene, with("--workflow *").env("GITHUB_PAT", "revoked"), 1).log(), &["401"]);
    assert_says(&pass(&scene, in_the_repository(with("--workflow * --run 1")), 1).log(), &["404"]);
}
