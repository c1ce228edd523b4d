//! What is known in either mode.

use super::retirement::{OneJob, Retirement};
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
    /// Why the runner's life is ending. The first reason stands, unless it gives way.
    pub reason: Option<Reason>,
    pub released: bool,
    ephemeral: bool,
    listener: bool,
    /// When the first Listener appeared, and the latest.
    launches: Option<(Time, Time)>,
    retirement: Retirement,
}

impl Facts {
    pub fn new(policy: Policy) -> Self {
        let mut random = fastrand::Rng::with_seed(policy.seed);
        Self {
            policy,
            retirement: Retirement::new(&policy, &mut random),
            random,
            stop: Stop::new(policy.limits),
            work: Work::default(),
            listening: false,
            reason: None,
            released: false,
            ephemeral: false,
            listener: false,
            launches: None,
        }
    }

    pub fn stopping(&self) -> bool {
        self.reason.is_some()
    }

    /// Notes what bears on the deadlines.
    pub fn record_stop(&mut self, event: &Event, turn: &mut Turn) {
        match event {
            Event::StopRequested(request) => self.stop.request(*request, self.work.busy(), turn),
            Event::HookSeen { waits } => self.stop.see_hook(*waits),
            Event::PodRead(answer) => self.stop.pod_read(answer, self.work.busy(), turn),
            _ => {}
        }
    }

    pub fn record(&mut self, event: &Event, turn: &mut Turn) {
        match *event {
            Event::StopRequested(request) => {
                self.reason.take_if(|reason| reason.gives_way());
                self.reason.get_or_insert(Reason::Requested(request));
            }
            Event::Observed(evidence) | Event::Frozen(evidence) => {
                let listening = evidence.listener && evidence.listening;
                if listening && !self.listening {
                    turn.report(Report::Listening);
                }
                self.listening = listening;
                if !std::mem::replace(&mut self.listener, evidence.listener) && evidence.listener {
                    self.launches = Some((self.launches.map_or(turn.now, |(first, _)| first), turn.now));
                }
                let had_job = self.work.has_job();
                self.work.observe(evidence, turn);
                if self.work.has_job() && !had_job {
                    self.stop.job_started();
                }
            }
            Event::Registered(Ok(registration)) => self.ephemeral = registration.ephemeral,
            Event::Docker { answers } => self.retirement.docker(answers, turn.now),
            Event::Tick
            | Event::HookSeen { .. }
            | Event::PodRead(_)
            | Event::Prepared(_)
            | Event::Registered(Err(_))
            | Event::ListenerExited(_)
            | Event::CommandExited(_)
            | Event::UpdateFinished
            | Event::Deregistered(_) => {}
        }
    }

    /// When the latest Listener's one job ended, if it is ephemeral. A script may go on to register another.
    pub fn spent_at(&self) -> Option<Time> {
        self.since_latest_launch(self.work.last_end().map(|(at, _)| at))
    }

    fn since_latest_launch(&self, time: Option<Time>) -> Option<Time> {
        time.filter(|&time| self.ephemeral && self.launches.is_some_and(|(_, latest)| time >= latest))
    }

    pub fn out_of_time(&self, turn: &mut Turn) -> bool {
        self.stop.deadlines().is_some_and(|deadlines| turn.due(deadlines.end))
    }

    pub fn advance(&mut self, listener: Listener, turn: &mut Turn) {
        self.work.advance(self.stop.deadlines(), self.policy.pickup_timeout, listener, turn);
        self.stop.advance(self.work.busy(), turn);
        let one_job = OneJob { offered: self.since_latest_launch(self.work.last_message()), ended: self.spent_at() };
        let (one_job, first_launch) = (self.listener.then_some(one_job), self.launches.map(|(first, _)| first));
        if !self.stopping()
            && let Some(reason) = self.retirement.due(&self.work, one_job.unwrap_or_default(), first_launch, turn)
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
