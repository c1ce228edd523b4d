//! How a job that is out of time is ended: by a cleanup if there is time set aside for one, then by an abort.

use super::job_tracker::Listener;
use super::timeouts;
use super::turn::RunnerTurn;
use super::{Annotation, Cancellation, Deadlines, Report, RunnerAction, Signal, Step, Time};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum JobAbort {
    #[default]
    Untouched,
    /// In the cleanup time, until a step runs whose end fails the job.
    AwaitingStep,
    /// The job goes on to its `always()` and post steps.
    StepEnded {
        process: u32,
        since: Time,
        remains_killed: bool,
    },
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
pub struct Situation {
    pub born: Time,
    /// Since when the Listener has had the job, if it may still be sending it to the Worker.
    pub handing_over: Option<Time>,
    pub cancellation: Cancellation,
    pub step: Step,
    pub listener: Listener,
}

impl JobAbort {
    pub fn cleaning_up(self) -> bool {
        matches!(self, Self::AwaitingStep | Self::StepEnded { .. })
    }

    /// Whether the job's result is our doing.
    pub fn interfered(self) -> bool {
        !matches!(self, Self::Untouched | Self::AwaitingStep)
    }

    /// Whether the next state depends on something that wakes nobody.
    pub fn needs_looks(self) -> bool {
        self.cleaning_up() || matches!(self, Self::AwaitingHandover | Self::Cancelling { .. })
    }

    pub fn advance(&mut self, situation: Situation, deadlines: Deadlines, turn: &mut RunnerTurn) {
        if !turn.due(deadlines.job) {
            return;
        }
        if *self == Self::Untouched || self.cleaning_up() {
            if !turn.due(deadlines.abort) && self.clean_up(situation.step, deadlines, turn) {
                return;
            }
            *self = Self::AwaitingHandover;
            turn.report(Report::Aborting);
        }
        self.abort(situation, deadlines, turn);
    }

    /// Returns false if the job goes on as if the ended step had passed.
    fn clean_up(&mut self, step: Step, deadlines: Deadlines, turn: &mut RunnerTurn) -> bool {
        match (*self, step) {
            (Self::Untouched, _) => {
                *self = Self::AwaitingStep;
                turn.report(Report::CleaningUp { left: deadlines.abort - turn.now });
            }
            (Self::AwaitingStep, Step::Ordinary { process }) => {
                *self = Self::StepEnded { process, since: turn.now, remains_killed: false };
                turn.act(RunnerAction::Annotate(Annotation::ByWorker));
                turn.signal(Signal::EndStep);
            }
            (Self::StepEnded { process: ended, .. }, Step::Ordinary { process }) if process != ended => return false,
            (Self::StepEnded { .. }, Step::Forgiven) => return false,
            (Self::StepEnded { process, since, remains_killed: false }, _) if turn.due(since + timeouts::STEP_EXIT) => {
                *self = Self::StepEnded { process, since, remains_killed: true };
                turn.signal(Signal::KillEndedStep);
            }
            _ => {}
        }
        true
    }

    /// Left alone, the Worker takes 14 to 17 s to end a step, since it signals only the step's shell.
    fn abort(
        &mut self,
        Situation { born, handing_over, cancellation, listener, .. }: Situation,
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
                || (handing_over.is_none() && turn.due(born + timeouts::SILENT_WORKER)))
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
            | Self::AwaitingStep
            | Self::StepEnded { .. }
            | Self::AwaitingHandover
            | Self::StepsKilled
            | Self::WorkerKilled => {}
        }
    }
}
