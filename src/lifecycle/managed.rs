//! Managed mode: prepare, register, run, deregister.

use std::time::Duration;

use super::attempts::{self, Attempts, Verdict};
use super::facts::Facts;
use super::halt::Halt;
use super::turn::{Turn, sooner};
use super::work::Listener;
use super::{
    Action, Deadlines, Event, ExitCause, Fate, ListenerExit, Owner, Reason, Registration, Removal, Report, Setback,
    Signal, Task, Time,
};

/// The delay before each relaunch in a row. After the last, the supervisor gives up.
const RELAUNCH_DELAYS: [u64; 5] = [1, 2, 4, 5, 5];
/// A launch that lasted this long, or ran a job, starts the count anew.
const HEALTHY_LAUNCH: Duration = Duration::from_secs(300);
/// As long as `run-helper.sh` waits for the update script.
const UPDATE_PATIENCE: Duration = Duration::from_secs(31);
/// Long enough to outwait GitHub's hourly rate limit.
const REGISTRATION_LIMIT: Duration = Duration::from_secs(5400);
/// For a registration under way when the stop comes. Cut short, it may leave a runner whose id nobody knows.
const REGISTRATION_PATIENCE_WHEN_STOPPING: Duration = Duration::from_secs(20);
const DEREGISTRATION_LIMIT: Duration = Duration::from_secs(90);

#[derive(Debug, Default)]
enum Stage {
    #[default]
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
}

#[derive(Debug, Default)]
pub(super) struct Managed {
    stage: Stage,
    registration: Option<Registration>,
    relaunches: usize,
}

impl Managed {
    pub fn deregistering(&self) -> bool {
        matches!(self.stage, Stage::Deregistering(_))
    }

    /// An event that ends a task or a launch means nothing outside the stage that waits for it.
    pub fn record(&mut self, event: Event, facts: &mut Facts, turn: &mut Turn) {
        match event {
            Event::Prepared(result) => match (&self.stage, result) {
                (Stage::Preparing, Ok(())) => {
                    self.stage = Stage::Registering(Attempts::new(&attempts::REGISTER, turn.now))
                }
                (Stage::Preparing, Err(cause)) => {
                    facts.release(Reason::PreparationFailed(cause), Fate::NeverRegistered, turn)
                }
                _ => {}
            },
            Event::Registered(result) => self.registered(result, facts, turn),
            Event::Frozen(_) => {
                if let Stage::Running { halt: halt @ Halt::Freezing, .. } = &mut self.stage {
                    halt.frozen(&facts.work, turn);
                }
            }
            Event::ListenerExited(exit) => self.listener_exited(exit, facts, turn),
            Event::UpdateFinished => {
                if matches!(self.stage, Stage::Updating { .. }) {
                    self.stage = Stage::Relaunching { at: turn.now };
                }
            }
            Event::Deregistered(result) => self.deregistered(result, facts, turn),
            Event::Tick
            | Event::StopRequested(_)
            | Event::HookSeen { .. }
            | Event::PodRead(_)
            | Event::Observed(_)
            | Event::Docker { .. }
            | Event::CommandExited(_) => {}
        }
    }

    pub fn advance(&mut self, facts: &mut Facts, turn: &mut Turn) {
        if facts.out_of_time(turn) {
            return self.cut_off(facts, turn);
        }
        let listener = match self.stage {
            Stage::Running { halt, .. } => halt.listener(),
            _ => Listener::Gone,
        };
        facts.advance(listener, turn);
        let (stopping, deadlines) = (facts.stopping(), facts.stop.deadlines());
        let limit = self.attempt_limit(facts);
        let must_deregister = self.fate_without_a_call(false, facts).is_none();
        match &mut self.stage {
            Stage::New if stopping => end(Fate::NeverRegistered, facts, turn),
            Stage::New => {
                self.stage = Stage::Preparing;
                turn.act(Action::Start(Task::Prepare));
            }
            Stage::Preparing if stopping => {
                turn.act(Action::CancelTask);
                end(Fate::NeverRegistered, facts, turn);
            }
            Stage::Preparing => {}
            Stage::Registering(attempts) if stopping && !attempts.any_made() => end(Fate::NeverRegistered, facts, turn),
            Stage::Registering(attempts) if stopping && !attempts.in_flight() => self.wind_up(false, facts, turn),
            Stage::Registering(attempts) => {
                if let Some(setback) = attempts.advance(limit, turn) {
                    self.registered(Err(setback), facts, turn);
                }
            }
            Stage::Running { .. } if !stopping => {}
            Stage::Running { halt, .. } => {
                // The Listener's orderly exit only closes its session, which a removed runner no longer has.
                let gone_by = deadlines.filter(|_| must_deregister).map(Deadlines::deregistration);
                if halt.advance(facts, gone_by, turn) {
                    let exit = ListenerExit { cause: ExitCause::Finished, registration_gone: false };
                    self.stage = Stage::ListenerGone { exit };
                    turn.changed = true;
                }
            }
            Stage::ListenerGone { .. } if facts.work.has_job() => {}
            &mut Stage::ListenerGone { exit } => self.after_listener(exit, facts, turn),
            // Even a stop waits for the update script: killed halfway, it leaves a home with no `bin`.
            Stage::Updating { since } => {
                if turn.due(sooner(*since + UPDATE_PATIENCE, deadlines.map(|deadlines| deadlines.job))) {
                    turn.act(Action::CancelTask);
                    self.stage = Stage::Relaunching { at: turn.now };
                }
            }
            Stage::Relaunching { .. } if stopping => self.wind_up(false, facts, turn),
            Stage::Relaunching { at } => {
                if turn.due(*at) {
                    self.launch(turn);
                }
            }
            Stage::Deregistering(attempts) => {
                if let Some(setback) = attempts.advance(limit, turn) {
                    self.deregistered(Err(setback), facts, turn);
                }
            }
        }
    }

    fn registered(&mut self, result: Result<Registration, Setback>, facts: &mut Facts, turn: &mut Turn) {
        let limit = self.attempt_limit(facts);
        let Stage::Registering(attempts) = &mut self.stage else { return };
        match result {
            Ok(registration) => {
                self.registration = Some(registration);
                turn.report(Report::Registered);
                if facts.stopping() { self.wind_up(false, facts, turn) } else { self.launch(turn) }
            }
            Err(_) if facts.stopping() => self.wind_up(false, facts, turn),
            Err(setback) => match attempts.failed(setback, limit, &mut facts.random, turn.now) {
                Verdict::Retry { cause, delay } => turn.report(Report::RegistrationRetry { cause, delay }),
                Verdict::GiveUp { cause } => {
                    facts.reason = Some(Reason::RegistrationFailed(cause));
                    self.wind_up(false, facts, turn);
                }
            },
        }
    }

    fn launch(&mut self, turn: &mut Turn) {
        self.stage = Stage::Running { since: turn.now, halt: Halt::NotBegun };
        turn.act(Action::Launch);
        // Its age and its idle time count from here, even if it never shows a sign of life.
        turn.act(Action::Look);
    }

    fn listener_exited(&mut self, exit: ListenerExit, facts: &Facts, turn: &mut Turn) {
        let Stage::Running { since, halt } = self.stage else { return };
        if halt == Halt::Freezing {
            turn.act(Action::CancelTask);
        }
        if halt.listener() == Listener::Undisturbed {
            turn.report(Report::ListenerExited { cause: exit.cause, job_goes_on: facts.work.worker_alive() });
        }
        if turn.now - since >= HEALTHY_LAUNCH || facts.work.last_end().is_some_and(|(at, _)| at > since) {
            self.relaunches = 0;
        }
        self.stage = Stage::ListenerGone { exit };
    }

    fn after_listener(&mut self, exit: ListenerExit, facts: &mut Facts, turn: &mut Turn) {
        let spent = facts.spent_at().is_some();
        let may_return =
            !spent && !exit.registration_gone && matches!(exit.cause, ExitCause::Retryable | ExitCause::Updating);
        let delay = RELAUNCH_DELAYS.get(self.relaunches).filter(|_| may_return && !facts.stopping());
        if delay.is_some() {
            self.relaunches += 1;
            turn.report(Report::Relaunching { attempt: self.relaunches as u32, of: RELAUNCH_DELAYS.len() as u32 });
        } else {
            facts.reason.get_or_insert(match exit.cause {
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
            None => self.wind_up(exit.registration_gone, facts, turn),
        }
    }

    /// Nothing runs any more: deregisters if that is ours to do.
    fn wind_up(&mut self, registration_gone: bool, facts: &mut Facts, turn: &mut Turn) {
        match self.fate_without_a_call(registration_gone, facts) {
            Some(fate) => end(fate, facts, turn),
            None => self.stage = Stage::Deregistering(Attempts::new(&attempts::DEREGISTER, turn.now)),
        }
        turn.changed = true;
    }

    /// None also when no attempt to register was confirmed: one may have gone through all the same.
    fn fate_without_a_call(&self, registration_gone: bool, facts: &Facts) -> Option<Fate> {
        let registration = self.registration?;
        let reported = facts.work.last_end().map(|(_, end)| end.reported);
        match registration.owner {
            _ if registration.ephemeral && reported == Some(true) => Some(Fate::Spent),
            // An ephemeral Listener deletes its files even after a job that nobody reported.
            _ if registration_gone && reported != Some(false) => Some(Fate::AlreadyGone),
            Owner::User => Some(Fate::Kept),
            Owner::Controller => Some(Fate::LeftToController),
            Owner::Supervisor => None,
        }
    }

    fn deregistered(&mut self, result: Result<Removal, Setback>, facts: &mut Facts, turn: &mut Turn) {
        let limit = self.attempt_limit(facts);
        let Stage::Deregistering(attempts) = &mut self.stage else { return };
        let fate = match result {
            Ok(Removal::Removed) => Fate::Removed,
            Ok(Removal::Absent) if self.registration.is_none() => Fate::NeverRegistered,
            Ok(Removal::Absent) => Fate::AlreadyGone,
            Err(setback) => match attempts.failed(setback, limit, &mut facts.random, turn.now) {
                Verdict::Retry { cause, delay } => return turn.report(Report::DeregistrationRetry { cause, delay }),
                Verdict::GiveUp { cause } => Fate::LeftBehind { cause },
            },
        };
        end(fate, facts, turn);
    }

    /// When the attempts of the present stage must be over.
    fn attempt_limit(&self, facts: &Facts) -> Time {
        let deadlines = facts.stop.deadlines();
        match (&self.stage, facts.stop.since) {
            (Stage::Registering(_), Some(requested)) => {
                sooner(requested + REGISTRATION_PATIENCE_WHEN_STOPPING, deadlines.map(|deadlines| deadlines.worker))
            }
            (Stage::Registering(attempts), None) => attempts.since + REGISTRATION_LIMIT,
            (Stage::Deregistering(attempts), _) => {
                sooner(attempts.since + DEREGISTRATION_LIMIT, deadlines.map(|deadlines| deadlines.end))
            }
            _ => Time::ZERO,
        }
    }

    fn cut_off(&mut self, facts: &mut Facts, turn: &mut Turn) {
        turn.report(Report::OutOfTime);
        turn.act(Action::CancelTask);
        facts.work.cut_off(turn);
        if matches!(self.stage, Stage::Running { .. }) {
            turn.signal(Signal::KillListener);
        }
        let fate = match self.stage {
            Stage::New | Stage::Preparing => Some(Fate::NeverRegistered),
            _ => self.fate_without_a_call(false, facts),
        };
        end(fate.unwrap_or(Fate::LeftBehind { cause: "the grace period ran out".into() }), facts, turn);
    }
}

fn end(fate: Fate, facts: &mut Facts, turn: &mut Turn) {
    facts.release(Reason::JobDone, fate, turn);
}
