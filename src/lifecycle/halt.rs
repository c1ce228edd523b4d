//! Stopping an idle Listener without losing a job that arrives at that moment.

use std::time::Duration;

use super::facts::Facts;
use super::turn::{Turn, sooner};
use super::work::{Listener, Work};
use super::{Action, Signal, Task, Time};

/// The Listener swallows a SIGINT that arrives about 200 ms into its start. Repeats are harmless.
const INTERRUPT_REPEAT: Duration = Duration::from_millis(250);
/// For an ephemeral Listener to exit by itself after its job.
const OWN_EXIT_PATIENCE: Duration = Duration::from_secs(2);
const EXIT_PATIENCE: Duration = Duration::from_secs(5);
/// A process that outlives SIGKILL is stuck in the kernel and will run no more code.
const KILL_PATIENCE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Halt {
    #[default]
    NotBegun,
    Freezing,
    Interrupted {
        idle_since: Time,
        repeat_at: Time,
    },
    Killed {
        at: Time,
    },
}

impl Halt {
    pub fn listener(self) -> Listener {
        match self {
            Self::NotBegun | Self::Freezing => Listener::Undisturbed,
            Self::Interrupted { .. } | Self::Killed { .. } => Listener::Interrupted,
        }
    }

    /// `work` has just seen the frozen Listener, so nothing can have arrived since.
    pub fn frozen(&mut self, work: &Work, turn: &mut Turn) {
        *self = if work.busy() {
            Self::NotBegun
        } else {
            turn.signal(Signal::InterruptListener);
            Self::Interrupted { idle_since: turn.now, repeat_at: turn.now + INTERRUPT_REPEAT }
        };
        turn.signal(Signal::ThawListener);
    }

    /// Returns true once there is no point in waiting for the Listener any longer.
    /// At `gone_by` an idle Listener is killed, and its exit is not awaited.
    pub fn advance(&mut self, facts: &Facts, gone_by: Option<Time>, turn: &mut Turn) -> bool {
        let (work, deadlines) = (&facts.work, facts.stop.deadlines());
        let limit = |since| deadlines.map(|deadlines| sooner(deadlines.halfway_from(since), gone_by));
        let own_exit = facts.spent_at().map(|at| sooner(at + OWN_EXIT_PATIENCE, limit(at)));
        match self {
            Self::NotBegun if work.busy() || own_exit.is_some_and(|at| !turn.due(at)) => {}
            Self::NotBegun => {
                *self = Self::Freezing;
                turn.act(Action::Start(Task::Freeze));
            }
            Self::Freezing => {}
            Self::Interrupted { .. } if work.has_job() => {}
            Self::Interrupted { idle_since, repeat_at } => {
                let since = work.last_end().map_or(*idle_since, |(at, _)| at.max(*idle_since));
                if turn.due(sooner(since + EXIT_PATIENCE, limit(since))) {
                    *self = Self::Killed { at: turn.now };
                    turn.signal(Signal::KillListener);
                } else if turn.due(*repeat_at) {
                    *repeat_at = turn.now + INTERRUPT_REPEAT;
                    turn.signal(Signal::InterruptListener);
                }
            }
            Self::Killed { at } => return turn.due(sooner(*at + KILL_PATIENCE, gone_by)),
        }
        false
    }
}
