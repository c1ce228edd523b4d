//! `cargo entrypoints`: wrap mode in front of each kind of entrypoint, stopped many times.

mod kinds;
mod stop;

use std::mem::discriminant;
use std::sync::Mutex;
use std::{io, panic, thread};

use clap::ValueEnum;

use kinds::Entrypoint;
pub(crate) use kinds::Kind;
use stop::{Failure, Moment};

/// In microseconds: from a job that comes as the Listener is interrupted to one that it has just taken.
const ARRIVAL_LEADS: std::ops::Range<i64> = -15_000..15_000;
const ARRIVAL_STEP: usize = 1300;

#[derive(clap::Args)]
pub struct Options {
    /// How many stops of each kind while idle, in mid-job, and as a job arrives
    #[arg(long, default_value_t = 10)]
    stops: usize,
    /// Only this kind; may be repeated
    #[arg(long, value_enum, value_name = "NAME")]
    only: Vec<Kind>,
    /// How many at once
    #[arg(long, default_value_t = 6)]
    parallel: usize,
}

struct Row {
    entrypoint: Entrypoint,
    /// Each stop that was played, with what went wrong in it.
    stops: Mutex<Vec<(Moment, Vec<Failure>)>>,
}

/// Fails if any stop did.
pub fn run(options: &Options) -> io::Result<()> {
    let wanted = if options.only.is_empty() { Kind::value_variants() } else { &options.only };
    let rows_of = |kind: &Kind| {
        Vec::from_iter(kind.entrypoints().into_iter().map(|entrypoint| Row { entrypoint, stops: Mutex::default() }))
    };
    let kinds = Vec::from_iter(wanted.iter().filter(|kind| !kind.is_skipped()).map(rows_of));
    let turns = kinds.iter().flat_map(|rows| rows.iter().cycle().take(options.stops));
    let queue =
        Mutex::new(turns.zip(ARRIVAL_LEADS.step_by(ARRIVAL_STEP).cycle()).flat_map(|(row, lead)| {
            [Moment::Idle, Moment::MidJob, Moment::JobArriving(lead)].map(|moment| (row, moment))
        }));
    let next = || queue.lock().expect("no thread panics with it").next();
    thread::scope(|scope| {
        for _ in 0..options.parallel.max(1) {
            scope.spawn(|| std::iter::from_fn(next).for_each(|(row, moment)| row.play(moment)));
        }
    });

    let headings = Failure::HEADINGS.map(|(_, heading)| format!("{heading:>8}")).concat();
    println!("{:<36}{:>12}{:>10}{:>10}{headings}", "kind", "failed idle", "mid-job", "arriving");
    kinds.iter().flatten().for_each(Row::print);
    match kinds.iter().flatten().map(|row| row.count(|_, failures| !failures.is_empty())).sum() {
        0usize => Ok(()),
        failed => Err(io::Error::other(format!("{failed} stop(s) failed; replay a kind with --only NAME"))),
    }
}

impl Row {
    fn name(&self) -> String {
        format!("{}, {}", self.entrypoint.kind.name(), self.entrypoint.shape)
    }

    /// Shows the timeline of the row's first failure.
    fn play(&self, moment: Moment) {
        let played = panic::catch_unwind(|| stop::play(&self.entrypoint, moment));
        let mut stops = self.stops.lock().expect("no thread panics with it");
        let Ok((failures, timeline)) = played else { return stops.push((moment, vec![Failure::Hang])) };
        if !failures.is_empty() && stops.iter().all(|(_, earlier)| earlier.is_empty()) {
            eprintln!("{}, {moment:?}: {failures:?}\n{timeline}\n", self.name());
        }
        stops.push((moment, failures));
    }

    fn count(&self, counts: impl Fn(Moment, &[Failure]) -> bool) -> usize {
        let stops = self.stops.lock().expect("no thread panics with it");
        stops.iter().filter(|(moment, failures)| counts(*moment, failures)).count()
    }

    fn print(&self) {
        let [idle, mid_job, arriving] = [Moment::Idle, Moment::MidJob, Moment::JobArriving(0)].map(|wanted| {
            let is_wanted = |moment| discriminant(&moment) == discriminant(&wanted);
            let failed = self.count(|moment, failures| is_wanted(moment) && !failures.is_empty());
            format!("{failed}/{}", self.count(|moment, _| is_wanted(moment)))
        });
        let cell = |(failure, _)| format!("{:>8}", self.count(|_, failures| failures.contains(&failure)));
        println!("{:<36}{idle:>12}{mid_job:>10}{arriving:>10}{}", self.name(), Failure::HEADINGS.map(cell).concat());
    }
}
