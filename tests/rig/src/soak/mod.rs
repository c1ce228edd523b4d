//! `cargo soak`: many pod lives, each with its stop at a random moment.

mod life;
mod plan;

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::{io, panic, thread};

use plan::Plan;

#[derive(clap::Args)]
pub struct Options {
    /// How many lives
    #[arg(long, default_value_t = 100)]
    pub lives: u64,
    /// The first life's seed; each next has one more. `--seed N --lives 1` replays one
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
    /// How many at once
    #[arg(long, default_value_t = 6)]
    pub parallel: usize,
}

/// Fails if any life broke a promise.
pub fn run(options: &Options) -> io::Result<()> {
    let seeds = Mutex::new(options.seed..options.seed + options.lives);
    let (tally, broken) = (Mutex::new(BTreeMap::<String, u64>::new()), Mutex::new(Vec::new()));
    let next_seed = || seeds.lock().expect("no thread panics with it").next();
    thread::scope(|scope| {
        for _ in 0..options.parallel {
            scope.spawn(|| {
                while let Some(seed) = next_seed() {
                    let plan = Plan::draw(seed);
                    let played = panic::catch_unwind(|| life::play(&plan));
                    let (outcome, breaches) = played
                        .map_or(("unknown".into(), vec!["a hang"]), |(outcome, breaches)| {
                            (outcome.to_string(), breaches)
                        });
                    *tally
                        .lock()
                        .expect("no thread panics with it")
                        .entry(format!("stop at {:?}, job {outcome}", plan.moment))
                        .or_default() += 1;
                    if !breaches.is_empty() {
                        eprintln!("seed {seed}: {}\n  {plan:?}", breaches.join("; "));
                        broken.lock().expect("no thread panics with it").push(seed);
                    }
                }
            });
        }
    });
    tally.into_inner().expect("the threads have ended").iter().for_each(|(kind, count)| println!("{count:>5}  {kind}"));
    let broken = broken.into_inner().expect("the threads have ended");
    println!("{} lives, {} with a broken promise", options.lives, broken.len());
    if broken.is_empty() {
        Ok(())
    } else {
        Err(io::Error::other(format!("replay each of these with --lives 1 --seed N: {broken:?}")))
    }
}
