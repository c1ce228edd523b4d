//! Table-driven tests of the decision to re-run. Runs, jobs and annotations are written as GitHub's API gives them.

use serde_json::{Value, from_value, json};

use super::decision::{Decision, Evidence, FailedJob, Missing, RerunPolicy, Skip, decide, supersedes};
use super::marks::Marks;
use crate::clients::github::Run;

const STOPPED: &str = "runner-supervisor: The runner was taken away: a notice said that its machine is going away.";
const SIGNALLED: &str =
    "The runner has received a shutdown signal. This can happen when the runner service is stopped.";
const SILENT: &str = "The self-hosted runner lost communication with the server. Verify the machine is running.";
const SILENT_BEFORE_2025: &str = "The self-hosted runner: ci-7 lost communication with the server.";
const EXIT_1: &str = "Process completed with exit code 1.";
const FAIL_FAST: &str = "The strategy configuration was canceled because \"test.a\" failed";
const TIMED_OUT: &str = "The job has exceeded the maximum execution time of 20m0s";
const BY_HAND: &str = "The run was canceled by @octocat.";

/// A job: its conclusion, the minutes of its start and end, and its error annotations. The job's name is its index.
type JobCase = (&'static str, u32, u32, &'static [&'static str]);
const LOST: JobCase = ("failure", 0, 10, &[EXIT_1, STOPPED]);

fn minute(minute: u32) -> String {
    format!("2030-01-31T12:{minute:02}:00Z")
}

fn run(changes: &Value) -> Run {
    let mut run = json!({
        "id": 7, "workflow_id": 1, "path": ".github/workflows/ci.yml", "event": "push", "run_attempt": 1,
        "status": "completed", "conclusion": "failure", "created_at": minute(0), "updated_at": minute(30),
        "head_branch": "main", "head_sha": "a", "head_repository": {"id": 1, "full_name": "org/repo"}, "pull_requests": [],
    });
    changes.as_object().unwrap().iter().for_each(|(name, value)| run[name] = value.clone());
    from_value(run).unwrap()
}

fn marks(level: &str, messages: &[&str]) -> Marks {
    let mut marks = Marks::default();
    messages
        .iter()
        .for_each(|text| marks.note(&from_value(json!({"annotation_level": level, "message": text})).unwrap()));
    marks
}

/// Calls `decide`, and supplies each piece of evidence that it asks for. Returns the decision and the number of
/// requests.
fn play(run: &Run, jobs: &[JobCase], successor: Option<u64>, latest: &Run) -> (Decision, usize) {
    let policy = RerunPolicy { workflows: vec!["lint.yml".parse().unwrap(), "ci*".parse().unwrap()], max_attempts: 3 };
    let unread = |(index, (conclusion, start, end, _)): (usize, &JobCase)| {
        let job = json!({"id": index, "name": index.to_string(), "conclusion": conclusion, "started_at": minute(*start), "completed_at": minute(*end)});
        FailedJob { job: from_value(job).unwrap(), marks: None }
    };
    let mut evidence = Evidence::default();
    for requests in 0..jobs.len() + 4 {
        match decide(&policy, run, &evidence) {
            Decision::Needs(Missing::Jobs) => evidence.jobs = Some(jobs.iter().enumerate().map(unread).collect()),
            Decision::Needs(Missing::Annotations(index)) => {
                evidence.jobs.as_mut().unwrap()[index].marks = Some(marks("failure", jobs[index].3));
            }
            Decision::Needs(Missing::Successor) => evidence.successor = Some(successor),
            Decision::Needs(Missing::Latest) => evidence.latest = Some(latest.clone()),
            decision => return (decision, requests),
        }
    }
    panic!("the decision asks for the same evidence twice");
}

fn real_failure(job: usize) -> Decision {
    Decision::Skip(Skip::RealFailure { job: job.to_string() })
}

#[test]
fn by_its_jobs() {
    use Decision::Rerun;
    let cases: &[(&str, &[JobCase], Decision)] = &[
        ("our annotation", &[LOST], Rerun),
        ("a stock runner's", &[("failure", 0, 10, &[SIGNALLED])], Rerun),
        ("SIGKILL", &[("failure", 0, 10, &[SILENT])], Rerun),
        ("SIGKILL, in the older words", &[("failure", 0, 10, &[SILENT_BEFORE_2025])], Rerun),
        ("a loss that shows as cancelled", &[("cancelled", 0, 10, &[STOPPED])], Rerun),
        ("two losses", &[LOST, ("failure", 0, 20, &[SILENT])], Rerun),
        ("fail-fast siblings", &[("cancelled", 0, 11, &[FAIL_FAST]), LOST, ("cancelled", 0, 11, &[])], Rerun),
        ("a summary job", &[("failure", 12, 13, &[EXIT_1]), LOST], Rerun),
        ("a summary job in the same second", &[LOST, ("failure", 10, 11, &[EXIT_1])], Rerun),
        (
            "a summary of the first of two losses",
            &[LOST, ("failure", 0, 20, &[SILENT]), ("failure", 11, 12, &[])],
            Rerun,
        ),
        ("a summary of a cancelled loss", &[("failure", 12, 13, &[]), ("cancelled", 0, 10, &[STOPPED])], Rerun),
        ("an ordinary failure", &[("failure", 0, 10, &[EXIT_1])], real_failure(0)),
        ("an OOM kill", &[("failure", 0, 10, &["Process completed with exit code 137."])], real_failure(0)),
        ("our words in the middle", &[("failure", 0, 10, &["test of runner-supervisor: failed"])], real_failure(0)),
        ("a failure before the loss", &[LOST, ("failure", 0, 5, &[EXIT_1])], real_failure(1)),
        ("a failure that began before the loss", &[LOST, ("failure", 9, 20, &[EXIT_1])], real_failure(1)),
        ("a timeout beside the loss", &[LOST, ("cancelled", 0, 20, &[TIMED_OUT])], real_failure(1)),
        ("a timeout by its conclusion", &[LOST, ("timed_out", 0, 20, &[])], real_failure(1)),
        ("a summary of no loss", &[("cancelled", 0, 10, &[]), ("failure", 12, 13, &[EXIT_1])], real_failure(1)),
        ("cancelled by hand", &[LOST, ("cancelled", 0, 15, &[BY_HAND])], Decision::Skip(Skip::CancelledByAPerson)),
        ("only cancelled", &[("cancelled", 0, 10, &[])], Decision::Skip(Skip::NoLostJob)),
        ("no job at all", &[], Decision::Skip(Skip::NoLostJob)),
    ];
    let failed = run(&json!({}));
    for (name, jobs, expected) in cases {
        assert_eq!(&play(&failed, jobs, None, &failed).0, expected, "{name}");
    }
    assert_eq!(marks("warning", &[STOPPED, SIGNALLED, SILENT]).loss(), None);
    assert_eq!(marks("failure", &[SIGNALLED, "Out of disk: The runner's files grew past its limit."]).loss(), None);
    assert_eq!(marks("failure", &[SIGNALLED, &format!("{STOPPED} Running it again may not help.")]).loss(), None);
    assert!(marks("failure", &[&format!("Unhandled exception.\n   at Main()\n{STOPPED}")]).loss().is_some());
}

#[test]
fn by_the_run() {
    use Decision::{AlreadyRunning, Rerun};
    let running = json!({"status": "queued", "conclusion": null, "run_attempt": 2});
    for (changes, successor, latest, expected) in [
        (json!({"conclusion": "cancelled"}), None, None, Rerun),
        (json!({"run_attempt": 2}), None, None, Rerun),
        (json!({"run_attempt": 3}), None, None, Decision::Skip(Skip::AttemptLimit)),
        (json!({"run_attempt": 9}), None, None, Decision::Skip(Skip::AttemptLimit)),
        (json!({"path": ".github/workflows/deploy.yml"}), None, None, Decision::Skip(Skip::NotOptedIn)),
        (json!({"status": "in_progress", "conclusion": null}), None, None, Decision::Skip(Skip::NotComplete)),
        (json!({"conclusion": "success"}), None, None, Decision::Skip(Skip::NotFailed)),
        (json!({}), Some(8), None, Decision::Skip(Skip::Superseded { by: 8 })),
        (running.clone(), None, None, AlreadyRunning),
        (json!({}), None, Some(running), AlreadyRunning),
        (json!({}), None, Some(json!({"run_attempt": 2})), AlreadyRunning),
    ] {
        let latest = run(latest.as_ref().unwrap_or(&changes));
        assert_eq!(play(&run(&changes), &[LOST], successor, &latest).0, expected, "{changes}");
    }
}

#[test]
fn a_large_matrix_is_not_read_for_an_ordinary_failure_or_a_newer_push() {
    let mut jobs = vec![("cancelled", 0, 11, &[FAIL_FAST] as &[_]); 200];
    jobs.push(("failure", 0, 10, &[EXIT_1]));
    let (failed, cancelled) = (run(&json!({})), run(&json!({"conclusion": "cancelled"})));
    assert_eq!(play(&failed, &jobs, None, &failed), (real_failure(200), 2));
    assert_eq!(play(&cancelled, &jobs, Some(8), &cancelled), (Decision::Skip(Skip::Superseded { by: 8 }), 1));
}

#[test]
fn what_supersedes_a_run() {
    let fork = |id: u32| json!({"id": id, "full_name": format!("user{id}/repo")});
    let request = |number: u32| json!({"event": "pull_request", "pull_requests": [{"number": number}]});
    let from = |fork: Value| json!({"event": "pull_request", "head_repository": fork});
    for (name, ours, mut theirs, expected) in [
        ("a later push", json!({}), json!({"head_sha": "b"}), true),
        ("the same commit, started by hand", json!({}), json!({"event": "workflow_dispatch"}), true),
        ("itself", json!({}), json!({"id": 7}), false),
        ("an older run", json!({"created_at": minute(1)}), json!({}), false),
        ("another workflow", json!({}), json!({"workflow_id": 2}), false),
        ("another branch", json!({}), json!({"head_branch": "Main"}), false),
        ("a fork's branch of the same name", json!({}), from(fork(2)), false),
        ("our branch, for a fork's run", from(fork(2)), json!({"head_sha": "b"}), false),
        ("another fork", from(fork(2)), from(fork(3)), false),
        ("the same fork", from(fork(2)), from(fork(2)), true),
        ("a deleted fork", from(fork(2)), from(Value::Null), false),
        ("the same pull request", request(1), request(1), true),
        ("the same branch, towards another base", request(1), request(2), false),
        ("the same pull request, now closed", request(1), json!({"event": "pull_request"}), true),
        ("the pull request's run for the same push", json!({}), request(1), false),
        ("the pull request's run for a later push", json!({"head_sha": "0"}), request(1), true),
    ] {
        theirs.as_object_mut().unwrap().entry("id").or_insert(8.into());
        assert_eq!(supersedes(&run(&theirs), &run(&ours)), expected, "{name}");
    }
}
