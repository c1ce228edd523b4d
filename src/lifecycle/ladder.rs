//! How a job that is out of time is ended: by a cleanup if there is time set aside for one, then by an abort.

use std::time::Duration;

use super::turn::Turn;
use super::work::Listener;
use super::{Action, Annotation, Cancellation, Deadlines, Report, Signal, Step, Time};

/// For the Worker to take its job, and to notice its cancellation, where its log cannot tell.
const NOTICE_PATIENCE: Duration = Duration::from_secs(3);
/// .NET loses a signal that arrives in its first milliseconds.
const CANCEL_REPEAT: Duration = Duration::from_secs(1);
/// Between SIGINT and SIGKILL for the steps.
const STEP_PATIENCE: Duration = Duration::from_secs(3);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Ladder {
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
pub(super) struct Situation {
    pub born: Time,
    /// The Listener may still be sending it the job.
    pub handing_over: bool,
    pub cancellation: Cancellation,
    pub step: Step,
    pub listener: Listener,
}

impl Ladder {
    pub fn cleaning_up(self) -> bool {
        matches!(self, Self::AwaitingStep | Self::StepEnded { .. })
    }

    /// Whether the job's result is our doing.
    pub fn interfered(self) -> bool {
        !matches!(self, Self::Untouched | Self::AwaitingStep)
    }

    /// Whether the next rung depends on something that wakes nobody.
    pub fn needs_looks(self) -> bool {
        self.cleaning_up() || matches!(self, Self::AwaitingHandover | Self::Cancelling { .. })
    }

    pub fn climb(&mut self, situation: Situation, deadlines: Deadlines, turn: &mut Turn) {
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
    fn clean_up(&mut self, step: Step, deadlines: Deadlines, turn: &mut Turn) -> bool {
        match (*self, step) {
            (Self::Untouched, _) => {
                *self = Self::AwaitingStep;
                turn.report(Report::CleaningUp { left: deadlines.abort - turn.now });
            }
            (Self::AwaitingStep, Step::Ordinary { process }) => {
                *self = Self::StepEnded { process, since: turn.now, remains_killed: false };
                turn.act(Action::Annotate(Annotation::ByWorker));
                turn.signal(Signal::EndStep);
            }
            (Self::StepEnded { process: ended, .. }, Step::Ordinary { process }) if process != ended => return false,
            (Self::StepEnded { .. }, Step::Forgiven) => return false,
            (Self::StepEnded { process, since, remains_killed: false }, _) if turn.due(since + STEP_PATIENCE) => {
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
        turn: &mut Turn,
    ) {
        // With no Listener to report in its place, the Worker keeps all the time there is.
        if listener == Listener::Undisturbed
            && *self != Self::WorkerKilled
            && turn.due(if handing_over { deadlines.handover() } else { deadlines.worker })
        {
            *self = Self::WorkerKilled;
            turn.act(Action::Annotate(Annotation::ByListener));
            turn.signal(Signal::KillWorker);
        }
        // The Listener reports nothing for a Worker that dies before it has been sent its job.
        if *self == Self::AwaitingHandover
            && (cancellation != Cancellation::Unknown || (!handing_over && turn.due(born + NOTICE_PATIENCE)))
        {
            *self = Self::Cancelling { since: turn.now, repeat_at: turn.now };
            turn.act(Action::Annotate(Annotation::ByWorker));
        }
        match self {
            Self::Cancelling { since, repeat_at } => {
                if listener != Listener::Interrupted && cancellation != Cancellation::Underway && turn.due(*repeat_at) {
                    *repeat_at = turn.now + CANCEL_REPEAT;
                    turn.signal(Signal::CancelWorker);
                }
                // A step that traps SIGINT and exits 0 would turn the job green if this came early.
                let noticed = match cancellation {
                    Cancellation::Underway => true,
                    Cancellation::NotYet => false,
                    Cancellation::Unknown => turn.due(*since + NOTICE_PATIENCE),
                };
                if noticed {
                    *self = Self::StepsInterrupted { since: turn.now };
                    turn.signal(Signal::InterruptSteps);
                }
            }
            Self::StepsInterrupted { since } => {
                if turn.due(*since + STEP_PATIENCE.min(deadlines.worker.saturating_sub(deadlines.abort) / 3)) {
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
