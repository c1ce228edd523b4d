//! `cargo compare`: a benchmark of the figures that users notice, for the release binary and for other entrypoints in
//! the same run. The other entrypoints are called peers, and the latency that is added to each call to GitHub is called
//! the distance.

mod footprint;
mod gauges;
mod grace;
mod inject;
mod job;
mod peer;
mod relay;
mod rerun;
mod scoreboard;
mod stage;
mod timings;
mod watch;

use std::path::PathBuf;
use std::time::Duration;
use std::{io, thread};

use peer::Peer;
use timings::Timings;

/// Two figures are a tie if their ratio is no further than this from 1.
const TIE: f64 = 0.1;

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// The time to a ready pod, to its exit, and from an abort to the job's report
    Timings,
    /// The time from the end of the grace period to the job's report
    LastCall,
    /// The share of the grace period that a job can use; with the real runner, fails under 97%
    Grace,
    /// Memory and wakeups beside an idle runner; fails above 1.5 MiB of private memory, or with any wakeup while idle
    Footprint,
    /// What watching costs a healthy job that has docker; fails at 0.1% of a core, or with any wakeup while idle
    Job,
    /// What becomes of the job, the registration and the pod in each kind of eviction
    Scoreboard,
    /// The time and memory of inject on 60 MiB, against yq making the same edit, which needs 3 GiB of memory; fails
    /// unless inject is twice as fast, in under 200 MiB
    Inject,
    /// The cost of rerun --every under github.com's limits; fails if a monorepo's first round takes 100 calls, a lost
    /// run waits over two minutes, half of the rate limit is passed, or memory passes 30 MiB
    Rerun,
    /// How soon a full node's pods learn of a deletion and of a notice; fails if a deletion takes over 100 ms, the relay
    /// needs 16 MiB, or an idle pod wakes for more than its request's renewals
    Relay,
    /// The cost of watch with 10,000 pods and 100 endings a second; fails unless it counts each job once, in under
    /// 64 MiB and a tenth of a core
    Watch,
}

const DEFAULT_PARTS: [Part; 6] =
    [Part::Timings, Part::LastCall, Part::Grace, Part::Footprint, Part::Job, Part::Scoreboard];

#[derive(clap::Args)]
pub struct Options {
    /// Measure only these parts; by default timings, last-call, grace, footprint, job and scoreboard
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// The latency added to each call to GitHub. The parts that depend on latency are measured once for each value
    #[arg(long, value_name = "DURATION", value_delimiter = ',', default_value = "0ms,150ms", value_parser = humantime::parse_duration)]
    distance: Vec<Duration>,
    /// A checkout of actions/actions-runner-controller, whose scripts become a peer. They need dumb-init and pgrep
    #[arg(long, value_name = "DIR")]
    arc: Option<PathBuf>,
    /// Another peer: a shell command that runs in the runner's home, with ARC's variables
    #[arg(long, value_name = "NAME=COMMAND")]
    peer: Vec<String>,
    /// Another build of the supervisor, which the job part measures too
    #[arg(long, value_name = "FILE")]
    baseline: Option<PathBuf>,
    /// How many runs each median is taken from
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// How many repositories the rerun part has
    #[arg(long, default_value_t = 1000)]
    repositories: usize,
    /// How many runs start in an hour in the rerun part
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u32).range(1..))]
    runs_an_hour: u32,
    /// For how long runs start in the rerun part. An hour covers a period of the rate limit, and a new token
    #[arg(long, value_name = "DURATION", default_value = "1h", value_parser = humantime::parse_duration)]
    length: Duration,
    /// How many pods the relay part has
    #[arg(long, default_value_t = 250)]
    pods: usize,
    /// mikefarah's yq, of version 4, for the inject part
    #[arg(long, value_name = "FILE", default_value = "yq")]
    yq: PathBuf,
}

pub fn run(options: &Options) -> io::Result<()> {
    crate::binaries::use_release_supervisor();
    let custom = options.peer.iter().map(|peer| {
        let (name, command) =
            peer.split_once('=').ok_or_else(|| io::Error::other(format!("--peer {peer}: expected NAME=COMMAND")))?;
        Ok(Peer::Command { name: name.into(), command: command.into() })
    });
    let built_in =
        [Peer::Supervisor, Peer::RunSh, Peer::RunShWithHook].into_iter().chain(options.arc.clone().map(Peer::Arc));
    let peers: Vec<Peer> = built_in.map(Ok).chain(custom).collect::<io::Result<_>>()?;
    println!(
        "With {}. Ratios are the supervisor's figure over the peer's.",
        if crate::real_runner() { "the real runner" } else { "the stand-in runner" }
    );
    let parts = if options.parts.is_empty() { &DEFAULT_PARTS[..] } else { &options.parts };
    // Each part prints its figures even if an earlier one has missed its target.
    judge(parts.iter().map(|&part| measure(part, options, &peers)))
}

fn measure(part: Part, options: &Options, peers: &[Peer]) -> io::Result<()> {
    let distances = options.distance.iter().copied();
    let timings = distances.clone().map(|distance| Timings { runs: options.runs, distance });
    match part {
        Part::Timings => {
            for timings in timings {
                timings.with_jit();
                timings.with_registration(peers);
                timings.with_a_job(peers);
            }
        }
        Part::LastCall => timings.for_each(|timings| timings.last_call()),
        Part::Grace => judge(distances.map(|distance| grace::measure(peers, distance)))?,
        Part::Footprint => footprint::beside_the_runner(peers)?,
        Part::Job => job::measure(options.baseline.clone(), options.runs)?,
        Part::Scoreboard => scoreboard::print(peers, &options.distance),
        Part::Inject => inject::measure(options.runs, &options.yq)?,
        Part::Rerun => rerun::measure(options.repositories, options.runs_an_hour, options.length)?,
        Part::Relay => relay::measure(options.pods)?,
        Part::Watch => watch::measure()?,
    }
    Ok(())
}

/// Consumes every result, and fails with all of their errors.
fn judge(results: impl Iterator<Item = io::Result<()>>) -> io::Result<()> {
    let misses = Vec::from_iter(results.filter_map(|result| Some(result.err()?.to_string())));
    if misses.is_empty() { Ok(()) } else { Err(io::Error::other(misses.join("; "))) }
}

/// Fails if any target was missed. Each pair is whether a target was missed, and the message for that miss.
fn judge_targets(targets: &[(bool, &str)]) -> io::Result<()> {
    judge(targets.iter().map(|&(missed, what)| if missed { Err(io::Error::other(what)) } else { Ok(()) }))
}

/// Runs each entry on a thread of its own, which suits runs that mostly wait. A panic in any thread is passed on.
fn side_by_side<T: Send, R: Send>(entries: impl IntoIterator<Item = T>, run: impl Fn(T) -> R + Sync) -> Vec<R> {
    thread::scope(|scope| {
        let runs = Vec::from_iter(entries.into_iter().map(|entry| scope.spawn(|| run(entry))));
        runs.into_iter().map(|run| run.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))).collect()
    })
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Prints a table of figures. The first must be the supervisor's, and each other row also shows the supervisor's figure
/// divided by its own.
fn print_figures(title: &str, unit: &str, figures: &[(String, f64)]) {
    println!("\n{title}");
    for (index, (name, figure)) in figures.iter().enumerate() {
        let ours = figures[0].1;
        let ratio = if index > 0 && ours >= 0.0 && *figure > 0.0 {
            let ratio = ours / figure;
            format!("ratio {ratio:.2}{}", if (ratio - 1.0).abs() <= TIE { ", a tie" } else { "" })
        } else {
            String::new()
        };
        let decimals = if *figure != 0.0 && figure.abs() < 1.0 { 3 } else { 2 };
        println!("  {name:<24}{figure:>10.decimals$} {unit}  {ratio}");
    }
}
