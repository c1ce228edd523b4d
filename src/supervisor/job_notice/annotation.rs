//! The annotation that tells a job's author why a stop ended the job.
//!
//! The Worker takes annotations from a step's output. So the output of each step that is being ended is held open,
//! and the annotation is written there once the step is gone and the job can no longer pass.

use std::cell::RefCell;
use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::{Instant, timeout, timeout_at};
use tracing::warn;

use super::step_output::{STEP_FREEZE, StepOutput};
use super::step_summary::Summary;
use crate::lifecycle::{Annotation, Signal};
use crate::os::files::STALLED_READ;
use crate::os::{PipeEnd, Process, off_loop, wait};
use crate::runner::{RunnerSnapshot, RunningJob};

const STDERR: u32 = 2;
/// Ends the unfinished last line of a step that the supervisor has ended, so that the line is never logged. Such a step
/// may stop in the middle of a secret, and the runner masks only whole secrets. If a line has a command in this old
/// `##[...]` syntax anywhere in it, the runner takes the command and discards the text before it.
const DROP_THE_LINE: &str = "##[debug]\n";

/// A step's output is held for this long after the step's exit. The Worker stops reading it after 5 s.
const HELD_OUTPUT: Duration = Duration::from_millis(4500);

/// Delivers the annotation to the job of one runner.
#[derive(Default)]
pub struct Annotator {
    job: Option<EndedJob>,
}

/// A job that a stop is ending.
struct EndedJob {
    job: RunningJob,
    /// The annotation's text, until a step's output is chosen to carry it. The text is put back if that write fails.
    undelivered: Rc<RefCell<Option<String>>>,
    /// The same text for the step summary, until a step is chosen to carry it.
    for_the_summary: Option<String>,
    /// The initial state of any step that starts from now on.
    new_steps: StepEnd,
    steps: Vec<HeldStep>,
    tasks: JoinSet<()>,
}

struct HeldStep {
    process: Process,
    end: watch::Sender<StepEnd>,
    /// The step's summary, kept here only if the step's output cannot be held. It is then written before the signal,
    /// since the Worker may be done with such a step the moment that the step is signalled.
    summary: Option<Summary>,
}

/// How far the ending of one step has got. A step only moves down this list.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
enum StepEnd {
    /// The step runs to its own end, as a cleanup step does.
    LeftAlone,
    /// An abort has begun, but the Worker has not yet marked the job failed. The Worker does not count a step as over
    /// while its output has a writer, so holding the output open keeps the job from passing.
    MayPass,
    Interrupted,
    Killed,
}

impl Annotator {
    /// Arranges for `text` to reach GitHub as the job's annotation, by the route that `way` names. `text` must be one
    /// line, and hold only the supervisor's own words.
    pub async fn annotate(&mut self, way: Annotation, runner: &RunnerSnapshot, text: String) {
        let Some(job) = runner.running_job() else { return };
        match way {
            // Any earlier annotation is among the steps' results, and dies with the Worker.
            Annotation::ByListener => {
                self.job.iter().for_each(|ended| _ = ended.undelivered.take());
                if let Err(cause) = job.user.with_fs_identity(|| write_to_worker_stderr(job.worker, &text)) {
                    warn!(
                        "the job gets no annotation that says why it ended: cannot write to its Worker's stderr: {cause}"
                    );
                }
            }
            Annotation::ByWorker => self.ended(job, text).hold_all(StepEnd::MayPass).await,
            Annotation::InFrozenStep { process } => {
                let Some(step) = runner.step(process) else { return };
                let _ = timeout(STEP_FREEZE, wait::until(async || step.frozen())).await;
                if !step.has_begun_to_exit() {
                    let ended = self.ended(job, text);
                    let summary = ended.summary_of(step).await;
                    ended.hold(step, StepEnd::MayPass, summary);
                }
            }
        }
    }

    pub async fn before_signal(&mut self, signal: Signal, runner: &RunnerSnapshot) {
        let Some(ended) = self.job.as_mut().filter(|ended| Some(ended.job.worker) == runner.worker) else { return };
        match signal {
            Signal::EndStep { process } => {
                ended.advance(StepEnd::Interrupted, |step, _| step.pid().cast_unsigned() == process).await
            }
            Signal::InterruptSteps => ended.hold_all(StepEnd::Interrupted).await,
            Signal::KillEndedSteps | Signal::KillSteps => {
                ended.advance(StepEnd::Killed, |_, end| end == StepEnd::Interrupted).await
            }
            Signal::InterruptListener
            | Signal::KillListener
            | Signal::FreezeStep { .. }
            | Signal::CancelWorker
            | Signal::KillWorker => {}
        }
    }

    /// Holds the output of any new step, so that a later step, such as a cleanup step, can carry an annotation that is
    /// not yet delivered. Call this after each step of the lifecycle.
    pub fn update(&mut self, job: Option<RunningJob>) {
        self.job.take_if(|ended| Some(ended.job.worker) != job.map(|job| job.worker));
        if let Some(ended) =
            self.job.as_mut().filter(|ended| ended.is_undelivered() || ended.new_steps != StepEnd::LeftAlone)
        {
            ended.job.steps().into_iter().rev().for_each(|step| ended.hold(step, ended.new_steps, None));
        }
    }

    fn ended(&mut self, job: RunningJob, text: String) -> &mut EndedJob {
        self.job.take_if(|ended| ended.job.worker != job.worker);
        self.job.get_or_insert_with(|| EndedJob {
            job,
            undelivered: Rc::new(RefCell::new(Some(text.clone()))),
            for_the_summary: Some(text),
            new_steps: StepEnd::LeftAlone,
            steps: Vec::new(),
            tasks: JoinSet::new(),
        })
    }
}

impl EndedJob {
    fn is_undelivered(&self) -> bool {
        self.undelivered.borrow().is_some()
    }

    /// Holds the output of every running step, and advances each step to `end`. The youngest goes first, because it is
    /// the step in the foreground and the first step that can be held carries the annotation.
    async fn hold_all(&mut self, end: StepEnd) {
        self.new_steps = end;
        for step in self.job.steps().into_iter().rev() {
            let summary = self.summary_of(step).await;
            self.hold(step, StepEnd::MayPass, summary);
        }
        self.advance(end, |_, _| true).await;
    }

    async fn summary_of(&mut self, step: Process) -> Option<Summary> {
        let is_new = self.steps.iter().all(|held| held.process != step);
        Summary::find(&self.job, step, self.for_the_summary.take_if(|_| is_new)?).await
    }

    /// Holds the step's output open, and starts the task that finishes the output after the step's exit. Does nothing
    /// for a step that is already held.
    fn hold(&mut self, step: Process, end: StepEnd, mut summary: Option<Summary>) {
        if self.steps.iter().any(|held| held.process == step) {
            return;
        }
        self.steps.retain(|held| held.process.alive() || !held.end.is_closed());
        let (output, (end, ends)) = (StepOutput::hold(&self.job, step), watch::channel(end));
        if output.is_held() {
            let (text, summary, undelivered) = (self.undelivered.take(), summary.take(), self.undelivered.clone());
            self.tasks.spawn_local(async move {
                if !end_output(step, output, ends, summary, text.as_deref()).await && text.is_some() {
                    undelivered.replace(text);
                }
            });
        }
        self.steps.push(HeldStep { process: step, end, summary });
    }

    async fn advance(&mut self, end: StepEnd, applies: impl Fn(Process, StepEnd) -> bool) {
        for held in self.steps.iter_mut().filter(|held| applies(held.process, *held.end.borrow())) {
            held.end.send_modify(|present| *present = end.max(*present));
            wait::if_any(held.summary.take_if(|_| end >= StepEnd::Interrupted).map(Summary::append)).await;
        }
    }
}

impl Drop for EndedJob {
    fn drop(&mut self) {
        if self.is_undelivered() {
            warn!(
                "the job got no annotation that says why it ended: it had no step whose output went to the runner, \
                 and whose every writer could be ended"
            );
        }
    }
}

/// Waits for the step to exit and for its pipes to lose their other writers. Then appends the summary, writes `text` as
/// an `::error` command, and closes the pipes. Returns whether `text` was written.
async fn end_output(
    step: Process,
    mut output: StepOutput,
    mut ends: watch::Receiver<StepEnd>,
    summary: Option<Summary>,
    text: Option<&str>,
) -> bool {
    step.exited().await;
    let limit = Instant::now() + HELD_OUTPUT;
    if !matches!(timeout_at(limit, ends.wait_for(|&end| end != StepEnd::MayPass)).await, Ok(Ok(_))) {
        return false;
    }
    let mut killer = Some(output.writers_killer());
    let alone = wait::until(async || {
        let is_alone = output.check_writers().await;
        drop(killer.take_if(|_| !is_alone && *ends.borrow() == StepEnd::Killed).map(off_loop));
        is_alone
    });
    let _ = timeout_at(limit, alone).await;
    wait::if_any(summary.map(Summary::append)).await;
    let line_end = if *ends.borrow() == StepEnd::LeftAlone { "\n" } else { DROP_THE_LINE };
    let command = text.map(|text| format!("::error title=Runner taken away::{text}\n"));
    timeout_at(limit + STALLED_READ, output.finish(line_end, command.as_deref())).await.unwrap_or(false)
}

/// Writes `text` to the Worker's stderr. When a Worker is killed, the Listener sends whatever is in that stream as the
/// job's annotation.
fn write_to_worker_stderr(worker: Process, text: &str) -> io::Result<()> {
    let stderr = PipeEnd::outputs_of(worker).into_iter().find(|end| end.fd == STDERR);
    let stderr = stderr.ok_or_else(|| io::Error::other("it is no pipe, or belongs to another user"))?;
    stderr.open_for_writing()?.write_all(format!("{text}\n").as_bytes())
}
