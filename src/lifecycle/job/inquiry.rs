//! Finds out whether the infrastructure is to blame for a job's failure, and has the job's author told if it is.
//!
//! Only the first failure counts. A job that has failed by itself stays its own failure, whatever happens to its
//! cleanup steps.

use std::collections::BTreeMap;

use crate::lifecycle::action::{Annotation, RunnerAction, Signal};
use crate::lifecycle::event::JobEvent;
use crate::lifecycle::evidence::{Cancellation, JobEvidence, RunnerEvidence, RunningStep, WorkerState};
use crate::lifecycle::loss::Loss;
use crate::lifecycle::report::Report;
use crate::lifecycle::timeouts::Time;
use crate::lifecycle::turn::RunnerTurn;

#[derive(Debug)]
pub struct Inquiry {
    finding: Finding,
    /// The number of the current step, and the last time at which that step had not yet begun.
    step: (u32, Time),
    seen_at: Time,
    /// The last time at which the step that failed the job had not yet begun.
    failed_step: Option<Time>,
    /// The steps that have been seen running, until the driver reports their end, each with a time before it began.
    running: BTreeMap<u32, (RunningStep, Time)>,
    job: JobEvidence,
    worker: WorkerState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Finding {
    NoFailure,
    /// The first question comes while a step that has failed is still held, so that the step can carry the annotation.
    /// Some evidence, such as that step's log, is complete only later, so the last question follows the Worker's word.
    AwaitingWitnesses {
        is_last_question: bool,
    },
    OwnFailure,
    /// The job is lost, to a `Loss` or to a stop, and its annotation has been issued.
    Lost,
}

impl Inquiry {
    pub fn new(began_after: Time) -> Self {
        Self {
            finding: Finding::NoFailure,
            step: (0, began_after),
            seen_at: began_after,
            failed_step: None,
            running: BTreeMap::new(),
            job: JobEvidence::default(),
            worker: WorkerState::Alive(Cancellation::NotYet),
        }
    }

    /// Records that a stop is ending the job, so that a failure from now on is the stop's doing.
    pub fn yield_to_stop(&mut self) {
        if matches!(self.finding, Finding::NoFailure | Finding::AwaitingWitnesses { .. }) {
            self.finding = Finding::Lost;
        }
    }

    /// `killed` says that the supervisor has killed the Worker itself.
    pub fn observe(&mut self, evidence: &RunnerEvidence, killed: bool, turn: &mut RunnerTurn) {
        let was_alive = self.worker_alive();
        (self.job, self.worker) = (evidence.job, evidence.worker);
        let began = |number| if number == self.step.0 { self.step.1 } else { self.seen_at };
        self.failed_step = self.failed_step.or(self.job.failed_at.map(began));
        if self.step.0 != self.job.steps_begun {
            self.step = (self.job.steps_begun, self.seen_at);
        }
        for &step in &evidence.steps.running {
            // The current step is a later one as soon as a background step has been started.
            let began = if step.background { self.seen_at } else { self.step.1 };
            self.running.entry(step.process).or_insert((step, began)).0 = step;
        }
        self.seen_at = turn.now;

        let crashed = was_alive && self.has_crashed() && !killed;
        match self.finding {
            Finding::NoFailure if self.failed_step.is_some() || crashed => self.ask(self.step.1, turn),
            Finding::NoFailure if self.job.told_to_cancel && evidence.listener_quitting && self.worker_alive() => {
                let loss = Loss::ListenerQuit { registration_gone: evidence.registration_gone };
                self.lose(loss, Annotation::InCancelledStep, turn)
            }
            // An annotation among the steps' results dies with the Worker.
            Finding::Lost if crashed => turn.act(RunnerAction::Annotate(Annotation::ByListener)),
            _ => {}
        }
    }

    /// Returns true if the Worker is being killed, so that the Listener reports the job with its annotation.
    /// `listener_can_report` says that the Listener is alive and has not been interrupted.
    pub fn record(&mut self, event: JobEvent, listener_can_report: bool, turn: &mut RunnerTurn) -> bool {
        match (event, self.finding) {
            (JobEvent::StepEnded { process, failed }, finding) => {
                let step = self.running.remove(&process).filter(|(step, _)| failed && !step.may_fail);
                let is_cancelled = self.job.told_to_cancel || self.worker != WorkerState::Alive(Cancellation::NotYet);
                if let Some((_, began)) = step.filter(|_| !is_cancelled && finding == Finding::NoFailure) {
                    self.ask(began, turn);
                }
            }
            (JobEvent::Witnessed(losses), Finding::AwaitingWitnesses { is_last_question }) => {
                let crashed = self.has_crashed();
                let by_step = !crashed || self.job.failed_at.is_some();
                match losses.into_iter().find(|loss| by_step || loss.can_end_a_worker()) {
                    Some(loss) if crashed => self.lose(loss, Annotation::ByListener, turn),
                    Some(loss) => self.lose(loss, Annotation::InNextStepToEnd, turn),
                    None if !by_step => self.lose(Loss::WorkerCrashed, Annotation::ByListener, turn),
                    None if is_last_question || crashed => {
                        self.finding = Finding::OwnFailure;
                        turn.report(Report::FailedByItself);
                    }
                    None if self.failed_step.is_some() => self.ask(self.step.1, turn),
                    None => self.finding = Finding::NoFailure,
                }
            }
            // A Listener that has told its Worker to cancel reports nothing in that Worker's place.
            (JobEvent::ReportLacksAnnotation, Finding::Lost)
                if listener_can_report && self.worker_alive() && self.job.ends_badly && !self.job.told_to_cancel =>
            {
                turn.act(RunnerAction::Annotate(Annotation::ByListener));
                turn.signal(Signal::KillWorker);
                return true;
            }
            (JobEvent::Witnessed(_) | JobEvent::ReportLacksAnnotation, _) => {}
        }
        false
    }

    fn worker_alive(&self) -> bool {
        matches!(self.worker, WorkerState::Alive(_))
    }

    /// Whether the Worker is gone, and the Listener is about to fail the job in its place.
    fn has_crashed(&self) -> bool {
        self.worker == WorkerState::LeftToListener && !self.job.told_to_cancel && !self.job.may_be_reported
    }

    /// `began` is when the step in question began. It gives way to the step that the Worker's log names as failed.
    fn ask(&mut self, began: Time, turn: &mut RunnerTurn) {
        self.finding =
            Finding::AwaitingWitnesses { is_last_question: self.failed_step.is_some() || self.has_crashed() };
        turn.act(RunnerAction::AskWitnesses { since: self.failed_step.unwrap_or(began) });
    }

    fn lose(&mut self, loss: Loss, way: Annotation, turn: &mut RunnerTurn) {
        self.finding = Finding::Lost;
        turn.report(Report::LossFound(loss));
        turn.act(RunnerAction::Annotate(way));
    }
}
