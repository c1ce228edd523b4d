//! Holds one step's output open until the step's end has been judged, so that the step can carry the annotation.
//!
//! The Worker does not count a step as over while its output has a writer. A step that dies gives no warning, so every
//! step is held from its start, and is let go a moment after its exit.

use std::cell::Cell;
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::time::{Instant, timeout, timeout_at};

use super::delivery::Delivery;
use super::step_output::StepOutput;
use super::step_summary::Summary;
use crate::os::files::STALLED_READ;
use crate::os::{Process, off_loop, wait};

/// Ends the unfinished last line of a step that the supervisor has ended, so that the line is never logged. Such a step
/// may stop in the middle of a secret, and the runner masks only whole secrets. If a line has a command in this old
/// `##[...]` syntax anywhere in it, the runner takes the command and discards the text before it.
const DROP_THE_LINE: &str = "##[debug]\n";

/// A step's output is held for at most this long after the step's exit. The Worker stops reading it after 5 s.
const HELD_OUTPUT: Duration = Duration::from_millis(4500);

/// How far the ending of one step has got. A step only moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum StepEnd {
    /// The step runs, or has exited and the lifecycle has yet to judge that.
    Unjudged,
    /// The step has run to its own end.
    LeftAlone,
    /// An abort has begun, but the Worker has not yet marked the job failed. Holding the output keeps the job from
    /// passing.
    MayPass,
    Interrupted,
    Killed,
}

pub struct HeldStep {
    pub process: Process,
    /// The lifecycle has been told of the step's exit.
    pub has_ended: bool,
    end: watch::Sender<StepEnd>,
    summary: Rc<Cell<Option<Summary>>>,
    is_held: bool,
}

impl HeldStep {
    /// Holds the step's output. Returns the task that calls `on_exit` with whether the step is known to have failed,
    /// and then finishes the output.
    pub fn new(
        process: Process,
        end: StepEnd,
        delivery: Rc<Delivery>,
        on_exit: impl FnOnce(bool),
    ) -> (Self, impl Future<Output = ()>) {
        let (output, (end, ends)) = (StepOutput::hold(&delivery.job, process), watch::channel(end));
        let step = Self { process, has_ended: false, end, summary: Rc::default(), is_held: output.is_held() };
        let (summary, job) = (step.summary.clone(), delivery.job.clone());
        let keeps_composite_annotations = delivery.keeps_composite_annotations.get();
        let takes_commands = off_loop(move || job.takes_annotations_from(process, keeps_composite_annotations));
        (step, async move {
            on_exit(process.failed(delivery.job.user).await);
            let takes_commands = async { timeout(STALLED_READ, takes_commands).await.unwrap_or(false) };
            if output.is_held() {
                end_output(output, ends, &summary, takes_commands, &delivery).await;
            }
        })
    }

    pub fn end(&self) -> StepEnd {
        *self.end.borrow()
    }

    /// Whether the step's output has been let go for good.
    pub fn is_over(&self) -> bool {
        self.has_ended && self.end.is_closed()
    }

    pub fn set_summary(&self, summary: Option<Summary>) {
        self.summary.set(summary);
    }

    pub fn advance(&self, end: StepEnd) {
        self.end.send_modify(|present| *present = end.max(*present));
    }

    /// Call this before the step is signalled. The Worker may be done with a step whose output is not held the moment
    /// that the step is signalled, so such a step's summary is written now.
    pub async fn before_signal(&self, end: StepEnd) {
        self.advance(end);
        if !self.is_held {
            wait::if_any(self.summary.take().map(Summary::append)).await;
        }
    }
}

/// Waits for the judgement on a step that has exited. If there is anything to write, then waits for the step's pipes to
/// lose their other writers, appends the summary, and writes the annotation.
async fn end_output(
    mut output: StepOutput,
    mut ends: watch::Receiver<StepEnd>,
    summary: &Cell<Option<Summary>>,
    takes_commands: impl Future<Output = bool>,
    delivery: &Delivery,
) {
    let limit = Instant::now() + HELD_OUTPUT;
    let judged = timeout_at(limit, ends.wait_for(|end| !matches!(end, StepEnd::Unjudged | StepEnd::MayPass))).await;
    let Ok(Ok(was_left_alone)) = judged.map(|end| end.map(|end| *end == StepEnd::LeftAlone)) else { return };
    if was_left_alone && !delivery.is_due() {
        return;
    }
    let can_carry = takes_commands.await;
    if was_left_alone && !can_carry {
        return;
    }
    let mut killer = Some(output.writers_killer());
    let alone = wait::until(async || {
        let is_alone = output.check_writers().await;
        drop(killer.take_if(|_| !is_alone && *ends.borrow() == StepEnd::Killed).map(off_loop));
        is_alone
    });
    let _ = timeout_at(limit, alone).await;
    wait::if_any(summary.take().map(Summary::append)).await;
    let line_end = if *ends.borrow() == StepEnd::LeftAlone { "\n" } else { DROP_THE_LINE };
    let finish = async {
        match can_carry {
            true => delivery.finish_output(output, line_end).await,
            false => _ = output.finish(line_end, None).await,
        }
    };
    let _ = timeout_at(limit + STALLED_READ, finish).await;
}
