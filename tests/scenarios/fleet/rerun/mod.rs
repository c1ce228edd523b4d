//! `rerun`, against the mock GitHub.

mod credential;
mod every;
mod evidence;
mod histories;
mod last_check;
mod passes;
mod policy;

use std::time::{Duration, SystemTime};

use rig::github::Run;
use rig::{Container, GitHub, RsaKey, Spec};

use crate::fixtures::*;
use crate::scene::*;

const STOPPED: &str = "runner-supervisor: The runner was taken away: a notice said that its machine is going away. The job \
                       had 45s to finish, and was then ended. It may pass if it is run again.";
const SIGNALLED: &str = "The runner has received a shutdown signal. This can happen when the runner service is stopped, or a \
                         manually started runner is canceled.";
const NOT_ACQUIRED: &str = "The job was not acquired by Runner of type hosted even after multiple attempts";
const OUT_OF_MEMORY: &str = "Out of memory: The system killed a process of this job because memory ran out.";
const EXIT_1: &str = "Process completed with exit code 1.";
const EXIT_137: &str = "Process completed with exit code 137.";
const FAIL_FAST: &str = "The strategy configuration was canceled because \"test.a\" failed";
const BY_HAND: &str = "The run was canceled by @octocat.";
const BY_FORCE: &str = "The run was canceled forcefully by @octocat.";
const BY_A_GROUP: &str = "Canceling since a higher priority waiting request for release exists";

const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const DAY: Duration = Duration::from_secs(86400);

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

/// Makes one pass with `--apply` over the runs, and checks each run's verdict: `rerun`, the reason for which it is
/// skipped, or nothing if it is not listed.
#[track_caller]
fn assert_verdicts<'a>(options: &str, cases: impl IntoIterator<Item = (Run, &'a str)>) -> Container {
    let scene = Scene::new();
    let cases = Vec::from_iter(cases.into_iter().map(|(run, expected)| (scene.github.add_run(run), expected)));
    let line = |(id, expected): &(u64, &str)| match *expected {
        "" => None,
        "rerun" => Some(format!("rerun {id}")),
        reason => Some(format!("skipped {id} {reason}")),
    };
    let rerun = pass(&scene, rerun(&scene, &format!("--apply {options}")), 0);
    assert_eq!(verdicts(&rerun), Vec::from_iter(cases.iter().filter_map(line)));
    let mut restarted = scene.github.verdict().restarted_runs();
    restarted.sort_unstable();
    assert_eq!(restarted, Vec::from_iter(cases.iter().filter(|(_, expected)| *expected == "rerun").map(|(id, _)| *id)));
    rerun
}
