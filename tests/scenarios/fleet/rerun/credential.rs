//! `rerun` as a guest on its credential: its calls, its permissions, and answers that it cannot use.

use rig::github::{Run, RunJob};
use rig::{Authority, Fault};

use super::*;

#[test]
fn a_run_is_read_no_further_than_its_first_real_failure() {
    let scene = Scene::new();
    for branch in ["a", "b", "c", "d"] {
        scene.github.add_run(Run::new(branch, (0..256).map(|leg| RunJob::failed(&format!("test ({leg})")))));
    }
    let lost_legs = (0..255).map(|leg| RunJob::lost(&format!("test ({leg})")));
    scene.github.add_run(Run::new("e", lost_legs.chain([RunJob::failed("lint")])));
    let cancelled_legs = (0..255).map(|leg| RunJob::new(&format!("test ({leg})"), "cancelled", &[FAIL_FAST]));
    scene.github.add_run(Run::new("f", cancelled_legs.chain([RunJob::failed("lint")])));
    let rerun = pass(&scene, in_the_repository(rerun(&scene, "--workflow * --apply")), 0);
    assert_eq!(verdicts(&rerun), Vec::from_iter((1..=6).map(|id| format!("skipped {id} real_failure"))));
    // One list of runs, and for each run three pages of jobs and one job's annotations.
    assert_eq!(scene.github.verdict().calls.len(), 1 + 6 * 4);
}

#[test]
fn a_run_is_read_no_further_once_it_cannot_be_started() {
    let scene = Scene::new();
    scene.github.add_run(Run::new("a", (0..90).map(|leg| RunJob::failed(&format!("nightly ({leg})")))));
    scene.github.add_run(Run::new("b", (0..90).map(|leg| RunJob::new(&format!("test ({leg})"), "cancelled", &[]))));
    let rerun = pass(&scene, in_the_repository(rerun(&scene, "--workflow * --ignore-job nightly*")), 0);
    assert_eq!(verdicts(&rerun), ["skipped 1 no_lost_job", "skipped 2 cancelled"]);
    assert_eq!(scene.github.verdict().calls.len(), 4);
}

#[test]
fn a_run_that_a_newer_push_has_cancelled_costs_no_call() {
    let scene = Scene::new();
    scene.github.add_run(Run::new("main", [RunJob::new("build", "cancelled", &[BY_A_GROUP])]));
    scene.github.add_run(Run::passed("main"));
    let rerun = pass(&scene, in_the_repository(rerun(&scene, "--workflow * --apply")), 0);
    assert_eq!((verdicts(&rerun), scene.github.verdict().calls.len()), (vec!["skipped 1 superseded".into()], 1));
}

#[test]
fn half_of_the_rate_limit_is_left_to_the_runners() {
    let scene = Scene::new();
    (0..6).for_each(|number| _ = scene.github.add_run(Run::lost("main").of(&format!("org/r{number}"))));
    scene.github.set(|knobs| knobs.rate_limit = Some(40));
    let rerun = pass(&scene, rerun(&scene, "--workflow * --apply"), 0);
    assert_eq!(scene.github.verdict().restarted_runs().len(), 6);
    assert!(scene.github.most_quota_used() <= 20, "{}", scene.github.most_quota_used());
    assert_says(&rerun.log(), &["half of the rate limit of 40 calls"]);
}

#[test]
fn a_rate_limit_that_others_have_spent_is_waited_out() {
    let scene = Scene::new();
    scene.github.add_run(Run::lost("main"));
    let reset = SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs() + 2;
    let spent = Fault::status(403).header("X-RateLimit-Remaining", 0).header("X-RateLimit-Reset", reset);
    scene.github.inject("GET", "/jobs", spent.times(1));
    assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["rerun 1"]);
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
    assert!(took >= secs(60) / 900 * (reads - 1) + secs(1) / 3, "{reads} reads and two writes in {took:?}");
    let writes = Vec::from_iter(calls.iter().filter(|call| call.method == "POST"));
    assert!(writes[1].at - writes[0].at >= secs(1));
}

#[test]
fn a_missing_permission_is_named() {
    for (missing, words) in [
        ("checks=read", ["annotations answered 403", "read access to Checks", "use an App"]),
        ("actions=write", ["rerun-failed-jobs answered 403", "write access to Actions", "`actions: write`"]),
        ("actions=read", ["runs answered 403", "read access to Actions", "classic scope repo"]),
        ("deployments=read", ["deployments answered 403", "read access to Deployments", "`deployments: read`"]),
        ("contents=read", ["main answered 403", "read access to Contents", "`contents: read`"]),
        ("pull_requests=read", ["pulls answered 403", "read access to Pull requests", "`pull-requests: read`"]),
    ] {
        let scene = Scene::new();
        scene.github.add_run(Run::lost("main").on(if missing.starts_with("pull") { "pull_request" } else { "push" }));
        scene.github.set(|knobs| knobs.missing_permissions = vec![missing]);
        for spec in [rerun(&scene, "--workflow * --apply"), as_an_app(rerun(&scene, "--workflow * --apply"))] {
            assert_says(&pass(&scene, spec, 1).log(), &words);
        }
        assert_eq!(scene.github.verdict().calls_to("POST", "/access_tokens").len(), 1);
        assert_eq!(scene.github.verdict().restarted_runs().len(), 0);
    }
}

#[test]
fn a_refusal_in_words_that_are_not_known_keeps_no_later_run_back() {
    let scene = Scene::new();
    scene.github.add_run(Run { refusal: Some("A policy of your enterprise forbids this"), ..Run::lost("first") });
    scene.github.add_run(Run::lost("unreadable"));
    scene.github.inject("GET", "/runs/2/attempts", Fault::status(403));
    scene.github.add_run(Run::lost("last"));
    let rerun = pass(&scene, rerun(&scene, "--workflow * --apply"), 1);
    assert_eq!(verdicts(&rerun), ["refused 1", "rerun 3"]);
    assert_says(&rerun.log(), &["ci.yml\tA policy of your enterprise forbids this\n", "org/repo: run 2: "]);
}

#[test]
fn a_page_that_is_too_large_is_read_in_parts() {
    let wordy = |run| Run { commit_message: "x".repeat(60_000), ..run };
    let old = (0..60).map(|number| (wordy(Run::passed(&format!("old-{number}"))), ""));
    let new = (0..90).map(|number| (wordy(Run::passed(&format!("new-{number}"))), ""));
    let [first, second] = ["first", "second"].map(|branch| [(Run::lost(branch), "rerun")]);
    assert_verdicts("--workflow *", first.into_iter().chain(old).chain(second).chain(new));
}

#[test]
fn a_run_that_cannot_be_read_hides_no_other() {
    let scene = Scene::new();
    scene.github.add_run(Run { workflow: "older.yml".into(), ..Run::lost("older") });
    scene.github.add_run(Run { commit_message: "x".repeat(5 << 20), ..Run::passed("huge") });
    scene.github.add_run(Run::lost("same-workflow-but-newer").of("org/other"));
    let rerun = pass(&scene, rerun(&scene, "--workflow * --apply"), 1);
    assert_eq!(verdicts(&rerun), ["rerun 1", "rerun 3"]);
    assert_says(&rerun.log(), &["org/repo: ", "cannot be read"]);
}

#[test]
fn a_page_that_fails_hides_no_other() {
    // The list of runs has three pages, and so has the list of repositories. The second page of each fails.
    let scene = Scene::new();
    let github = &scene.github;
    for number in 0..250 {
        let run = if number % 100 == 10 { Run::lost } else { Run::passed };
        github.add_run(Run { is_indexed: false, ..run(&format!("b{number}")) }.of("org/a-busy"));
    }
    for number in 0..250 {
        github.add_run(
            if number % 100 == 10 { Run::lost("main") } else { Run::passed("main") }.of(&format!("org/r{number:03}")),
        );
    }
    for path in ["/a-busy/actions/runs", "/orgs/org/repos"] {
        github.inject("GET", path, Fault::status(400).on_page(2));
    }
    let rerun = pass(&scene, rerun(&scene, "--workflow * --apply"), 1);
    assert_eq!(verdicts(&rerun), ["rerun 11", "rerun 211", "rerun 261", "rerun 461"]);
}

#[test]
fn every_page_of_jobs_annotations_and_repositories_is_read() {
    let warning = rig::github::Annotation { is_error: false, message: "deprecated".into() };
    let mut last = RunJob::lost("last");
    last.annotations.splice(0..0, vec![warning; 120]);
    let matrix = (0..130).map(|_| RunJob::new("shard", "success", &[])).chain([last]);
    let others = (0..100).map(|number| (Run::passed("main").of(&format!("org/r{number}")), ""));
    let lost = [Run::new("wide", matrix), Run::lost("main").of("org/zzz")].map(|run| (run, "rerun"));
    assert_verdicts("--workflow *", others.chain(lost));
}

#[test]
fn an_old_run_that_was_lost_lately_is_found_in_a_busy_repository_in_few_calls() {
    let scene = Scene::new();
    let github = &scene.github;
    github.add_run(Run { created: ago(DAY * 20), attempt: 2, ..Run::lost("started-again-by-hand") });
    for number in 0..1500 {
        let created = ago(HOUR * 2 + MINUTE * number);
        let run = if number % 10 == 0 { Run::failed("old") } else { Run::passed("old") };
        github.add_run(Run { created, ended: Some(created), workflow: "other.yml".into(), ..run });
    }
    assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), ["rerun 1"]);
    assert!(github.verdict().calls.len() < 20, "{}", github.verdict().calls.len());
}
