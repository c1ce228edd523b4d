//! Measures what `rerun --every` costs as an App, in a busy monorepo and in a large organisation. The mock has
//! github.com's limits, and answers after 100 ms.

use std::collections::BTreeMap;
use std::time::{Duration, Instant, SystemTime};
use std::{fs, io, thread};

use fastrand::Rng;

use super::gauges::{cpu_seconds, mebibytes, metric, wait_for_metric};
use super::{judge_targets, median};
use crate::github::{Run, RunJob};
use crate::{Authority, Container, Event, GitHub, Pod, RsaKey, Spec};

const LATENCY: Duration = Duration::from_millis(100);
const MINUTE: Duration = Duration::from_secs(60);
const HOUR: Duration = Duration::from_secs(3600);
const MONTH: Duration = Duration::from_secs(30 * 24 * 3600);

const MONOREPO_RUNS_A_DAY: u32 = 3000;
/// More than a page, so that each repository needs its list of failed runs too.
const PAST_RUNS_OF_A_REPOSITORY: u32 = 120;
/// How many runs are lost at once, at the end.
const BURST: usize = 20;

const MOST_CALLS_FOR_THE_MONOREPO: usize = 100;
const LONGEST_WAIT: f64 = 120.0;
const MOST_MEBIBYTES: f64 = 30.0;

/// Of 100 runs, 10 fail by themselves, 10 are cancelled, and 2 are lost.
fn draw_run(branch: &str, rng: &mut Rng) -> Run {
    let by_a_group = "Canceling since a higher priority waiting request for ci exists";
    match rng.u8(..100) {
        0..10 => Run::failed(branch),
        10..20 => Run::new(branch, [RunJob::new("build", "cancelled", &[by_a_group])]),
        20..22 => Run::lost(branch),
        _ => Run::passed(branch),
    }
}

fn is_lost(run: &Run) -> bool {
    run.jobs.iter().any(|job| job.steps.contains(&"in_progress"))
}

/// Adds a month of runs, spread evenly. A cancelled run is followed by a push to its branch. The newest run of a busy
/// repository is lost, so that a first round always has one to start.
fn add_history(github: &GitHub, repository: &str, runs: u32, rng: &mut Rng) {
    let (mut branch, shift) = (0, (MONTH / runs).mul_f64(rng.f64()));
    for age in (0..runs).rev() {
        let name = format!("past-{branch}");
        let run = if age == 0 && MONTH / runs < HOUR { Run::lost(&name) } else { draw_run(&name, rng) }.of(repository);
        branch += u32::from(run.conclusion() != Some("cancelled"));
        let ended = SystemTime::now() - MONTH / runs * age - shift;
        github.add_run(Run { created: ended - MINUTE * 10, ended: Some(ended), ..run });
    }
}

struct Bench {
    service: Container,
    address: String,
    github: GitHub,
    limit: usize,
    _pod: Pod,
}

impl Bench {
    fn start(repositories: usize, fill: impl FnOnce(&GitHub)) -> io::Result<Self> {
        let (github, authority) = (GitHub::start(), Authority::generate());
        let pod = Pod::new(&github);
        fill(&github);
        // GitHub gives an installation 50 more calls an hour for each repository after the twentieth.
        let limit = (5000 + 50 * repositories.saturating_sub(20)).min(12_500);
        github.set(|knobs| {
            knobs.tls = Some(authority.server("api.acme.ghe.localhost", false));
            (knobs.rate_limit, knobs.rate_limit_window, knobs.secondary_rate_limit) = (Some(limit), Some(HOUR), true);
            knobs.latency = LATENCY;
        });
        fs::write(pod.path("ca.pem"), authority.pem())?;
        let spec = Spec::new("rerun", ["runner-supervisor", "rerun", "--workflow", "*", "--every", "1m", "--apply"]);
        let service = pod.start(
            spec.env("GITHUB_URL", "https://acme.ghe.localhost")
                .env("SSL_CERT_FILE", pod.path("ca.pem"))
                .env("RUNNER_ORG", "org")
                .env("RUNNER_HTTP_ADDR", "127.0.0.1:0")
                .env("GITHUB_APP_ID", GitHub::APP_ID.to_string())
                .env("GITHUB_APP_PRIVATE_KEY", RsaKey::shared().pkcs1_pem()),
        );
        Ok(Self { address: service.word_after("metrics on "), service, github, limit, _pod: pod })
    }

    fn round_duration(&self) -> f64 {
        metric(&self.address, "rerun_round_duration_seconds")
    }

    /// Waits for the first round, prints its figures, and returns the numbers of its calls and of its re-runs.
    fn first_round(&self) -> (usize, usize) {
        wait_for_metric(&self.service, &self.address, "rerun_rounds_total", 1.0);
        let verdict = self.github.verdict();
        let (calls, restarted) = (verdict.calls.len(), verdict.restarted_runs().len());
        println!("  the first round: {:.0} s, {calls} calls, {restarted} runs started again", self.round_duration());
        (calls, restarted)
    }
}

/// Starts `runs_an_hour` runs at random times for `length`, and ends each 2 to 10 minutes later. One in ten belongs to
/// one of four busy repositories. Returns when each lost run has ended, and the longest round.
fn play_traffic(
    bench: &Bench,
    (repositories, runs_an_hour): (usize, u32),
    length: Duration,
) -> (Vec<(u64, Instant)>, f64) {
    let (start, mut rng) = (Instant::now(), Rng::with_seed(2));
    let (mut ends, mut losses, mut longest_round) = (BTreeMap::new(), Vec::new(), 0.0);
    let mut next_run = start;
    for number in 0.. {
        let next_end = ends.first_key_value().map(|(end, _)| *end);
        let due = next_end.map_or(next_run, |end: Instant| end.min(next_run));
        if due > start + length {
            break;
        }
        thread::sleep(due.saturating_duration_since(Instant::now()));
        if due == next_run {
            let among = if rng.u8(..10) == 0 { repositories.min(4) } else { repositories };
            let repository = format!("org/r{}", rng.usize(..among));
            let run = draw_run(&format!("live-{number}"), &mut rng).of(&repository);
            let is_lost = is_lost(&run);
            let id = bench.github.add_run(Run { created: SystemTime::now(), ended: None, ..run });
            ends.insert(due + MINUTE.mul_f64(2.0 + 8.0 * rng.f64()), (id, is_lost));
            next_run += (HOUR / runs_an_hour).mul_f64(2.0 * rng.f64());
        } else if let Some((_, (id, is_lost))) = ends.pop_first() {
            bench.github.edit_run(id, |run| run.ended = Some(SystemTime::now()));
            losses.extend(is_lost.then(|| (id, Instant::now())));
            if metric(&bench.address, "rerun_rounds_total") > 1.0 {
                longest_round = bench.round_duration().max(longest_round);
            }
        }
    }
    (losses, longest_round)
}

pub fn measure(repositories: usize, runs_an_hour: u32, length: Duration) -> io::Result<()> {
    let mut rng = Rng::with_seed(1);
    println!("\n`rerun --every 1m` in one repository with {MONOREPO_RUNS_A_DAY} runs a day");
    let fill = |github: &GitHub| add_history(github, "org/monorepo", 30 * MONOREPO_RUNS_A_DAY, &mut rng);
    let (monorepo_calls, monorepo_reruns) = Bench::start(1, fill)?.first_round();

    let shown = humantime::format_duration(length);
    println!("\n`rerun --every 1m` over {repositories} repositories with {runs_an_hour} runs an hour, for {shown}");
    let bench = Bench::start(repositories, |github| {
        (0..repositories)
            .for_each(|number| add_history(github, &format!("org/r{number}"), PAST_RUNS_OF_A_REPOSITORY, &mut rng));
    })?;
    bench.first_round();
    let (pid, began) = (bench.service.pid(), Instant::now());
    let (at_first, cpu_at_first) = (mebibytes(pid, "VmRSS:"), cpu_seconds(pid));
    let (losses, longest_round) = play_traffic(&bench, (repositories, runs_an_hour), length);
    // A node's runs are all lost at once, and in the busy repositories.
    let lose = |number: usize| {
        let run = Run::lost(&format!("burst-{number}")).of(&format!("org/r{}", number % repositories.min(4)));
        (bench.github.add_run(Run { created: SystemTime::now() - MINUTE, ..run }), Instant::now())
    };
    let burst = Vec::from_iter((0..BURST).map(lose));
    // The round in progress may have passed a repository just before its loss, so the next one must end too.
    wait_for_metric(
        &bench.service,
        &bench.address,
        "rerun_rounds_total",
        metric(&bench.address, "rerun_rounds_total") + 2.0,
    );

    let verdict = bench.github.verdict();
    let wait = |&(id, ended): &(u64, Instant)| {
        let restarted = verdict.time_of(|event| matches!(event, Event::RunRestarted { run, .. } if *run == id))?;
        Some((restarted - ended).as_secs_f64())
    };
    let waits = Vec::from_iter(losses.iter().filter_map(wait));
    let (slowest, missed) = (waits.iter().copied().fold(0.0, f64::max), losses.len() - waits.len());
    println!("  the longest later round: {longest_round:.0} s");
    if !waits.is_empty() {
        println!(
            "  from a loss to its re-run: {:.0} s, and {slowest:.0} s for the slowest of {}",
            median(waits),
            losses.len()
        );
    }
    let burst = Vec::from_iter(burst.iter().filter_map(wait));
    let (first, last) = burst.iter().fold((f64::MAX, 0.0), |(first, last), wait| (wait.min(first), wait.max(last)));
    println!("  {} of {BURST} runs that were lost at once: started after {first:.0} to {last:.0} s", burst.len());
    let (used, limit) = (bench.github.most_quota_used(), bench.limit);
    let refused = verdict.calls.iter().filter(|call| call.status == Some(403)).count();
    println!(
        "  the primary limit: {used} of {limit} in the worst hour; {refused} of {} calls refused",
        verdict.calls.len()
    );
    let (at_last, peak) = (mebibytes(pid, "VmRSS:"), mebibytes(pid, "VmHWM:"));
    println!(
        "  memory: {at_first:.1} MiB after the first round, {at_last:.1} MiB at the end, {peak:.1} MiB at its peak"
    );
    println!("  CPU: {:.1}% of a core", (cpu_seconds(pid) - cpu_at_first) / began.elapsed().as_secs_f64() * 100.0);

    judge_targets(&[
        (monorepo_calls >= MOST_CALLS_FOR_THE_MONOREPO, "the monorepo's first round takes 100 calls or more"),
        (losses.is_empty(), "no run was lost in this time, so give a longer --length"),
        (missed > 0 || burst.len() < BURST || monorepo_reruns == 0, "a lost run was not started again"),
        (slowest > LONGEST_WAIT, "a lost run waited for over two minutes"),
        (used > limit / 2 || refused > 0, "rerun spent over half of the primary limit, or ran into a limit"),
        (peak > MOST_MEBIBYTES, "rerun needs more than 30 MiB"),
    ])
}
