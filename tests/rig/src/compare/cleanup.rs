//! What the supervisor costs while a big job runs its cleanup steps.

use std::time::Duration;

use super::big_job::{PROCESSES, Shape};
use super::gauges::cpu_seconds;
use super::peer::{Credential, Peer};
use super::side_by_side;
use super::stage::{JOB, Stage};
use super::targets::{Targets, Verdict};
use crate::{Job, Outcome, Step};

/// From the stop request, so it takes in the ending of the step and of its processes.
const CLEANUP: Duration = Duration::from_secs(20);
const MOST_PERCENT: f64 = 2.0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    StepEnded,
    /// It has `continue-on-error`, so the supervisor keeps watching for the next one.
    StepLeftAlone,
}

pub fn measure(targets: &mut Targets) {
    let play = |(shape, ending, place)| (place, cpu_in_a_cleanup(shape, ending));
    // Its processes die while it is measured, which takes the whole machine.
    let mut figures = vec![play((Shape::BelowStep, Ending::StepEnded, "below the step that is ended"))];
    let idle_crowds = [
        (Shape::Orphaned, Ending::StepEnded, "orphaned to PID 1"),
        (Shape::BelowStep, Ending::StepLeftAlone, "below a step that is left alone"),
    ];
    figures.extend(side_by_side(idle_crowds, play));
    for (place, [first_half, whole]) in figures {
        let percent = |cpu: f64, time: Duration| 100.0 * cpu / time.as_secs_f64();
        let (overall, later) = (percent(whole, CLEANUP), percent(whole - first_half, CLEANUP / 2));
        targets.add(
            &format!("The supervisor's CPU in a cleanup of {} s, {PROCESSES} processes {place}", CLEANUP.as_secs()),
            format!("{overall:.1}% of a core; {later:.1}% in its second half"),
            &format!("Under {MOST_PERCENT}%"),
            Verdict::of(overall < MOST_PERCENT),
        );
    }
}

/// The seconds of CPU by the middle of the cleanup, and by its end.
fn cpu_in_a_cleanup(shape: Shape, ending: Ending) -> [f64; 2] {
    let stage = Stage::new();
    let spec = stage.with_time(Peer::Supervisor.spec(&stage, Credential::Jit, true));
    let runner = stage.pod.start(spec.env("RUNNER_GRACEFUL_STOP_TIMEOUT", "0").env("RUNNER_CLEANUP_TIMEOUT", "5m"));
    let (step, cleanup) = (stage.github.latch("step"), stage.github.latch("cleanup"));
    let work = Step::new("work", shape.script(step.command()));
    let job = Job::new(JOB).step(if ending == Ending::StepLeftAlone { work.continue_on_error() } else { work });
    stage.github.queue(job.step(Step::new("cleanup", cleanup.command()).when("always()")));
    // The step gets here only if every fork has worked. Counting the processes would leave the kernel six cached
    // entries of `/proc` for each, which whoever reaps it must drop.
    step.wait_until_held();
    let before = cpu_seconds(runner.pid());
    let evicted = stage.evict_with_time();
    let cpu = [CLEANUP / 2, CLEANUP].map(|time| {
        assert!(!runner.exits_by(evicted + time), "it exited in mid-cleanup");
        cpu_seconds(runner.pid()) - before
    });
    step.open();
    cleanup.open();
    let expected = if ending == Ending::StepLeftAlone { Outcome::Succeeded } else { Outcome::Failed };
    assert_eq!(stage.github.wait_for_result(JOB), expected);
    assert_eq!(stage.github.verdict().job(JOB).step("cleanup"), Some("succeeded"));
    cpu
}
