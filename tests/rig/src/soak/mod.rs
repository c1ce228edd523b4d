//! `cargo soak`: plays many pods under hostile conditions, and stops each at a random moment. In some, a mishap
//! such as a kill for memory ends the job first.
//!
//! A *plan* is the set of choices drawn from one seed, and a *life* is one pod played by a plan. A *breach* is a
//! promise that a life broke. `docs/soak.md` describes the choices, the breaches and their excuses.

mod allowance;
mod blame;
mod container;
mod dice;
mod draw;
mod draw_end;
mod draw_mishap;
mod draw_stop;
mod excuse;
mod jobs;
mod judge;
mod life;
mod needs;
mod plan;
mod record;
mod removal;
mod secrets;
mod stopper;
mod tally;
mod trial;

use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::{fs, io, thread};

pub use judge::Breach;
pub use plan::Plan;
pub use trial::{Judgement, play};

use crate::recordings::Version;
use tally::Tally;

/// The number of seeds that are searched for plans that match `--with`.
const LONGEST_SEARCH: usize = 1_000_000;

#[derive(clap::Args)]
pub struct Options {
    /// How many pod lives to play
    #[arg(long, default_value_t = 100)]
    pub lives: usize,
    /// The first life's seed; later lives count up from it. `--seed N --lives 1` replays one life, and shows its
    /// timeline
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many lives to play at once
    #[arg(long, default_value_t = 6)]
    pub parallel: usize,
    /// Play only the seeds that draw this choice, such as `Sudo` or `Ghes`; may be repeated
    #[arg(long, value_name = "NAME")]
    pub with: Vec<String>,
    /// Draw no mishaps, so that only a stop can end a job
    #[arg(long)]
    pub only_stops: bool,
    /// Write the timeline of each life that fails to SEED.txt in this directory
    #[arg(long, value_name = "DIR")]
    pub timelines: Option<PathBuf>,
}

/// Draws the seed's plan, and fits it to the version of the runner under test.
pub fn plan_of(seed: u64, only_stops: bool) -> Plan {
    static RUNNER: LazyLock<Version> = LazyLock::new(Version::under_test);
    let mut plan = if only_stops { Plan::draw_only_a_stop(seed) } else { Plan::draw(seed) };
    plan.fit_to_runner(*RUNNER);
    plan
}

/// Plays the lives and prints a summary. Fails if any life broke a promise.
pub fn run(options: &Options) -> io::Result<()> {
    let plans =
        (options.seed..).take(LONGEST_SEARCH.max(options.lives)).map(|seed| (seed, plan_of(seed, options.only_stops)));
    let wanted = |(_, plan): &(u64, Plan)| options.with.iter().all(|name| plan.traits().contains(name));
    let mut plans = plans.filter(wanted).take(options.lives).peekable();
    if plans.peek().is_none() {
        return Err(io::Error::other(format!("no life draws {:?}; a soak's summary lists the names", options.with)));
    }
    options.timelines.iter().try_for_each(fs::create_dir_all)?;
    let (plans, tally) = (Mutex::new(plans), Mutex::new(Tally::default()));
    let next = || plans.lock().expect("no thread panics with it").next();
    let play_all =
        || std::iter::from_fn(next).try_for_each(|(seed, plan)| play_and_count(seed, &plan, options, &tally));
    thread::scope(|scope| {
        let players = Vec::from_iter((0..options.parallel.max(1)).map(|_| scope.spawn(play_all)));
        players.into_iter().try_for_each(|player| player.join().expect("a life's panic is caught"))
    })?;
    let tally = tally.into_inner().expect("the threads have ended");
    println!("{tally}");
    match tally.failed[..] {
        [] => Ok(()),
        _ => Err(io::Error::other("replay a life with --lives 1 --seed N")),
    }
}

fn play_and_count(seed: u64, plan: &Plan, options: &Options, tally: &Mutex<Tally>) -> io::Result<()> {
    let tally = || tally.lock().expect("no thread panics with it");
    if let Some(need) = plan.unmet_need() {
        crate::skip::refuse_if_strict(&format!("seed {seed} needs {need}"));
        *tally().not_played.entry(need).or_default() += 1;
        return Ok(());
    }
    let judgement = play(plan);
    let Judgement { breaches, timeline, .. } = &judgement;
    let mut tally = tally();
    let is_first_failure = !breaches.is_empty() && tally.failed.is_empty();
    tally.add(seed, plan, &judgement);
    if options.lives == 1 || (is_first_failure && options.timelines.is_none()) {
        eprintln!("seed {seed}: {timeline}");
    }
    if breaches.is_empty() {
        return Ok(());
    }
    eprintln!("seed {seed}: {breaches:?}: {plan}");
    let keep = |dir: &PathBuf| fs::write(dir.join(format!("{seed}.txt")), format!("{breaches:?}\n{timeline}"));
    options.timelines.iter().try_for_each(keep)
}
