//! Measures what `rerun --every` costs in a large organisation.

use std::time::{Duration, Instant, SystemTime};
use std::{io, thread};

use super::gauges::{cpu_seconds, mebibytes, metric, wait_for_metric};
use super::{judge_targets, median};
use crate::github::Run;
use crate::{Event, GitHub, Pod, RsaKey, Spec};

const RUNS_IN_A_REPOSITORY: usize = 10;
const QUIET_ROUNDS: u64 = 5;
const LOSSES: u32 = 10;
const MOST_FOR_RERUN: f64 = 30.0;
/// Memory counts as flat if the quiet rounds and the losses add less than this many MiB.
const MOST_GROWTH: f64 = 1.0;

/// Fills the mock with workflow runs that have all ended within the last day. One run in ten has failed by itself, and
/// one in a hundred was lost with its runner. One run in ten belongs to one of four busy repositories, whose pages of
/// runs are full.
fn fill(github: &GitHub, repositories: usize) {
    for number in 0..repositories * RUNS_IN_A_REPOSITORY {
        let (branch, repository) = (format!("branch-{number}"), number / RUNS_IN_A_REPOSITORY);
        let run = match number % 100 {
            0 => Run::lost(&branch),
            rest if rest % 10 == 1 => Run::failed(&branch),
            _ => Run::passed(&branch),
        };
        let repository = if number % RUNS_IN_A_REPOSITORY == 9 { repository % 4 } else { repository };
        let created = SystemTime::now() - Duration::from_secs(3600 + number as u64 % 80_000);
        github.add_run(Run { created, ..run.of(&format!("org/r{repository}")) });
    }
}

pub fn measure(repositories: usize) -> io::Result<()> {
    let github = GitHub::start();
    let pod = Pod::new(&github);
    fill(&github, repositories);
    let interval = Duration::from_millis(5 * repositories as u64).max(Duration::from_secs(1));
    let every = humantime::format_duration(interval).to_string();
    let spec = Spec::new("rerun", ["runner-supervisor", "rerun", "--workflow", "*", "--every", &every, "--apply"]);
    let service = pod.start(
        spec.env("GITHUB_URL", GitHub::URL)
            .env("RUNNER_ORG", "org")
            .env("RUNNER_HTTP_ADDR", "127.0.0.1:0")
            .env("GITHUB_APP_ID", GitHub::APP_ID.to_string())
            .env("GITHUB_APP_PRIVATE_KEY", RsaKey::shared().pkcs1_pem()),
    );
    let address = service.word_after("metrics on ");
    let after_round = |round: u64| {
        wait_for_metric(&service, &address, "rerun_rounds_total", round as f64);
        (metric(&address, "rerun_round_duration_seconds"), github.verdict())
    };
    println!(
        "\n`rerun --every {every}` over {repositories} repositories and {} runs",
        repositories * RUNS_IN_A_REPOSITORY
    );
    let (took, first) = after_round(1);
    let (restarted, calls) = (first.restarted_runs().len(), first.calls.len());
    let cpu = cpu_seconds(service.pid());
    println!("  the first pass: {took:.1} s, {cpu:.1} s of CPU, {calls} calls, {restarted} runs started again");
    // The second round is not yet quiet: it fetches again the lists that the first round's re-runs have changed.
    let (settled, at_first) = (after_round(2).1.calls.len(), mebibytes(service.pid(), "VmRSS:"));
    let (took, quiet) = after_round(2 + QUIET_ROUNDS);
    let quiet = &quiet.calls[settled..];
    let paid = quiet.iter().filter(|call| call.status.is_some_and(|status| status != 304)).count();
    println!("  a quiet round: {took:.1} s, {} calls, of which {paid} count", quiet.len() as u64 / QUIET_ROUNDS);

    let lose = |number: u32| {
        thread::sleep(interval / LOSSES);
        let repository = format!("org/r{}", number as usize * 7919 % repositories);
        (github.add_run(Run::lost(&format!("late-{number}")).of(&repository)), Instant::now())
    };
    let losses = Vec::from_iter((0..LOSSES).map(lose));
    github.wait_for("the late losses", |verdict| verdict.events.len() >= first.events.len() + losses.len());
    let verdict = github.verdict();
    let wait = |&(id, ended): &(u64, Instant)| {
        let restarted = verdict.time_of(|event| matches!(event, Event::RunRestarted { run, .. } if *run == id));
        (restarted.expect("it was started again") - ended).as_secs_f64()
    };
    let waits = Vec::from_iter(losses.iter().map(wait));
    let slowest = waits.iter().copied().fold(0.0, f64::max);
    println!("  from a loss to its re-run: {:.1} s, and {slowest:.1} s for the slowest of {LOSSES}", median(waits));
    let (at_last, peak) = (mebibytes(service.pid(), "VmRSS:"), mebibytes(service.pid(), "VmHWM:"));
    println!("  memory: {at_first:.1} MiB after two rounds, {at_last:.1} MiB at the end, {peak:.1} MiB at its peak");

    let misses = [
        (restarted != repositories * RUNS_IN_A_REPOSITORY / 100, "the first pass has not started each lost run once"),
        (paid > 0, "a quiet round was not free"),
        // The 10% margin is there because a repository's turn moves a little from round to round, and the calls for a
        // run take a moment.
        (slowest > interval.as_secs_f64() * 1.1, "a lost run waited for longer than one interval"),
        (peak > MOST_FOR_RERUN, "rerun needs more than 30 MiB"),
        (at_last - at_first > MOST_GROWTH, "rerun's memory grows"),
    ];
    judge_targets(&misses)
}
