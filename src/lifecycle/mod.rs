//! All policy, as a state machine with no I/O and no clock.
//!
//! The driver calls [`Lifecycle::step`] with each event and the time, carries out the actions in
//! order, and sends [`Event::Tick`] at [`Lifecycle::wake_at`]. A step has two halves: `record` notes
//! what the event says, and `advance` does whatever the facts and the time now call for.

mod action;
mod attempts;
mod deadlines;
mod event;
mod halt;
mod stop;
#[cfg(test)]
mod tests;
mod turn;
mod work;

use std::time::Duration;

pub use action::*;
use attempts::{Attempts, Verdict};
pub use deadlines::{CLOSING_TIME, Deadlines, Timing};
pub use event::*;
use halt::Halt;
use stop::Stop;
use turn::{Turn, sooner};
use work::{Listener, Work};

/// Time since the supervisor started.
pub type Time = Duration;

/// The delay before each relaunch in a row. After the last, the supervisor gives up.
const RELAUNCH_DELAYS: [u64; 5] = [1, 2, 4, 5, 5];
/// A launch that lasted this long, or ran a job, starts the count anew.
const HEALTHY_LAUNCH: Duration = Duration::from_secs(300);
/// As long as `run-helper.sh` waits for the update script.
const UPDATE_PATIENCE: Duration = Duration::from_secs(31);
/// For an ephemeral Listener to exit by itself after its job.
const SPENT_PATIENCE: Duration = Duration::from_secs(2);
/// The longest wait for a rate limit to end before registering.
const REGISTRATION_LIMIT: Duration = Duration::from_secs(3900);
/// For a registration under way when the stop comes. Cut short, it may leave a runner whose id nobody knows.
const REGISTRATION_PATIENCE_WHEN_STOPPING: Duration = Duration::from_secs(20);
const DEREGISTRATION_LIMIT: Duration = Duration::from_secs(90);

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub timing: Timing,
    pub pickup_timeout: Option<Duration>,
    /// For jitter.
    pub seed: u64,
}

#[derive(Debug)]
enum Stage {
    New,
    Preparing,
    Registering(Attempts),
    /// The Listener is alive.
    Running {
        since: Time,
        halt: Halt,
    },
    /// The Listener is gone. Its Worker may not be, and nothing goes on before it is.
    ListenerGone {
        exit: ListenerExit,
    },
    Updating {
        since: Time,
    },
    Relaunching {
        at: Time,
    },
    Deregistering(Attempts),
    Ended,
}

#[derive(Debug)]
pub struct Lifecycle {
    policy: Policy,
    random: fastrand::Rng,
    stage: Stage,
    stop: Stop,
    work: Work,
    registration: Option<Registration>,
    listening: bool,
    relaunches: usize,
    reason: Option<Reason>,
    wake_at: Option<Time>,
}

impl Lifecycle {
    pub fn new(policy: Policy) -> Self {
        Self {
            policy,
            random: fastrand::Rng::with_seed(policy.seed),
            stage: Stage::New,
            stop: Stop::default(),
            work: Work::default(),
            registration: None,
            listening: false,
            relaunches: 0,
            reason: None,
            wake_at: None,
        }
    }

    pub fn step(&mut self, event: Event, now: Time) -> Vec<Action> {
        let mut turn = Turn::new(now);
        if !matches!(self.stage, Stage::Ended) {
            self.record(event, &mut turn);
        }
        // One decision can make the next due. The pass that decides nothing has seen every pending deadline.
        loop {
            let before = (turn.actions.len(), std::mem::discriminant(&self.stage));
            turn.wake_at = None;
            self.advance(&mut turn);
            if before == (turn.actions.len(), std::mem::discriminant(&self.stage)) {
                break;
            }
        }
        self.wake_at = turn.wake_at;
        turn.actions
    }

    pub fn wake_at(&self) -> Option<Time> {
        self.wake_at
    }

    pub fn deadlines(&self) -> Option<Deadlines> {
        self.stop.deadlines
    }

    pub fn phase(&self) -> Phase {
        let (stopping, busy) = (self.stop.first.is_some(), self.work.busy());
        match self.stage {
            Stage::Ended => Phase::Stopped,
            Stage::Deregistering(_) => Phase::Deregistering,
            _ if self.work.aborting() => Phase::Aborting,
            _ if stopping && busy => Phase::Draining,
            _ if stopping => Phase::Stopping,
            _ if busy => Phase::Busy,
            Stage::Running { .. } if self.listening => Phase::Idle,
            _ => Phase::Starting,
        }
    }

    /// An event that ends a task or a launch means nothing outside the stage that waits for it.
    fn record(&mut self, event: Event, turn: &mut Turn) {
        match event {
            Event::Tick => {}
            Event::StopRequested(request) => {
                self.stop.request(request, self.policy.timing, self.work.busy(), turn);
                self.reason.get_or_insert(Reason::Requested(request));
            }
            Event::Prepared(result) => {
                if matches!(self.stage, Stage::Preparing) {
                    self.prepared(result, turn);
                }
            }
            Event::Registered(result) => self.registered(result, turn),
            Event::Observed(evidence) => self.observe(evidence, turn),
            Event::Frozen(evidence) => {
                self.observe(evidence, turn);
                if let Stage::Running { halt: halt @ Halt::Freezing, .. } = &mut self.stage {
                    halt.frozen(&self.work, turn);
                }
            }
            Event::ListenerExited(exit) => {
                if let Stage::Running { since, halt } = self.stage {
                    self.listener_exited(exit, since, halt, turn);
                }
            }
            Event::UpdateFinished => {
                if matches!(self.stage, Stage::Updating { .. }) {
                    self.stage = Stage::Relaunching { at: turn.now };
                }
            }
            Event::Deregistered(result) => self.deregistered(result, turn),
        }
    }

    fn advance(&mut self, turn: &mut Turn) {
        if matches!(self.stage, Stage::Ended) {
            return;
        }
        let (stopping, deadlines) = (self.reason.is_some(), self.stop.deadlines);
        if deadlines.is_some_and(|deadlines| turn.due(deadlines.end)) {
            return self.out_of_time(turn);
        }
        let listener = match self.stage {
            Stage::Running { halt, .. } => halt.listener(),
            _ => Listener::Gone,
        };
        self.work.advance(deadlines, self.policy.pickup_timeout, listener, turn);
        if self.work.busy() {
            self.stop.remind(turn);
        }
        let (limit, spent_at) = (self.attempt_limit(), self.spent_at());
        match &mut self.stage {
            Stage::New if stopping => self.release(Fate::NeverRegistered, turn),
            Stage::New => {
                self.stage = Stage::Preparing;
                turn.act(Action::Start(Task::Prepare));
            }
            Stage::Preparing if stopping => {
                turn.act(Action::CancelTask);
                self.release(Fate::NeverRegistered, turn);
            }
            Stage::Preparing => {}
            Stage::Registering(attempts) if stopping && !attempts.any_made() => {
                self.release(Fate::NeverRegistered, turn)
            }
            Stage::Registering(attempts) if stopping && !attempts.in_flight() => self.wind_up(false, turn),
            Stage::Registering(attempts) => {
                if let Some(setback) = attempts.advance(limit, turn) {
                    self.registered(Err(setback), turn);
                }
            }
            Stage::Running { .. } if !stopping => {}
            Stage::Running { halt: Halt::NotBegun, .. }
                if spent_at
                    .is_some_and(|at| !turn.due(sooner(at + SPENT_PATIENCE, deadlines.map(Deadlines::report)))) => {}
            Stage::Running { halt, .. } => {
                if halt.advance(&self.work, deadlines, turn) {
                    let exit = ListenerExit { cause: ExitCause::Finished, registration_gone: false };
                    self.stage = Stage::ListenerGone { exit };
                }
            }
            Stage::ListenerGone { .. } if self.work.has_job() => {}
            &mut Stage::ListenerGone { exit } => self.after_listener(exit, turn),
            // Even a stop waits for the update script: killed halfway, it leaves a home with no `bin`.
            Stage::Updating { since } => {
                if turn.due(sooner(*since + UPDATE_PATIENCE, deadlines.map(|deadlines| deadlines.job))) {
                    turn.act(Action::CancelTask);
                    self.stage = Stage::Relaunching { at: turn.now };
                }
            }
            Stage::Relaunching { .. } if stopping => self.wind_up(false, turn),
            Stage::Relaunching { at } => {
                if turn.due(*at) {
                    self.launch(turn);
                }
            }
            Stage::Deregistering(attempts) => {
                if let Some(setback) = attempts.advance(limit, turn) {
                    self.deregistered(Err(setback), turn);
                }
            }
            Stage::Ended => {}
        }
    }

    fn observe(&mut self, evidence: Evidence, turn: &mut Turn) {
        if matches!(self.stage, Stage::Running { .. } | Stage::ListenerGone { .. }) {
            if evidence.listening && !std::mem::replace(&mut self.listening, true) {
                turn.report(Report::Listening);
            }
            self.work.observe(evidence, turn);
        }
    }

    fn prepared(&mut self, result: Result<(), String>, turn: &mut Turn) {
        match result {
            Ok(()) => self.stage = Stage::Registering(Attempts::new(&attempts::REGISTER, turn.now)),
            Err(cause) => {
                self.reason.get_or_insert(Reason::PreparationFailed(cause));
                self.release(Fate::NeverRegistered, turn);
            }
        }
    }

    fn registered(&mut self, result: Result<Registration, Setback>, turn: &mut Turn) {
        let limit = self.attempt_limit();
        let Stage::Registering(attempts) = &mut self.stage else { return };
        let setback = match result {
            Ok(registration) => {
                self.registration = Some(registration);
                turn.report(Report::Registered);
                return if self.reason.is_some() { self.wind_up(false, turn) } else { self.launch(turn) };
            }
            Err(_) if self.reason.is_some() => return self.wind_up(false, turn),
            Err(setback) => setback,
        };
        match attempts.failed(setback, limit, &mut self.random, turn.now) {
            Verdict::Retry { cause, delay } => turn.report(Report::RegistrationRetry { cause, delay }),
            Verdict::GiveUp { cause } => {
                self.reason = Some(Reason::RegistrationFailed(cause));
                self.wind_up(false, turn);
            }
        }
    }

    fn launch(&mut self, turn: &mut Turn) {
        self.listening = false;
        self.stage = Stage::Running { since: turn.now, halt: Halt::NotBegun };
        turn.act(Action::Launch);
    }

    fn listener_exited(&mut self, exit: ListenerExit, since: Time, halt: Halt, turn: &mut Turn) {
        if halt == Halt::Freezing {
            turn.act(Action::CancelTask);
        }
        if halt.listener() == Listener::Undisturbed {
            turn.report(Report::ListenerExited { cause: exit.cause, job_goes_on: self.work.worker_alive() });
        }
        if turn.now - since >= HEALTHY_LAUNCH || self.work.last_end().is_some_and(|(at, _)| at > since) {
            self.relaunches = 0;
        }
        self.stage = Stage::ListenerGone { exit };
    }

    fn after_listener(&mut self, exit: ListenerExit, turn: &mut Turn) {
        let spent = self.spent_at().is_some();
        let may_return =
            !spent && !exit.registration_gone && matches!(exit.cause, ExitCause::Retryable | ExitCause::Updating);
        let delay = RELAUNCH_DELAYS.get(self.relaunches).filter(|_| may_return && self.reason.is_none());
        if delay.is_some() {
            self.relaunches += 1;
            turn.report(Report::Relaunching { attempt: self.relaunches as u32, of: RELAUNCH_DELAYS.len() as u32 });
        } else {
            self.reason.get_or_insert(match exit.cause {
                ExitCause::Outdated => Reason::ListenerExited(exit.cause),
                _ if spent => Reason::JobDone,
                _ if exit.registration_gone => Reason::RegistrationGone,
                cause => Reason::ListenerExited(cause),
            });
        }
        match delay {
            _ if may_return && exit.cause == ExitCause::Updating => {
                self.stage = Stage::Updating { since: turn.now };
                turn.act(Action::Start(Task::AwaitUpdate));
            }
            Some(&seconds) => self.stage = Stage::Relaunching { at: turn.now + Duration::from_secs(seconds) },
            None => self.wind_up(exit.registration_gone, turn),
        }
    }

    /// When an ephemeral runner's one job ended.
    fn spent_at(&self) -> Option<Time> {
        let ephemeral = self.registration.is_some_and(|registration| registration.ephemeral);
        self.work.last_end().filter(|_| ephemeral).map(|(at, _)| at)
    }

    /// Nothing runs any more: deregisters if that is ours to do.
    fn wind_up(&mut self, registration_gone: bool, turn: &mut Turn) {
        match self.fate_without_a_call(registration_gone) {
            Some(fate) => self.release(fate, turn),
            None => self.stage = Stage::Deregistering(Attempts::new(&attempts::DEREGISTER, turn.now)),
        }
    }

    /// None also when no attempt to register was confirmed: one may have gone through all the same.
    fn fate_without_a_call(&self, registration_gone: bool) -> Option<Fate> {
        let registration = self.registration?;
        let reported = self.work.last_end().map(|(_, end)| end.reported);
        match registration.owner {
            _ if registration.ephemeral && reported == Some(true) => Some(Fate::Spent),
            // An ephemeral Listener deletes its files even after a job that nobody reported.
            _ if registration_gone && reported != Some(false) => Some(Fate::AlreadyGone),
            Owner::User => Some(Fate::Kept),
            Owner::Controller => Some(Fate::LeftToController),
            Owner::Supervisor => None,
        }
    }

    fn deregistered(&mut self, result: Result<Removal, Setback>, turn: &mut Turn) {
        let limit = self.attempt_limit();
        let Stage::Deregistering(attempts) = &mut self.stage else { return };
        let fate = match result {
            Ok(Removal::Removed) => Fate::Removed,
            Ok(Removal::Absent) if self.registration.is_none() => Fate::NeverRegistered,
            Ok(Removal::Absent) => Fate::AlreadyGone,
            Err(setback) => match attempts.failed(setback, limit, &mut self.random, turn.now) {
                Verdict::Retry { cause, delay } => return turn.report(Report::DeregistrationRetry { cause, delay }),
                Verdict::GiveUp { cause } => Fate::LeftBehind { cause },
            },
        };
        self.release(fate, turn);
    }

    /// When the attempts of the present stage must be over.
    fn attempt_limit(&self) -> Time {
        let deadlines = self.stop.deadlines;
        match (&self.stage, self.stop.first) {
            (Stage::Registering(_), Some((_, requested))) => {
                sooner(requested + REGISTRATION_PATIENCE_WHEN_STOPPING, deadlines.map(|deadlines| deadlines.worker))
            }
            (Stage::Registering(attempts), None) => attempts.since + REGISTRATION_LIMIT,
            (Stage::Deregistering(attempts), _) => {
                sooner(attempts.since + DEREGISTRATION_LIMIT, deadlines.map(|deadlines| deadlines.end))
            }
            _ => Time::ZERO,
        }
    }

    fn out_of_time(&mut self, turn: &mut Turn) {
        turn.report(Report::OutOfTime);
        turn.act(Action::CancelTask);
        self.work.cut_off(turn);
        if matches!(self.stage, Stage::Running { .. }) {
            turn.signal(Signal::KillListener);
        }
        let fate = match self.stage {
            Stage::New | Stage::Preparing => Some(Fate::NeverRegistered),
            _ => self.fate_without_a_call(false),
        };
        self.release(fate.unwrap_or(Fate::LeftBehind { cause: "the grace period ran out".into() }), turn);
    }

    fn release(&mut self, fate: Fate, turn: &mut Turn) {
        self.stage = Stage::Ended;
        turn.report(Report::RegistrationEnded(fate.clone()));
        let reason = self.reason.take().unwrap_or(Reason::JobDone);
        turn.act(Action::Release(Ending { reason, fate }));
    }
}
