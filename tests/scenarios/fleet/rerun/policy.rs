//! Which runs may be started again: by their workflow, repository, event, age and deployments.

use rig::github::{Deployer, Run, RunJob};

use super::*;

fn other_events() -> Vec<Run> {
    let mut runs = vec![Run::lost("v2").for_a_tag(), Run::lost("v3").for_a_tag().on("release")];
    let events = ["workflow_dispatch", "schedule", "merge_group", "pull_request_target", "one_that_is_new"];
    runs.extend(events.map(|event| Run::lost(event).on(event)));
    // Each has a workflow of its own, since any newer run of a workflow supersedes the run of a tag.
    runs.into_iter().enumerate().map(|(number, run)| Run { workflow: format!("{number}.yml"), ..run }).collect()
}

#[test]
fn by_default_only_a_push_to_a_branch_or_a_pull_request_runs_again() {
    let usual = [Run::lost("main"), Run::lost("feature").on("pull_request"), Run::lost("main").from_fork("user/repo")];
    let others = other_events().into_iter().map(|run| (run, "event"));
    let rerun = assert_verdicts("--workflow *", usual.map(|run| (run, "rerun")).into_iter().chain(others));
    assert_says(&rerun.log(), &["--event does not include tag", "--event does not include merge_group"]);
}

#[test]
fn other_events_are_added_by_name_and_taken_away_with_an_exclamation_mark() {
    let usual = || [Run::lost("main"), Run::lost("feature").on("pull_request")];
    for (options, allowed) in [
        ("tag schedule", "main feature v2 schedule"),
        ("push", "main feature"),
        ("release --event workflow_dispatch", "main feature v3 workflow_dispatch"),
        ("* !tag !merge_group !pull_request_*", "main feature v3 workflow_dispatch schedule one_that_is_new"),
        ("!pull_request", "main"),
    ] {
        let case = |run: Run| {
            let is_allowed = allowed.split(' ').any(|branch| branch == run.branch);
            (run, if is_allowed { "rerun" } else { "event" })
        };
        assert_verdicts(
            &format!("--workflow * --event {options}"),
            usual().into_iter().chain(other_events()).map(case),
        );
    }
}

#[test]
fn a_tag_is_never_published_again_after_a_later_one() {
    let tags = || [Run::lost("v1.0.0").for_a_tag(), Run::passed("v1.0.1").for_a_tag()];
    assert_verdicts("--workflow *", tags().into_iter().zip(["event", ""]));
    assert_verdicts("--workflow * --event tag", tags().into_iter().zip(["superseded", ""]));
    for event in ["release", "workflow_dispatch"] {
        let runs = tags().into_iter().map(|run| run.on(event));
        assert_verdicts(&format!("--workflow * --event {event}"), runs.zip(["superseded", ""]));
    }
}

#[test]
fn a_name_that_is_both_a_branch_and_a_tag_counts_as_the_tag_if_it_can_be() {
    let docs = |commit, run| Run { commit, workflow: "docs.yml".into(), ..run };
    assert_verdicts(
        "--workflow ci.yml",
        [
            (docs(100, Run::passed("v1")), ""),
            (Run { commit: 100, ..Run::lost("v1") }.for_a_tag(), "event"),
            (docs(101, Run::passed("v2").for_a_tag()), ""),
            (Run::lost("v2"), "rerun"),
        ],
    );
}

#[test]
fn a_run_whose_branch_has_moved_on_or_gone_is_left() {
    let scene = Scene::new();
    for run in [Run::lost("branch"), Run::lost("ours").on("pull_request"), Run::lost("theirs").from_fork("user/repo")] {
        let pushed = Run { branch: format!("pushed-{}", run.branch), ..run.clone() };
        scene.github.edit_runs(|runs| {
            let (closed, pushed) = (runs.add(run), runs.add(pushed));
            runs.close(closed);
            runs.push_after(pushed);
        });
    }
    let expected = (1..=6).map(|id| format!("skipped {id} {}", if id % 2 == 1 { "closed" } else { "superseded" }));
    assert_eq!(verdicts(&pass(&scene, rerun(&scene, "--workflow * --apply"), 0)), Vec::from_iter(expected));
}

#[test]
fn only_a_run_that_ended_lately_runs_again() {
    let runs = || {
        let ended = |age| Run { created: ago(age + HOUR), ended: Some(ago(age)), ..Run::lost(&format!("{age:?}")) };
        [MINUTE * 5, MINUTE * 55, MINUTE * 65, HOUR * 20].map(ended).into_iter()
    };
    assert_verdicts("--workflow *", runs().zip(["rerun", "rerun", "", ""]));
    assert_verdicts("--workflow * --max-age 10m", runs().zip(["rerun", "", "", ""]));
    assert_verdicts("--workflow * --max-age 24h", runs().zip(["rerun"; 4]));
    let touched_since = RunJob::lost("build").seconds_before(SystemTime::now(), [9000, 9000, 8000]);
    assert_verdicts("--workflow *", [(Run::new("main", [touched_since]), "too_old")]);
}

#[test]
fn a_run_is_left_if_a_job_that_would_be_repeated_had_begun_a_deployment() {
    use Deployer::{Action, Environment, OutsideApp, OwnApp, Script};
    let now = SystemTime::now();
    let lost = || RunJob::lost("e2e").seconds_before(now, [600, 590, 100]);
    let passed = |deployer, times| RunJob::new("deploy", "success", &[]).deploying(deployer).seconds_before(now, times);
    let cases = [
        (vec![lost().deploying(Environment)], "deployment"),
        (vec![lost().deploying(Action)], "deployment"),
        (vec![lost().deploying(Script)], "deployment"),
        (vec![lost(), RunJob::new("eu", "cancelled", &[FAIL_FAST]).deploying(Environment)], "deployment"),
        (vec![lost().deploying(OwnApp)], "deployment"),
        // A job that was queued after the loss may need the lost job, and would then be repeated with it.
        (vec![lost(), passed(Environment, [99, 90, 10])], "deployment"),
        (vec![lost().deploying(OutsideApp)], "rerun"),
        (vec![lost(), passed(Environment, [600, 590, 50])], "rerun"),
        (vec![passed(Action, [900, 890, 601]), lost()], "rerun"),
        (vec![passed(Script, [900, 890, 601]), lost()], "rerun"),
        (vec![lost(), RunJob::new("deploy", "skipped", &[])], "rerun"),
    ];
    // A deployment that links to no run counts for each run that it overlaps, so each case has its own repository.
    let run = |(number, (jobs, expected))| (Run::new("main", jobs).of(&format!("org/r{number}")), expected);
    let rerun = assert_verdicts("--workflow *", cases.into_iter().enumerate().map(run));
    assert_says(&rerun.log(), &["deployment: job \"e2e\" had begun a deployment to \"production\"\n"]);

    // GitHub repeats an ignored job too, and the jobs that need it.
    let audit = RunJob::failed("audit").seconds_before(now, [900, 890, 800]);
    let run = Run::new("main", [audit, passed(Environment, [799, 790, 700]), lost()]);
    assert_verdicts("--workflow * --ignore-job audit", [(run, "deployment")]);
}

#[test]
fn a_pattern_that_starts_with_an_exclamation_mark_excludes() {
    let files = ["ci.yml", "deploy.yml", "Deploy-EU.yaml"];
    let runs = || files.map(|file| Run { workflow: file.into(), ..Run::lost(file) }).into_iter();
    for options in ["* !deploy*", "!deploy* *", "* --workflow !.github/workflows/deploy*"] {
        assert_verdicts(&format!("--workflow {options}"), runs().zip(["rerun", "not_opted_in", "not_opted_in"]));
    }
}

#[test]
fn repositories_are_chosen_by_name_and_the_others_are_not_read() {
    let runs = || ["org/App", "org/app-infra", "org/web"].map(|name| Run::lost("main").of(name)).into_iter();
    assert_verdicts("--workflow * --repo app* !*-infra", runs().zip(["rerun", "", ""]));
    assert_verdicts("--workflow * --repo org/web", runs().zip(["", "", "rerun"]));
    let rerun = assert_verdicts("--workflow * --repo !org/app-* !wbe", runs().zip(["rerun", "", "rerun"]));
    assert_says(&rerun.log(), &["--repo !wbe matches no repository"]);
}

#[test]
fn the_hourly_limit_holds_from_one_pass_to_the_next() {
    let scene = Scene::new();
    let add = |repository| scene.github.add_run(Run::lost("main").of(repository));
    let capped = |more| verdicts(&pass(&scene, rerun(&scene, &format!("--workflow * --max-per-hour 2 {more}")), 0));
    add("org/y");
    add("org/z");
    assert_eq!(capped("--apply"), ["rerun 1", "rerun 2"]);
    add("org/a");
    assert_eq!(capped("--apply"), ["skipped 3 hourly_limit"]);

    scene.github.edit_run(1, |run| run.restarted = Some(ago(HOUR + MINUTE)));
    scene.github.add_run(Run::lost("other").of("org/a"));
    assert_eq!(capped(""), ["would-rerun 3", "skipped 4 hourly_limit"]);
    assert_eq!(capped("--apply"), ["rerun 3", "skipped 4 hourly_limit"]);
}
