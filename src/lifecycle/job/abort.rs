//! Ends a job that is out of time: first by a cleanup, if time is set aside for cleanup steps, and then by an abort.

use std::time::Duration;

use super::cleanup::Cleanup;
use crate::lifecycle::action::{Annotation, RunnerAction, Signal};
use crate::lifecycle::evidence::{Cancellation, StepEvidence};
use crate::lifecycle::report::Report;
use crate::lifecycle::stop::Deadlines;
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::RunnerTurn;

/// How far the supervisor has got with ending a job.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub enum JobAbort {
    #[default]
    Untouched,
    CleaningUp(Cleanup),
    /// The job is out of time, but no step has been seen running since the deadline. The job may have no step left.
    AwaitingStep,
    /// The abort has begun, and waits until the Listener has sent the job to the Worker.
    AwaitingHandover,
    Cancelling {
        since: Time,
        repeat_at: Time,
    },
    StepsInterrupted {
        since: Time,
    },
    StepsKilled {
        interrupted_at: Time,
    },
    WorkerKilled,
}

/// What an abort needs to know about a live Worker and its Listener.
#[derive(Clone, Copy)]
pub struct WorkerContext<'a> {
    pub started_at: Time,
    /// When the Listener received the job, if the Listener may still be sending the job to the Worker.
    pub handing_over: Option<Time>,
    pub cancellation: Cancellation,
    /// The job's steps, or None until a snapshot has been taken after the job's deadline. An earlier snapshot may be
    /// stale, since a new step can start without waking the supervisor.
    pub steps: Option<&'a StepEvidence>,
    pub listener: Listener,
    /// The shortest time in which the Listener is expected to report the job in the Worker's place.
    pub fast_report_takes: Duration,
}

/// The state of a Listener, which decides whether the Listener can still report a job.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Listener {
    Undisturbed,
    /// The Listener has been signalled, and cancels any job itself. A SIGTERM to the Worker as well would end the
    /// Worker without a report.
    Interrupted,
    Gone,
}

impl JobAbort {
    pub fn cleaning_up(&self) -> bool {
        matches!(self, Self::CleaningUp(_))
    }

    /// Whether the supervisor has influenced the job's result.
    pub fn interfered(&self) -> bool {
        match self {
            Self::CleaningUp(cleanup) => cleanup.has_ended_a_step(),
            other => !matches!(other, Self::Untouched | Self::AwaitingStep),
        }
    }

    /// How often to take a snapshot, in the states that wait for a change that may not wake the supervisor.
    pub fn snapshot_interval(&self) -> Option<Duration> {
        match self {
            Self::CleaningUp(cleanup) => Some(cleanup.snapshot_interval()),
            Self::AwaitingStep | Self::AwaitingHandover | Self::Cancelling { .. } => {
                Some(timeouts::FAST_SNAPSHOT_INTERVAL)
            }
            Self::Untouched | Self::StepsInterrupted { .. } | Self::StepsKilled { .. } | Self::WorkerKilled => None,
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
        // A job with no step left already has its true result, and only the Worker's own report can give that result to
        // GitHub.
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

    /// Advances the abort. The supervisor signals the steps itself, since the Worker signals only a step's shell and so
    /// takes 14 to 17 s to end a step.
    fn abort(
        &mut self,
        WorkerContext { started_at, handing_over, cancellation, listener, fast_report_takes, .. }: WorkerContext,
        deadlines: Deadlines,
        turn: &mut RunnerTurn,
    ) {
        let reacted_at = match *self {
            Self::StepsInterrupted { since: at } | Self::StepsKilled { interrupted_at: at } => at,
            _ => turn.now,
        };
        let when_starved = reacted_at.saturating_sub(deadlines.abort) * timeouts::FAST_REPORT_IN_REACTIONS;
        let kill_at = deadlines.kill_worker(fast_report_takes.max(when_starved));
        // The Worker is killed only if an undisturbed Listener can report in its place. Otherwise the Worker keeps all
        // the remaining time.
        if listener == Listener::Undisturbed
            && *self != Self::WorkerKilled
            && turn.due(handing_over.map_or(kill_at, |since| deadlines.handover(since)))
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
                // The steps are interrupted only once the Worker knows of the cancellation. Before then, a step that
                // traps SIGINT and exits 0 would turn the job green.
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
                    *self = Self::StepsKilled { interrupted_at: *since };
                    turn.signal(Signal::KillSteps);
                }
            }
            Self::Untouched
            | Self::CleaningUp(_)
            | Self::AwaitingStep
            | Self::AwaitingHandover
            | Self::StepsKilled { .. }
            | Self::WorkerKilled => {}
        }
    }
}
