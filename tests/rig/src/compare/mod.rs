//! `cargo compare`: the same scenarios over the release binary and over other entrypoints, in one run.

mod footprint;
mod gauges;
mod grace;
mod inject;
mod peer;
mod relay;
mod rerun;
mod scoreboard;
mod stage;
mod targets;
mod timings;

use std::path::PathBuf;
use std::time::Duration;
use std::{io, thread};

use peer::Peer;
use targets::{Targets, Verdict};
use timings::Timings;

use crate::footprint::{MEBIBYTES_AFTER_TLS, MEBIBYTES_WHILE_IDLE};

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
enum Part {
    /// Starts and stops; it includes jit
    Timings,
    /// Start and idle stop with a JIT config
    Jit,
    /// The end of the grace period
    LastCall,
    /// The share of the grace period that a job can use
    Grace,
    /// Fails above 3.5 MiB while idle or 5 MiB after TLS, or with any wakeup
    Footprint,
    Scoreboard,
    /// Up to its limit of 64 MiB, which needs 2 GiB of memory
    Inject,
    /// Fails if a quiet round costs any rate limit, a lost run waits past its interval, or memory passes 30 MiB or grows
    Rerun,
    /// With 250 pods, fails above 10 MiB, or if one of them learns of a notice more than 100 ms after the relay
    Relay,
}

impl Part {
    fn is_default(self) -> bool {
        !matches!(self, Self::Inject | Self::Rerun | Self::Relay)
    }
}

#[derive(clap::Args)]
pub struct Options {
    /// Only these parts; by default those up to scoreboard
    #[arg(value_enum)]
    parts: Vec<Part>,
    /// Only the main targets, in five minutes: jit at the least distance, last-call and grace at the greatest,
    /// and the supervisor's footprint
    #[arg(long, conflicts_with_all = ["parts", "runs"])]
    quick: bool,
    /// What is added to each call to GitHub. The parts that it bears on are played at each
    #[arg(long, value_name = "DURATION", value_delimiter = ',', default_value = "0ms,150ms", value_parser = humantime::parse_duration)]
    distance: Vec<Duration>,
    /// A checkout of actions/actions-runner-controller, whose scripts become a peer. They need dumb-init and pgrep
    #[arg(long, value_name = "DIR")]
    arc: Option<PathBuf>,
    /// Another peer: a shell command that runs in the runner's home, with ARC's variables
    #[arg(long, value_name = "NAME=COMMAND")]
    peer: Vec<String>,
    /// Runs for each median
    #[arg(long, default_value_t = 5)]
    runs: usize,
    /// For rerun, with ten runs each
    #[arg(long, default_value_t = 1000)]
    repositories: usize,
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
    let mut targets = Targets::default();
    let played =
        if options.quick { quick(options, &peers, &mut targets) } else { parts(options, &peers, &mut targets) };
    targets.print_and_judge().and(played)
}

fn quick(options: &Options, peers: &[Peer], targets: &mut Targets) -> io::Result<()> {
    let distances = || options.distance.iter().copied();
    let [near, far] = [distances().min(), distances().max()].map(Option::unwrap_or_default);
    Timings { runs: 11, distance: near, targets }.with_jit([&Peer::Supervisor, &Peer::RunSh]);
    Timings { runs: 3, distance: far, targets }.last_call();
    let footprint = thread::scope(|scope| {
        scope.spawn(|| grace::measure(peers, far, targets));
        footprint::beside_the_runner(&[Peer::Supervisor])
    });
    let bounds = format!("At most {MEBIBYTES_WHILE_IDLE} MiB, and {MEBIBYTES_AFTER_TLS} after TLS; no wakeup");
    targets.add(
        "Memory beside the runner; idle wakeups",
        "See the footprint".into(),
        &bounds,
        Verdict::of(footprint.is_ok()),
    );
    footprint
}

fn parts(options: &Options, peers: &[Peer], targets: &mut Targets) -> io::Result<()> {
    let wanted = |part: Part| options.parts.contains(&part) || (options.parts.is_empty() && part.is_default());
    for &distance in &options.distance {
        let mut timings = Timings { runs: options.runs, distance, targets };
        if wanted(Part::Timings) || wanted(Part::Jit) {
            timings.with_jit([&Peer::Supervisor, &Peer::SupervisorWithHook, &Peer::RunSh, &Peer::RunShWithHook]);
        }
        if wanted(Part::Timings) {
            timings.with_registration(peers);
            timings.with_a_job(peers);
        }
        if wanted(Part::LastCall) {
            timings.last_call();
        }
        if wanted(Part::Grace) {
            grace::measure(peers, distance, targets);
        }
    }
    if wanted(Part::Footprint) {
        footprint::beside_the_runner(peers)?;
    }
    if wanted(Part::Scoreboard) {
        scoreboard::print(peers, &options.distance);
    }
    // Each prints its figures even if another has missed its target.
    let results = [
        wanted(Part::Inject).then(|| inject::measure(options.runs)),
        wanted(Part::Rerun).then(|| rerun::measure(options.repositories)),
        wanted(Part::Relay).then(relay::measure),
    ];
    judge(&Vec::from_iter(results.into_iter().flatten().filter_map(|result| Some(result.err()?.to_string()))))
}

fn judge(misses: &[String]) -> io::Result<()> {
    if misses.is_empty() { Ok(()) } else { Err(io::Error::other(misses.join("; "))) }
}

/// Each target is whether it was missed, and what that means.
fn judge_targets(targets: &[(bool, &str)]) -> io::Result<()> {
    judge(&Vec::from_iter(targets.iter().filter(|(missed, _)| *missed).map(|(_, what)| what.to_string())))
}

/// For runs that mostly wait. A panic in one is passed on.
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

/// The first is the supervisor's.
fn print_figures(title: &str, unit: &str, figures: &[(String, f64)]) {
    println!("\n{title}");
    for (index, (name, figure)) in figures.iter().enumerate() {
        let ours = figures[0].1;
        let ratio = if index > 0 && ours >= 0.0 && *figure > 0.0 {
            format!("ratio {:.2}", ours / figure)
        } else {
            String::new()
        };
        println!("  {name:<24}{figure:>10.2} {unit}  {ratio}");
    }
}
