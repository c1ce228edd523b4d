//! From the end of the runner's life to the exit. Each step has a limit of its own, and none may outlast the stop.

use std::time::Duration;

use super::action::Action;
use super::pod::Stop;
use super::report::Ending;
use super::turn::{Turn, sooner};
use super::{Time, timeouts};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TeardownStep {
    /// Make the closing record, run the last event hooks and lift the eviction guard, while a mesh still carries traffic.
    LastEvents,
    /// Put the registration files away, and stop dockerd and the mesh proxy.
    Surroundings,
    /// Wait for the files that are being written, which sidecars read once they are released.
    LastWrites,
    /// Let the sidecars go, and wait for preStop hooks to leave: one that our exit kills is recorded as failed.
    Release,
    /// Wait until the last output has been read.
    Output,
}

impl TeardownStep {
    /// How long the step may take, and how far past a stop's deadline it may run.
    fn limits(self) -> (Duration, Duration) {
        match self {
            Self::LastEvents | Self::Surroundings => (timeouts::TEARDOWN_STEP, Duration::ZERO),
            Self::LastWrites => (timeouts::LAST_WRITES, timeouts::LAST_WRITES_OVERRUN),
            Self::Release => (timeouts::CLOSING, timeouts::CLOSING_OVERRUN),
            Self::Output => (timeouts::LAST_OUTPUT, timeouts::CLOSING_OVERRUN),
        }
    }
}

#[derive(Clone, Copy)]
enum State {
    Running {
        step: TeardownStep,
        later: &'static [TeardownStep],
        since: Time,
    },
    /// The kubelet stops a container the moment that its hook returns, and containerd can fail that call for
    /// one that is exiting just then. The kubelet then keeps native sidecars until the grace period ends.
    AwaitingSigterm {
        since: Time,
    },
    Exited,
}

pub struct Teardown {
    ending: Ending,
    began: Time,
    state: State,
}

impl Teardown {
    pub fn begin<Own>(steps: &'static [TeardownStep], ending: Ending, turn: &mut Turn<Own>) -> Self {
        Self { state: first_of(steps, &ending, turn), ending, began: turn.now }
    }

    /// A teardown that began after the deadline still has until then.
    pub fn least_end(&self) -> Time {
        self.began + timeouts::CLOSING_OVERRUN + timeouts::LOG_FLUSH
    }

    /// A step that ends after its limit has already been left behind.
    pub fn step_done<Own>(&mut self, done: TeardownStep, turn: &mut Turn<Own>) {
        if let State::Running { step, later, .. } = self.state
            && step == done
        {
            self.state = first_of(later, &self.ending, turn);
        }
    }

    pub fn advance<Own>(&mut self, stop: &mut Stop, turn: &mut Turn<Own>) {
        let end = stop.deadlines().map(|deadlines| deadlines.end.max(self.began));
        match self.state {
            State::Running { step, since, .. } => {
                let (longest, overrun) = step.limits();
                if turn.due(sooner(since + longest, end.map(|end| end + overrun))) {
                    self.step_done(step, turn);
                } else {
                    stop.advance(false, turn);
                }
            }
            State::AwaitingSigterm { since } => {
                if !stop.expects_sigterm || turn.due(sooner(since + timeouts::KUBELET_SIGTERM, end)) {
                    self.state = State::Exited;
                    turn.act(Action::Exit(self.ending.reason.exit_code()));
                }
            }
            State::Exited => {}
        }
    }
}

fn first_of<Own>(steps: &'static [TeardownStep], ending: &Ending, turn: &mut Turn<Own>) -> State {
    turn.changed = true;
    let Some((&step, later)) = steps.split_first() else { return State::AwaitingSigterm { since: turn.now } };
    turn.act(Action::TearDown(step, ending.clone()));
    State::Running { step, later, since: turn.now }
}
