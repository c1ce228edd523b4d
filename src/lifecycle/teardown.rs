//! Runs the teardown: the steps between the end of the runner's life and the supervisor's exit. Each step has its own
//! time limit, and is also bounded by the stop's deadline.

use super::action::Action;
use super::event::TeardownStep;
use super::pod::Stop;
use super::report::Ending;
use super::timeouts::{self, Time};
use super::turn::{Turn, sooner};

pub const STEPS: &[TeardownStep] = {
    use TeardownStep::*;
    &[LastEvents, Services, LastWrites, Release, Output]
};

#[derive(Clone, Copy)]
enum State {
    Running {
        step: TeardownStep,
        later: &'static [TeardownStep],
        since: Time,
    },
    /// The exit waits for the kubelet's stop signal. The kubelet stops a container as soon as its preStop hook returns,
    /// and containerd can fail that call if the container is exiting just then. The kubelet then keeps native sidecars
    /// until the grace period ends.
    AwaitingStopSignal {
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
    pub fn begin<Own>(ending: Ending, turn: &mut Turn<Own>) -> Self {
        Self { state: first_of(STEPS, &ending, turn), ending, began: turn.now }
    }

    /// The earliest time at which the watchdog may end the process, so that a teardown which began after the deadline
    /// still gets a moment.
    pub fn earliest_forced_exit(&self) -> Time {
        self.began + timeouts::CLOSING_OVERRUN + timeouts::LOG_FLUSH
    }

    /// Begins the next step if `done` is the current step. A step that ends after its time limit is ignored, since the
    /// teardown has already moved on.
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
                let (mut longest, overrun) = step.limits();
                // The kubelet's hook may still be running the container's own hook, which it ends in time.
                if step == TeardownStep::Release && stop.hook_waits {
                    longest += timeouts::OWN_HOOK;
                }
                if turn.due(sooner(since + longest, end.map(|end| end + overrun))) {
                    self.step_done(step, turn);
                } else {
                    stop.advance(false, turn);
                }
            }
            State::AwaitingStopSignal { since } => {
                if !stop.expects_stop_signal || turn.due(sooner(since + timeouts::KUBELET_STOP_SIGNAL, end)) {
                    self.state = State::Exited;
                    turn.act(Action::Exit(self.ending.exit_code));
                }
            }
            State::Exited => {}
        }
    }
}

fn first_of<Own>(steps: &'static [TeardownStep], ending: &Ending, turn: &mut Turn<Own>) -> State {
    turn.changed = true;
    let Some((&step, later)) = steps.split_first() else { return State::AwaitingStopSignal { since: turn.now } };
    turn.act(Action::TearDown(step, ending.clone()));
    State::Running { step, later, since: turn.now }
}
