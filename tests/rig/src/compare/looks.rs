//! How long the supervisor needs to look at a big job, as the kernel's scheduler sees it.
//!
//! A repeated stop request makes the supervisor look. A look is timed as the whole turn in which that signal arrives, so
//! it includes the log line and the status that follow, and any wait for a core.

use std::io;
use std::time::{Duration, Instant};

use super::big_job::{self, Drain, OldLogs, Shape};
use super::stage::JOB;
use super::trace::{self, Record, Trace, Turn};
use super::{judge, median};
use crate::{Outcome, Signal};

const LONGEST_LOOK: f64 = 5.0;
const LATEST_FREEZE: f64 = 2.0;
const LOOKS_PER_DRAIN: usize = 10;
/// This spaces the looks, and waits for nothing.
const PAUSE: Duration = Duration::from_millis(330);

/// Fails if a median misses its target.
pub fn measure(runs: usize) -> io::Result<()> {
    if crate::skip_without_root() {
        return Ok(());
    }
    let logs = OldLogs::write()?;
    println!("\nWith {}, in ms: median (slowest) over {runs} drains", big_job::description());
    println!("  {:<24}{:>20}{:>20}{:>28}", "", "a look", "its CPU time", "Worker's exit to freeze");
    let mut misses = Vec::new();
    for shape in [Shape::Small, Shape::BelowStep, Shape::Orphaned] {
        let (mut looks, mut freezes) = (Vec::new(), Vec::new());
        for _ in 0..runs {
            let drain = Drain::begin(shape, &logs)?;
            looks.extend(time_looks(&drain)?);
            freezes.push(time_freeze(&drain)?);
        }
        let (lengths, cpu): (Vec<_>, Vec<_>) = looks.iter().map(|look| (look.end - look.start, look.cpu)).unzip();
        println!("  {:<24}{:>20}{:>20}{:>28}", shape.name(), cell(&lengths), cell(&cpu), cell(&freezes));
        for (what, samples, target) in [("a look", lengths, LONGEST_LOOK), ("the freeze", freezes, LATEST_FREEZE)] {
            misses
                .extend((median(samples) > target).then(|| format!("{}: {what} takes over {target} ms", shape.name())));
        }
    }
    judge(&misses)
}

fn cell(samples: &[f64]) -> String {
    format!("{:.2} ({:.2})", median(samples.to_vec()), samples.iter().copied().fold(f64::MIN, f64::max))
}

fn time_looks(Drain { runner, .. }: &Drain) -> io::Result<Vec<Turn>> {
    let supervisor = runner.pid();
    // The signal is recorded for its sender, which is this thread.
    let trace = Trace::start(&[trace::threads_of(supervisor)?, vec![nix::unistd::gettid().as_raw()]].concat())?;
    let process = runner.processes().into_iter().find(|process| process.pid == supervisor).expect("it is draining");
    for _ in 0..LOOKS_PER_DRAIN {
        runner.exits_by(Instant::now() + PAUSE);
        process.signal(Signal::SIGTERM);
    }
    runner.exits_by(Instant::now() + 3 * PAUSE);
    let records = trace.finish()?;
    let turns = trace::turns(&records, &trace::threads_of(supervisor)?);
    let requests = records.iter().filter(|record| record.signal() == Some((libc::SIGTERM, supervisor)));
    let looks = requests.map(|request| turns.iter().find(|turn| turn.end > request.millis).copied());
    let looks = looks.collect::<Option<Vec<_>>>().filter(|looks| looks.len() == LOOKS_PER_DRAIN);
    looks.ok_or_else(|| io::Error::other("the trace does not show the end of each look"))
}

/// From the SIGCHLD of the Worker's exit. Negative if the Listener is frozen before that.
fn time_freeze(Drain { stage, runner, step, .. }: &Drain) -> io::Result<f64> {
    let (listener, worker) = (runner.process("Runner.Listener").pid, runner.process("Runner.Worker").pid);
    let trace = Trace::start(&[trace::threads_of(runner.pid())?, trace::threads_of(worker)?].concat())?;
    let listener_threads = trace::threads_of(listener)?;
    step.open();
    runner.wait();
    assert_eq!(stage.github.verdict().outcome(JOB), Outcome::Succeeded);
    let records = trace.finish()?;
    let sent = |record: &Record, wanted, to: &[i32]| {
        record.signal().is_some_and(|(signal, target)| signal == wanted && to.contains(&target))
    };
    let exit = records.iter().find(|record| sent(record, libc::SIGCHLD, &listener_threads));
    let freeze = records.iter().find(|record| sent(record, libc::SIGSTOP, &[listener]));
    let delay = exit.zip(freeze).map(|(exit, freeze)| freeze.millis - exit.millis);
    delay.ok_or_else(|| io::Error::other("the trace lacks the Worker's exit or the Listener's freeze"))
}
