//! What is known in either mode.

use super::retirement::Retirement;
use super::stop::Stop;
use super::turn::Turn;
use super::work::{Listener, Work};
use super::{Action, Ending, Event, Fate, Policy, Reason, Report, Time};

#[derive(Debug)]
pub(super) struct Facts {
    pub policy: Policy,
    pub random: fastrand::Rng,
    pub stop: Stop,
    pub work: Work,
    pub listening: bool,
    /// Why the runner's life is ending. The first reason stands.
    pub reason: Option<Reason>,
    pub released: bool,
    pub ephemeral: bool,
    first_launch: Option<Time>,
    retirement: Retirement,
}

impl Facts {
    pub fn new(policy: Policy) -> Self {
        let mut random = fastrand::Rng::with_seed(policy.seed);
        Self {
            policy,
            retirement: Retirement::new(&policy, &mut random),
            random,
            stop: Stop::default(),
            work: Work::default(),
            listening: false,
            reason: None,
            released: false,
            ephemeral: false,
            first_launch: None,
        }
    }

    pub fn stopping(&self) -> bool {
        self.reason.is_some()
    }

    pub fn record(&mut self, event: &Event, turn: &mut Turn) {
        match *event {
            Event::StopRequested(request) => {
                self.stop.request(request, self.policy.timing, self.work.busy(), turn);
                self.reason.get_or_insert(Reason::Requested(request));
            }
            Event::Observed(evidence) | Event::Frozen(evidence) => {
                let listening = evidence.listener && evidence.listening;
                if listening && !self.listening {
                    turn.report(Report::Listening);
                }
                self.listening = listening;
                self.first_launch = self.first_launch.or(evidence.listener.then_some(turn.now));
                self.work.observe(evidence, turn);
            }
            Event::Registered(Ok(registration)) => self.ephemeral = registration.ephemeral,
            Event::Docker { answers } => self.retirement.docker(answers, turn.now),
            Event::Tick
            | Event::Prepared(_)
            | Event::Registered(Err(_))
            | Event::ListenerExited(_)
            | Event::CommandExited(_)
            | Event::UpdateFinished
            | Event::Deregistered(_) => {}
        }
    }

    pub fn out_of_time(&self, turn: &mut Turn) -> bool {
        self.stop.deadlines.is_some_and(|deadlines| turn.due(deadlines.end))
    }

    pub fn advance(&mut self, listener: Listener, turn: &mut Turn) {
        self.work.advance(self.stop.deadlines, self.policy.pickup_timeout, listener, turn);
        if self.work.busy() {
            self.stop.remind(turn);
        }
        if !self.stopping()
            && let Some(reason) = self.retirement.due(&self.work, self.ephemeral, self.first_launch, turn)
        {
            turn.report(Report::Retiring(reason.clone()));
            self.reason = Some(reason);
        }
    }

    /// `otherwise` is the reason if there is none yet.
    pub fn release(&mut self, otherwise: Reason, fate: Fate, turn: &mut Turn) {
        self.released = true;
        turn.report(Report::RegistrationEnded(fate.clone()));
        turn.act(Action::Release(Ending { reason: self.reason.take().unwrap_or(otherwise), fate }));
    }
}
