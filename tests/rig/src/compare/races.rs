//! What becomes of a job that arrives just as the runner is being stopped. The mock adds no latency.

use std::time::{Duration, Instant};
use std::{io, thread};

use super::big_job::{self, Drain, OldLogs, Shape};
use super::judge;
use super::peer::{Credential, Peer};
use super::stage::{JOB, Stage};
use crate::{Event, Job, Outcome, Queue};

const NEXT: &str = "next";
/// The real Listener takes about this long to decrypt its first job and to start on it.
const AFTER_DELIVERY: Duration = Duration::from_millis(60);
const BEFORE_DELIVERY: Duration = Duration::from_millis(10);
/// A runner that has just begun to listen is still compiling its code.
const SETTLE: Duration = Duration::from_millis(200);

#[derive(Default)]
struct Tally {
    finished: usize,
    never_taken: usize,
    /// Taken, and then failed or never reported.
    lost: usize,
}

impl Tally {
    fn of(outcomes: impl IntoIterator<Item = Outcome>) -> Self {
        let mut tally = Self::default();
        for outcome in outcomes {
            match outcome {
                Outcome::Succeeded => tally.finished += 1,
                Outcome::Queued => tally.never_taken += 1,
                Outcome::Stranded | Outcome::Failed | Outcome::Cancelled => tally.lost += 1,
            }
        }
        tally
    }

    fn print_heading(title: &str) {
        println!("\n{title}\n  {:<32}{:>12}{:>12}{:>12}", "", "finished", "never taken", "lost");
    }

    fn print(&self, name: &str) {
        println!("  {name:<32}{:>12}{:>12}{:>12}", self.finished, self.never_taken, self.lost);
    }
}

/// Fails if the second job is ever taken. The two shapes of a big job share the drains.
pub fn second_job(drains: usize) -> io::Result<()> {
    let logs = OldLogs::write()?;
    Tally::print_heading(&format!("The job queued behind one of {}, in {drains} drains", big_job::description()));
    let mut misses = Vec::new();
    for (shape, drains) in [(Shape::BelowStep, drains.div_ceil(2)), (Shape::Orphaned, drains / 2)] {
        let outcomes = (0..drains).map(|_| Drain::begin(shape, &logs).map(|drain| end_with_a_job_queued(&drain)));
        let tally = Tally::of(outcomes.collect::<io::Result<Vec<_>>>()?);
        tally.print(shape.name());
        let taken = tally.finished + tally.lost;
        misses.extend((taken > 0).then(|| format!("{}: the second job was taken {taken} time(s)", shape.name())));
    }
    judge(&misses)
}

fn end_with_a_job_queued(Drain { stage, runner, step, .. }: &Drain) -> Outcome {
    stage.github.queue(Job::new(NEXT).run("true"));
    step.open();
    runner.wait();
    let verdict = stage.github.verdict();
    assert_eq!(verdict.outcome(JOB), Outcome::Succeeded);
    verdict.outcome(NEXT)
}

/// Fails if a job is lost. A fifth as many stops again come just before the delivery.
pub fn delivery(stops: usize) -> io::Result<()> {
    Tally::print_heading("On GHES, an ephemeral runner that is stopped round its job's delivery");
    let mut misses = Vec::new();
    for (credential, name) in [(Credential::Jit, "JIT"), (Credential::Pat, "PAT")] {
        let rows = [
            ("after", AFTER_DELIVERY, stops, stop_after_delivery as fn(&Stage, Duration)),
            ("before", BEFORE_DELIVERY, stops.div_ceil(5), stop_before_delivery),
        ];
        for (side, span, stops, play) in rows {
            let tally = Tally::of((0..stops).map(|stop| {
                let stage = Stage::new();
                stage.github.set(|knobs| knobs.queue = Queue::Ghes);
                let runner = stage.idle(stage.with_time(Peer::Supervisor.spec(&stage, credential, true)));
                assert!(!runner.exits_by(Instant::now() + SETTLE), "it exited before the stop");
                play(&stage, span.mul_f64(stop as f64 / stops as f64));
                runner.wait();
                stage.github.verdict().outcome(JOB)
            }));
            let row = format!("{name}, 0 to {span:?} {side}");
            tally.print(&row);
            misses.extend((tally.lost > 0).then(|| format!("{row}: {} job(s) lost", tally.lost)));
        }
    }
    judge(&misses)
}

fn stop_after_delivery(stage: &Stage, lag: Duration) {
    let delivered_at = |verdict: &crate::Verdict| verdict.time_of(|event| matches!(event, Event::JobAssigned { .. }));
    stage.github.queue(outlasting_a_cancel());
    stage.github.wait_for("the job's delivery", |verdict| delivered_at(verdict).is_some());
    let stop_at = delivered_at(&stage.github.verdict()).expect("just waited for") + lag;
    thread::sleep(stop_at.saturating_duration_since(Instant::now()));
    stage.evict_with_time();
}

fn stop_before_delivery(stage: &Stage, lead: Duration) {
    stage.evict_with_time();
    thread::sleep(lead);
    stage.github.queue(outlasting_a_cancel());
}

/// An interrupted Listener takes a second to cancel its job, and a shorter one would succeed.
fn outlasting_a_cancel() -> Job {
    Job::new(JOB).run("sleep 1.5")
}
