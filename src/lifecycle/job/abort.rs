//! How a job that is out of time is ended: by a cleanup if there is time set aside for one, then by an abort.

use std::time::Duration;

use super::cleanup::Cleanup;
use crate::lifecycle::action::{Annotation, RunnerAction, Signal};
use crate::lifecycle::evidence::{Cancellation, StepEvidence};
use crate::lifecycle::report::Report;
use crate::lifecycle::stop::Deadlines;
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::RunnerTurn;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum JobAbort {
    #[default]
    Untouched,
    CleaningUp(Cleanup),
    /// The job is out of time, and no step of it has been seen running since. It may have none left.
    AwaitingStep,
    AwaitingHandover,
    Cancelling {
        since: Time,
        repeat_at: Time,
    },
    StepsInterrupted {
        since: Time,
    },
    StepsKilled,
    WorkerKilled,
}

/// What is known of a live Worker.
#[derive(Clone, Copy)]
pub struct WorkerContext<'a> {
    pub started_at: Time,
    /// Since when the Listener has had the job, if it may still be sending it to the Worker.
    pub handing_over: Option<Time>,
    pub cancellation: Cancellation,
    /// None until a look has followed the job's deadline, since nothing need announce the job's next step.
    pub steps: Option<&'a StepEvidence>,
    pub listener: Listener,
    /// The least that the Listener is expected to need for a report in the Worker's place.
    pub fast_report_takes: Duration,
}

impl JobAbort {
    pub fn cleaning_up(&self) -> bool {
        matches!(self, Self::CleaningUp(_))
    }

    /// Whether the job's result is our doing.
    pub fn interfered(&self) -> bool {
        match self {
            Self::CleaningUp(cleanup) => cleanup.has_ended_a_step(),
            other => !matches!(other, Self::Untouched | Self::AwaitingStep),
        }
    }

    /// How often to look, where the next state depends on something that may wake nobody.
    pub fn snapshot_interval(&self) -> Option<Duration> {
        match self {
            Self::CleaningUp(cleanup) => Some(cleanup.snapshot_interval()),
            Self::AwaitingStep | Self::AwaitingHandover | Self::Cancelling { .. } => {
                Some(timeouts::FAST_SNAPSHOT_INTERVAL)
            }
            Self::Untouched | Self::StepsInterrupted { .. } | Self::StepsKilled | Self::WorkerKilled => None,
        }
    }

    pub fn advance(&mut self, context: WorkerContext, deadlines: Deadlines, turn: &mut RunnerTurn) {
        if !turn.due(deadlines.job) {
            return;
        }
        let time_to_clean_up = !turn.due(deadlines.abort);
        if *self == Self::Untouched && time_to_clean_up {
            *self = Self::CleaningUp(Cleanup::default());
            turn.report(Report::CleaningUp { left: deadlines.abort - turn.now });
        }
        let may_finish = match self {
            Self::Untouched | Self::AwaitingStep => true,
            Self::CleaningUp(cleanup) if time_to_clean_up => {
                if context.steps.is_none_or(|steps| cleanup.advance(steps, turn)) {
                    return;
                }
                false
            }
            Self::CleaningUp(cleanup) => !cleanup.may_be_passed_over(),
            _ => false,
        };
        // A job with no step left has its true result, which only the Worker's own report can give to GitHub.
        if may_finish
            && context.steps.is_none_or(|steps| steps.between_steps)
            && !turn.due(deadlines.own_report(context.fast_report_takes))
        {
            if *self == Self::Untouched {
                (*self, turn.changed) = (Self::AwaitingStep, true);
            }
            return;
        }
        if matches!(self, Self::Untouched | Self::CleaningUp(_) | Self::AwaitingStep) {
            *self = Self::AwaitingHandover;
            turn.report(Report::Aborting);
        }
        self.abort(context, deadlines, turn);
    }

    /// Left alone, the Worker takes 14 to 17 s to end a step, since it signals only the step's shell.
    fn abort(
        &mut self,
        WorkerContext { started_at, handing_over, cancellation, listener, .. }: WorkerContext,
        deadlines: Deadlines,
        turn: &mut RunnerTurn,
    ) {
        // With no Listener to report in its place, the Worker keeps all the time there is.
        if listener == Listener::Undisturbed
            && *self != Self::WorkerKilled
            && turn.due(handing_over.map_or(deadlines.worker, |since| deadlines.handover(since)))
        {
            *self = Self::WorkerKilled;
            turn.act(RunnerAction::Annotate(Annotation::ByListener));
            turn.signal(Signal::KillWorker);
        }
        // The Listener reports nothing for a Worker that dies before it has been sent its job.
        if *self == Self::AwaitingHandover
            && (cancellation != Cancellation::Unknown
                || (handing_over.is_none() && turn.due(started_at + timeouts::SILENT_WORKER)))
        {
            *self = Self::Cancelling { since: turn.now, repeat_at: turn.now };
            turn.act(RunnerAction::Annotate(Annotation::ByWorker));
        }
        match self {
            Self::Cancelling { since, repeat_at } => {
                if listener != Listener::Interrupted && cancellation != Cancellation::Underway && turn.due(*repeat_at) {
                    *repeat_at = turn.now + timeouts::CANCEL_REPEAT;
                    turn.signal(Signal::CancelWorker);
                }
                // A step that traps SIGINT and exits 0 would turn the job green if this came early.
                let noticed = match cancellation {
                    Cancellation::Underway => true,
                    Cancellation::NotYet => false,
                    Cancellation::Unknown => turn.due(*since + timeouts::SILENT_WORKER),
                };
                if noticed {
                    *self = Self::StepsInterrupted { since: turn.now };
                    turn.signal(Signal::InterruptSteps);
                }
            }
            Self::StepsInterrupted { since } => {
                if turn.due(*since + timeouts::STEP_EXIT.min(deadlines.worker.saturating_sub(deadlines.abort) / 3)) {
                    *self = Self::StepsKilled;
                    turn.signal(Signal::KillSteps);
                }
            }
            Self::Untouched
            | Self::CleaningUp(_)
            | Self::AwaitingStep
            | Self::AwaitingHandover
            | Self::StepsKilled
            | Self::WorkerKilled => {}
        }
    }
}

/// What the Listener can still do for a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Undisturbed,
    /// An interrupted Listener cancels any job itself, and a SIGTERM on top of that would end the Worker unreported.
    Interrupted,
    Gone,
}
