//! What `rerun --every` costs a large organisation, and what `relay` costs a full node.

use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use super::footprint::{context_switches, status_field};
use super::{judge, median};
use crate::cloud::Cloud;
use crate::github::Run;
use crate::http::client::{NEVER, send};
use crate::{Container, Event, GitHub, Pod, RsaKey, Spec};

const RUNS_IN_A_REPOSITORY: usize = 10;
const QUIET_ROUNDS: u64 = 5;
const LOSSES: u32 = 10;
const MOST_FOR_RERUN: f64 = 30.0;
/// Memory counts as flat if the quiet rounds and the losses add less than this many MiB.
const MOST_GROWTH: f64 = 1.0;
const PODS: usize = 250;
const MOST_FOR_THE_RELAY: f64 = 10.0;
const SLOWEST_RELAY: Duration = Duration::from_millis(100);

fn mebibytes(container: &Container, field: &str) -> f64 {
    status_field(&fs::read_to_string(format!("/proc/{}/status", container.pid())).unwrap_or_default(), field) / 1024.0
}

fn metric(address: &str, name: &str) -> f64 {
    let page = send("GET", &format!("http://{address}/metrics"), "none", "", NEVER).map(|page| page.body);
    status_field(&String::from_utf8_lossy(&page.unwrap_or_default()), &format!("runner_supervisor_{name} "))
}

fn wait_for_metric(container: &Container, address: &str, name: &str, least: f64) {
    while metric(address, name) < least {
        assert!(!container.exits_by(Instant::now() + Duration::from_millis(100)), "{}", container.log());
    }
}

/// All the runs have ended within the day. One in ten has failed by itself, and one in a hundred was lost. One run in
/// ten belongs to one of four busy repositories, whose pages are full.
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

pub fn rerun(repositories: usize) -> io::Result<()> {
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
    println!("  the first pass: {took:.1} s, {calls} calls, {restarted} runs started again");
    // The second round pays for the lists that the first has changed.
    let (settled, at_first) = (after_round(2).1.calls.len(), mebibytes(&service, "VmRSS:"));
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
    let (at_last, peak) = (mebibytes(&service, "VmRSS:"), mebibytes(&service, "VmHWM:"));
    println!("  memory: {at_first:.1} MiB after two rounds, {at_last:.1} MiB at the end, {peak:.1} MiB at its peak");

    let misses = [
        (restarted != repositories * RUNS_IN_A_REPOSITORY / 100, "the first pass has not started each lost run once"),
        (paid > 0, "a quiet round was not free"),
        // A repository's turn moves a little from round to round, and the calls for a run take a moment.
        (slowest > interval.as_secs_f64() * 1.1, "a lost run waited for longer than one interval"),
        (peak > MOST_FOR_RERUN, "rerun needs more than 30 MiB"),
        (at_last - at_first > MOST_GROWTH, "rerun's memory grows"),
    ];
    judge(&Vec::from_iter(misses.iter().filter(|(missed, _)| *missed).map(|(_, what)| what.to_string())))
}

/// The time of the first line of the log that has this text.
fn logged_at(container: &Container, text: &str) -> SystemTime {
    container.wait_for_log(text);
    let log = container.log();
    let time = log.lines().find(|line| line.contains(text)).and_then(|line| line.split_whitespace().next());
    humantime::parse_rfc3339(time.expect("it was logged")).expect("a line starts with its time")
}

/// Each pod is a supervisor of its own that has yet to start its runner, so that the machine can hold them all.
pub fn relay() -> io::Result<()> {
    let (github, cloud) = (GitHub::start(), Cloud::start());
    let node = Pod::new(&github);
    let spec = Spec::new("relay", ["runner-supervisor", "relay", "--listen", "127.0.0.1:0"]);
    let relay = node.start(spec.env("RUNNER_STOP_NOTICE", "aws").env("RUNNER_STOP_NOTICE_ENDPOINT", &cloud.url));
    let address = relay.word_after(" at ");
    let start_pod = |number| {
        let (name, pod) = (format!("pod{number}"), Pod::new(&github));
        let home = crate::RunnerHome::new(&pod);
        let spec = Spec::new(&name, ["runner-supervisor"]).env("RUNNER_STOP_NOTICE", format!("http://{address}"));
        let spec = spec.env("RUNNER_HOME", home.path()).env("RUNNER_STATE_DIR", pod.path("state"));
        let spec = spec.env("STARTUP_DELAY_IN_SECONDS", "1h").env("RUNNER_ALLOW_RUNASROOT", "1");
        (pod.start(spec.env("ACTIONS_RUNNER_INPUT_JITCONFIG", github.jit_config(&name))), pod)
    };
    let pods = Vec::from_iter((0..PODS).map(start_pod));
    wait_for_metric(&relay, &address, "relay_pods", PODS as f64);
    let (last, idle) = (pods[PODS - 1].0.pid(), Duration::from_secs(10));
    thread::sleep(Duration::from_secs(1));
    let before = context_switches(last);
    thread::sleep(idle);
    let wakeups = context_switches(last) - before;

    cloud.reclaim_in(Duration::from_secs(120));
    let known = logged_at(&relay, "passing on a notice");
    let delay =
        |(pod, _): &(Container, Pod)| logged_at(pod, "stop requested").duration_since(known).unwrap_or_default();
    let delays = Vec::from_iter(pods.iter().map(|pod| delay(pod).as_secs_f64() * 1000.0));
    let (slowest, peak) = (delays.iter().copied().fold(0.0, f64::max), mebibytes(&relay, "VmHWM:"));
    println!("\n`relay` with {PODS} pods");
    println!("  from the relay's notice to a pod's stop: {:.0} ms, and {slowest:.0} ms for the last", median(delays));
    println!("  a pod's wakeups in {} s: {wakeups}", idle.as_secs());
    println!("  memory: {peak:.1} MiB at its peak");
    let misses = [
        (peak > MOST_FOR_THE_RELAY, "the relay needs more than 10 MiB"),
        (slowest > SLOWEST_RELAY.as_secs_f64() * 1000.0, "a pod took more than 100 ms to learn of the notice"),
    ];
    judge(&Vec::from_iter(misses.iter().filter(|(missed, _)| *missed).map(|(_, what)| what.to_string())))
}
