//! The annotation that tells a job's author why the infrastructure ended the job.
//!
//! The Worker takes annotations from a step's output, and the Listener takes one from the stderr of a Worker that dies.
//! So both are held open, and the annotation is written once their process is gone and the job can no longer pass.

use std::fs::File;
use std::io::{self, Write};
use std::rc::Rc;

use tokio::sync::mpsc::UnboundedSender;
use tokio::task::{AbortHandle, JoinSet};
use tokio::time::timeout;
use tracing::{debug, warn};

use super::delivery::{Delivery, Notice};
use super::held_step::{HeldStep, StepEnd};
use super::step_output::STEP_FREEZE;
use super::step_summary::Summary;
use crate::lifecycle::{Annotation, JobEvent, RunnerId, Signal};
use crate::os::{PipeEnd, Process, wait};
use crate::runner::{RunnerSnapshot, RunningJob};

const STDERR: u32 = 2;

/// The channel through which a job's tasks reach the lifecycle.
pub type JobEvents = UnboundedSender<(RunnerId, JobEvent)>;

/// Holds the outputs of one job, and delivers its annotation.
pub struct Annotator {
    runner: RunnerId,
    events: JobEvents,
    delivery: Rc<Delivery>,
    /// The Listener reports for a dead Worker only once this pipe has no writer, or after 5 s.
    worker_stderr: io::Result<File>,
    has_summary: bool,
    /// The initial state of any step that starts from now on.
    new_steps: StepEnd,
    /// The state that a step moves to once its exit has been judged.
    ended_steps: StepEnd,
    steps: Vec<HeldStep>,
    report: Report,
    tasks: JoinSet<()>,
}

enum Report {
    Free,
    /// The task holds the Worker's report for as long as it runs.
    Held(AbortHandle),
    /// The Worker has reached its report, and the lifecycle has been told.
    Reached(AbortHandle),
}

impl Annotator {
    pub fn new(runner: RunnerId, job: RunningJob, events: JobEvents) -> Self {
        Self {
            runner,
            events,
            worker_stderr: job.user.with_fs_identity(|| open_stderr(job.worker)),
            delivery: Rc::new(Delivery::new(job)),
            has_summary: false,
            new_steps: StepEnd::Unjudged,
            ended_steps: StepEnd::LeftAlone,
            steps: Vec::new(),
            report: Report::Free,
            tasks: JoinSet::new(),
        }
    }

    pub fn worker(&self) -> Process {
        self.delivery.job.worker
    }

    /// Keeps holding whatever ends, and the Worker's report, until the witnesses have answered.
    pub fn await_witnesses(&self) {
        self.delivery.is_undecided.set(true);
    }

    pub fn awaits_witnesses(&self) -> bool {
        self.delivery.is_undecided.get()
    }

    /// Call this with each new snapshot, before the lifecycle is given it.
    pub fn observe(&self, runner: &RunnerSnapshot) {
        self.delivery.keeps_composite_annotations.set(runner.keeps_composite_annotations);
    }

    /// Call this before the lifecycle is given `event`. The next `update` then lets go of what the event was about.
    pub fn before_event(&mut self, event: &JobEvent) {
        match (event, &self.report) {
            (JobEvent::StepEnded { process, .. }, _) => {
                let ended = self.steps.iter_mut().filter(|step| step.process.pid().cast_unsigned() == *process);
                ended.for_each(|step| step.has_ended = true);
            }
            (JobEvent::Witnessed(_), _) => self.delivery.is_undecided.set(false),
            (JobEvent::ReportLacksAnnotation, Report::Held(task)) => self.report = Report::Reached(task.clone()),
            (JobEvent::ReportLacksAnnotation, _) => {}
        }
    }

    /// Arranges for `notice` to reach GitHub as the job's annotation, by the route that `way` names.
    pub async fn annotate(&mut self, way: Annotation, runner: &RunnerSnapshot, notice: Notice) {
        match way {
            // Any earlier annotation is among the steps' results, and dies with the Worker.
            Annotation::ByListener => {
                self.delivery.give_up();
                let stderr = self.worker_stderr.as_mut().map_err(|cause| io::Error::other(cause.to_string()));
                if let Err(cause) = stderr.and_then(|stderr| stderr.write_all(format!("{}\n", notice.text).as_bytes()))
                {
                    warn!(
                        "the job gets no annotation that says why it ended: cannot write to its Worker's stderr: {cause}"
                    );
                }
            }
            Annotation::ByWorker => {
                self.hold_all(StepEnd::MayPass);
                self.add_summary(self.delivery.job.steps().pop(), &notice).await;
                self.delivery.begin(notice);
            }
            Annotation::InFrozenStep { process } => {
                let Some(step) = runner.step(process) else { return };
                let _ = timeout(STEP_FREEZE, wait::until(async || step.frozen())).await;
                if !step.has_begun_to_exit() {
                    self.hold(step).advance(StepEnd::MayPass);
                    self.add_summary(Some(step), &notice).await;
                    self.delivery.begin(notice);
                }
            }
            Annotation::InNextStepToEnd => self.delivery.begin(notice),
            // The Worker signals only a step's own process, and its children would keep the output from being written.
            Annotation::InCancelledStep => {
                self.ended_steps = StepEnd::Killed;
                self.delivery.begin(notice);
            }
        }
    }

    pub async fn before_signal(&mut self, signal: Signal) {
        let (end, applies): (_, &dyn Fn(&HeldStep) -> bool) = match signal {
            Signal::EndStep { process } => {
                let is_it = move |step: &HeldStep| step.process.pid().cast_unsigned() == process;
                (StepEnd::Interrupted, &move |step| is_it(step) && step.end() == StepEnd::MayPass)
            }
            Signal::InterruptSteps => {
                self.hold_all(StepEnd::MayPass);
                self.new_steps = StepEnd::Interrupted;
                (StepEnd::Interrupted, &|_| true)
            }
            Signal::KillEndedSteps | Signal::KillSteps => (StepEnd::Killed, &|step| step.end() == StepEnd::Interrupted),
            Signal::InterruptListener
            | Signal::KillListener
            | Signal::FreezeStep { .. }
            | Signal::CancelWorker
            | Signal::KillWorker => return,
        };
        for step in self.steps.iter().filter(|step| applies(step)) {
            step.before_signal(end).await;
        }
    }

    /// Holds the output of any new step, and lets go of what the lifecycle has judged. `running` are the steps of the
    /// last snapshot. Call this after each step of the lifecycle.
    pub fn update(&mut self, running: &[Process]) {
        while self.tasks.try_join_next().is_some() {}
        self.steps.retain(|step| !step.is_over());
        // Until its exec, a child of the Worker has neither its own pipes nor its own environment.
        for &step in running {
            if self.steps.iter().all(|held| held.process != step) && step.runs_own_program() {
                self.hold(step);
            }
        }
        if !self.awaits_witnesses() {
            let judged = self.steps.iter().filter(|step| step.has_ended && step.end() == StepEnd::Unjudged);
            judged.for_each(|step| step.advance(self.ended_steps));
        }
        // Later steps are cleanup steps, whose background processes are theirs to keep.
        if self.steps.iter().any(|step| step.end() == StepEnd::Killed) {
            self.ended_steps = StepEnd::LeftAlone;
        }
        match (&self.report, self.awaits_witnesses() || self.delivery.is_due()) {
            (Report::Free, true) => self.hold_report(),
            (Report::Held(task), false) => {
                task.abort();
                self.report = Report::Free;
            }
            (Report::Reached(task), _) => task.abort(),
            (Report::Free, false) | (Report::Held(_), true) => {}
        }
    }

    /// Holds the output of every running step, and advances those steps and all later ones to `end`.
    fn hold_all(&mut self, end: StepEnd) {
        self.new_steps = end;
        self.delivery.job.steps().into_iter().for_each(|step| _ = self.hold(step));
        self.steps.iter().filter(|step| step.end() == StepEnd::Unjudged).for_each(|step| step.advance(end));
    }

    fn hold(&mut self, process: Process) -> &HeldStep {
        let index = self.steps.iter().position(|held| held.process == process).unwrap_or_else(|| {
            let (runner, events, process_id) = (self.runner, self.events.clone(), process.pid().cast_unsigned());
            let on_exit = move |failed| _ = events.send((runner, JobEvent::StepEnded { process: process_id, failed }));
            let (step, task) = HeldStep::new(process, self.new_steps, self.delivery.clone(), on_exit);
            debug!("holding the output of step {process_id} until its end");
            self.tasks.spawn_local(task);
            self.steps.push(step);
            self.steps.len() - 1
        });
        &self.steps[index]
    }

    /// Has the first step that a stop ends get the annotation's text in its summary too.
    async fn add_summary(&mut self, step: Option<Process>, notice: &Notice) {
        if let Some(step) = step.filter(|_| !std::mem::replace(&mut self.has_summary, true)) {
            let summary = Summary::find(&self.delivery.job, step, notice.text.clone()).await;
            self.hold(step).set_summary(summary);
        }
    }

    fn hold_report(&mut self) {
        let (runner, events, delivery) = (self.runner, self.events.clone(), self.delivery.clone());
        self.report = Report::Held(self.tasks.spawn_local(async move {
            if let Some(_closed_gate) = delivery.hold_report().await {
                let _ = events.send((runner, JobEvent::ReportLacksAnnotation));
                std::future::pending().await
            }
        }));
    }
}

fn open_stderr(worker: Process) -> io::Result<File> {
    let stderr = PipeEnd::outputs_of(worker).into_iter().find(|end| end.fd == STDERR);
    stderr.ok_or_else(|| io::Error::other("it is no pipe, or belongs to another user"))?.open_for_writing()
}
