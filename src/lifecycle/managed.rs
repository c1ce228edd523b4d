//! The state machine of managed mode, in which the supervisor prepares, registers, runs and deregisters the runner.

use super::deregistration::{self, Deregistration};
use super::event::{DockerState, ExitCause, Failure, Owner, Registration, Removal};
use super::evidence::{PodEvidence, RunnerId};
use super::job::Listener;
use super::pod::{Mode, PodState, Runner};
use super::report::{Ending, Reason, RegistrationOutcome, Report};
use super::retry::{self, Attempts, Verdict};
use super::stop::Deadlines;
use super::timeouts::{self, Time};
use super::turn::sooner;

type Turn = super::turn::Turn<Action>;

/// The events of managed mode. The driver sends a fresh `Observed` just before each of the other events.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// A snapshot. The driver sends one in answer to `Action::TakeSnapshot`, and also whenever the evidence may have
    /// changed.
    Observed(PodEvidence),
    Prepared(Result<(), String>),
    Registered(Result<Registration, Failure>),
    Launched(Result<(), ExitCause>),
    /// The Listener was stopped by SIGSTOP throughout the last snapshot, and is still stopped.
    Frozen,
    ListenerExited(ExitCause),
    UpdateFinished,
    Docker(DockerState),
    Deregistered(Result<Removal, Failure>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Start a task. At most one task runs at a time, and each task ends with an event.
    Start(Task),
    /// Drop the running task, with any process that the task started. The task's event will not come.
    CancelTask,
    /// SIGCONT to the Listener.
    Thaw,
    /// Open the gate: the lease on the perf file that keeps a Listener from acquiring a job. The gate also opens when
    /// the Listener exits.
    OpenGate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Prepare,
    Register,
    Launch(RunnerId),
    /// SIGSTOP to the Listener, which is the supervisor's own child, so that no job can arrive between a snapshot and
    /// the Listener's SIGINT. With `gated`, the gate is closed too, so no job message gets past the perf file from then
    /// on.
    Freeze {
        gated: bool,
    },
    AwaitUpdate,
    Deregister,
}

#[derive(Default)]
enum State {
    #[default]
    New,
    Preparing,
    Registering(Attempts),
    Launching {
        since: Time,
    },
    /// The Listener is alive.
    Running,
    Freezing,
    /// The Listener is gone. Its Worker may still be running, and the next state waits until the Worker is gone too.
    ListenerGone(ExitCause),
    Updating {
        since: Time,
    },
    Relaunching {
        at: Time,
    },
    Deregistering(Deregistration),
    Ended(Ending),
}

#[derive(Default)]
pub struct ManagedMode {
    state: State,
    registration: Option<Registration>,
    /// The latest launch, and when it began.
    launch: Option<(RunnerId, Time)>,
    relaunches_in_a_row: u32,
}

impl Mode for ManagedMode {
    type Event = Event;
    type Action = Action;

    /// Applies an event. An event that ends a task or a launch is ignored outside the state that waits for that event.
    fn record(&mut self, event: Event, pod: &mut PodState, turn: &mut Turn) {
        match (event, &mut self.state) {
            (Event::Observed(evidence), _) => pod.observe(evidence, turn),
            (Event::Docker(state), _) => pod.retirement.docker(state, turn.now),
            (Event::Prepared(Ok(())), State::Preparing) => {
                self.state = State::Registering(Attempts::to_register(turn.now))
            }
            (Event::Prepared(Err(cause)), State::Preparing) => {
                self.state =
                    State::Ended(pod.ending(Reason::PreparationFailed(cause), RegistrationOutcome::NeverRegistered))
            }
            (Event::Registered(result), State::Registering(_)) => self.registered(result, pod, turn),
            (Event::Launched(Ok(())), State::Launching { .. }) => self.state = State::Running,
            (Event::Launched(Err(cause)), State::Launching { .. }) => self.listener_exited(cause, pod, turn),
            (Event::Frozen, State::Freezing) => {
                match pod.stoppable(self.kill_by(pod), turn).first() {
                    Some(&id) => pod.runners.interrupt(id, turn),
                    None => turn.own(Action::OpenGate),
                }
                turn.own(Action::Thaw);
                self.state = State::Running;
            }
            (Event::ListenerExited(cause), State::Running) => self.listener_exited(cause, pod, turn),
            (Event::ListenerExited(cause), State::Freezing) => {
                turn.own(Action::CancelTask);
                self.listener_exited(cause, pod, turn);
            }
            (Event::UpdateFinished, State::Updating { .. }) => self.state = State::Relaunching { at: turn.now },
            (Event::Deregistered(result), State::Deregistering(deregistration)) => {
                let outcome = result.map(|removal| match removal {
                    Removal::Removed => RegistrationOutcome::Removed,
                    Removal::Absent if self.registration.is_none() => RegistrationOutcome::NeverRegistered,
                    Removal::Absent => RegistrationOutcome::AlreadyGone,
                });
                if let Some(ending) = deregistration.attempt_ended(outcome, pod, turn) {
                    self.state = State::Ended(ending);
                }
            }
            (
                Event::Prepared(_)
                | Event::Registered(_)
                | Event::Launched(_)
                | Event::Frozen
                | Event::ListenerExited(_)
                | Event::UpdateFinished
                | Event::Deregistered(_),
                _,
            ) => {}
        }
    }

    /// Ignores the signal. The Listener has no use for any other signal, and most signals would kill it.
    fn other_signal(&self, _signal: i32) -> Option<Action> {
        None
    }

    fn advance(&mut self, pod: &mut PodState, turn: &mut Turn) {
        if let Some(reason) = pod.out_of_time(turn) {
            return self.cut_off(reason, pod, turn);
        }
        let kill_by = self.kill_by(pod);
        pod.advance(kill_by, turn);
        let listener_gone = self.runner(pod).is_none_or(|runner| runner.listener() == Listener::Gone);
        let given_up = listener_gone && self.runner(pod).is_some_and(Runner::was_interrupted);
        match (&mut self.state, pod.reason.clone()) {
            (State::New, None) => self.start(Task::Prepare, State::Preparing, turn),
            (State::New, Some(reason)) => self.stop_before_registering(reason, pod, turn),
            (State::Preparing, None) => {}
            (State::Preparing, Some(reason)) => {
                turn.own(Action::CancelTask);
                self.stop_before_registering(reason, pod, turn);
            }
            (State::Registering(attempts), Some(reason)) if !attempts.any_made() => {
                self.stop_before_registering(reason, pod, turn)
            }
            (State::Registering(attempts), Some(reason)) if !attempts.in_flight() => {
                self.finish_or_deregister(reason, false, pod, turn)
            }
            (State::Registering(attempts), _) => {
                let actions = [Action::Start(Task::Register), Action::CancelTask];
                if let Some(failure) = attempts.advance(actions, registration_limit(attempts, pod), turn) {
                    self.registered(Err(failure), pod, turn);
                }
            }
            (State::Launching { since }, _) => {
                if turn.due(*since + timeouts::LAUNCH) {
                    turn.own(Action::CancelTask);
                    self.listener_exited(ExitCause::NotStarted, pod, turn);
                }
            }
            (State::Running, None) | (State::Freezing | State::Ended(_), _) => {}
            (State::Running, Some(_)) if given_up => self.enter(State::ListenerGone(ExitCause::Finished), turn),
            (State::Running, Some(_)) => {
                if !pod.stoppable(kill_by, turn).is_empty() {
                    let gated = self.runner(pod).is_some_and(Runner::needs_gate_until_exit);
                    self.start(Task::Freeze { gated }, State::Freezing, turn);
                }
            }
            (&mut State::ListenerGone(cause), _) => {
                if !pod.runners.has_job() && pod.evidence_settled(turn) {
                    self.after_listener(cause, pod, turn);
                }
            }
            // Even a stop waits for the update script, since a script that is killed halfway leaves a home with no
            // `bin`.
            (State::Updating { since }, _) => {
                let job_deadline = pod.stop.deadlines().map(|deadlines| deadlines.job);
                if turn.due(sooner(*since + timeouts::SELF_UPDATE, job_deadline)) {
                    turn.own(Action::CancelTask);
                    self.state = State::Relaunching { at: turn.now };
                }
            }
            (State::Relaunching { at }, None) => {
                if turn.due(*at) {
                    self.launch(turn);
                }
            }
            (State::Relaunching { .. }, Some(reason)) => self.finish_or_deregister(reason, false, pod, turn),
            (State::Deregistering(deregistration), _) => {
                if let Some(ending) =
                    deregistration.advance([Action::Start(Task::Deregister), Action::CancelTask], pod, turn)
                {
                    self.enter(State::Ended(ending), turn);
                }
            }
        }
    }

    fn keeps_deadlines(&self, _pod: &PodState) -> bool {
        true
    }

    fn deregistering(&self) -> bool {
        matches!(self.state, State::Deregistering(_))
    }

    fn ending(&self) -> Option<&Ending> {
        if let State::Ended(ending) = &self.state { Some(ending) } else { None }
    }
}

impl ManagedMode {
    /// `existing` is a registration that GitHub has before the pod starts, as with a JIT config.
    pub fn new(existing: Option<Registration>) -> Self {
        Self { registration: existing, ..Self::default() }
    }

    fn stop_before_registering(&mut self, reason: Reason, pod: &mut PodState, turn: &mut Turn) {
        match self.registration {
            Some(_) => self.finish_or_deregister(reason, false, pod, turn),
            None => self.enter(State::Ended(pod.ending(reason, RegistrationOutcome::NeverRegistered)), turn),
        }
    }

    fn enter(&mut self, state: State, turn: &mut Turn) {
        (self.state, turn.changed) = (state, true);
    }

    fn start(&mut self, task: Task, state: State, turn: &mut Turn) {
        turn.own(Action::Start(task));
        self.state = state;
    }

    fn runner<'a>(&self, pod: &'a PodState) -> Option<&'a Runner> {
        pod.runners.get(self.launch?.0)
    }

    /// The time by which the Listener is killed to leave time for deregistering, if the supervisor has to deregister.
    /// Nothing is lost by the kill: an orderly exit only closes the Listener's session, and a removed runner has no
    /// session.
    fn kill_by(&self, pod: &PodState) -> Option<Time> {
        pod.stop
            .deadlines()
            .filter(|_| self.outcome_without_api_call(false, pod).is_none())
            .map(Deadlines::deregistration)
    }

    fn registered(&mut self, result: Result<Registration, Failure>, pod: &mut PodState, turn: &mut Turn) {
        let State::Registering(attempts) = &mut self.state else { return };
        if let Ok(registration) = result {
            self.registration = Some(registration);
            turn.report(Report::Registered);
        }
        match (result, pod.reason.clone()) {
            (_, Some(reason)) => self.finish_or_deregister(reason, false, pod, turn),
            (Ok(_), None) => self.launch(turn),
            (Err(failure), None) => {
                let may_pass = matches!(failure, Failure::Transient { .. });
                match attempts.failed(failure, registration_limit(attempts, pod), &mut pod.random, turn.now) {
                    Verdict::Retry { cause, delay } => turn.report(Report::RegistrationRetry { cause, delay }),
                    Verdict::GiveUp { cause } => {
                        self.finish_or_deregister(Reason::RegistrationFailed { cause, may_pass }, false, pod, turn)
                    }
                }
            }
        }
    }

    fn launch(&mut self, turn: &mut Turn) {
        let id = RunnerId(self.launch.map_or(0, |(RunnerId(last), _)| last + 1));
        self.launch = Some((id, turn.now));
        self.start(Task::Launch(id), State::Launching { since: turn.now }, turn);
    }

    fn listener_exited(&mut self, cause: ExitCause, pod: &PodState, turn: &mut Turn) {
        let runner = self.runner(pod);
        if !runner.is_some_and(Runner::was_interrupted) {
            let job_goes_on = runner.is_some_and(|runner| runner.jobs.worker_alive());
            turn.report(Report::ListenerExited { cause, job_goes_on });
        }
        let lasted = self.launch.is_some_and(|(_, since)| turn.now - since >= timeouts::HEALTHY_LAUNCH);
        if lasted || runner.is_some_and(|runner| runner.jobs.last_end().is_some()) {
            self.relaunches_in_a_row = 0;
        }
        self.enter(State::ListenerGone(cause), turn);
    }

    fn after_listener(&mut self, cause: ExitCause, pod: &mut PodState, turn: &mut Turn) {
        let spent = self.runner(pod).and_then(Runner::spent_at).is_some();
        let said_to_be_gone = self.runner(pod).is_some_and(Runner::is_said_to_be_gone);
        // A persistent Listener deletes its registration files only when GitHub no longer has the runner. An ephemeral
        // Listener also deletes the files after any job that it has given up. A job can delete the files too, so their
        // absence does not prove that the runner was removed.
        let files_deleted = self.runner(pod).is_some_and(|runner @ Runner { evidence, .. }| {
            cause == ExitCause::Finished && !runner.was_interrupted() && !evidence.registered && !evidence.ephemeral
        });
        let registration_gone = said_to_be_gone || files_deleted;
        let may_restart = !spent
            && !registration_gone
            && matches!(cause, ExitCause::Retryable | ExitCause::Updating | ExitCause::NoResources);
        let delay = (may_restart && pod.reason.is_none())
            .then(|| retry::LAUNCH.delay(self.relaunches_in_a_row + 1, None, None, &mut pod.random))
            .flatten();
        let reason = (self.runner(pod))
            .map_or(Reason::ListenerExited(cause), |runner| runner.reason_for_exit(cause, registration_gone));
        if delay.is_some() {
            self.relaunches_in_a_row += 1;
            turn.report(Report::Relaunching { attempt: self.relaunches_in_a_row, of: retry::LAUNCH.max_attempts - 1 });
        } else {
            pod.stop_for(reason.clone());
        }
        match delay {
            _ if may_restart && cause == ExitCause::Updating => {
                self.start(Task::AwaitUpdate, State::Updating { since: turn.now }, turn)
            }
            Some(delay) => self.state = State::Relaunching { at: turn.now + delay },
            None => self.finish_or_deregister(reason, said_to_be_gone, pod, turn),
        }
    }

    /// Begins to deregister if the supervisor has to, and otherwise ends the runner's life. No process of the runner is
    /// left by now.
    fn finish_or_deregister(&mut self, reason: Reason, registration_gone: bool, pod: &mut PodState, turn: &mut Turn) {
        let state = match self.outcome_without_api_call(registration_gone, pod) {
            Some(outcome) => State::Ended(pod.ending(reason, outcome)),
            None => State::Deregistering(Deregistration::new(pod.stop_for(reason), turn.now)),
        };
        self.enter(state, turn);
    }

    /// The registration's outcome if no call to GitHub is needed, or None if the supervisor has to deregister. The
    /// result is also None when no attempt to register was confirmed, since an attempt may have succeeded all the same.
    fn outcome_without_api_call(&self, registration_gone: bool, pod: &PodState) -> Option<RegistrationOutcome> {
        let registration = self.registration?;
        let reported = pod.runners.last_job_end().is_some_and(|(_, end)| end.reported);
        match registration.owner {
            _ if registration.ephemeral && reported => Some(RegistrationOutcome::Spent),
            Owner::User | Owner::Controller if registration_gone => Some(RegistrationOutcome::AlreadyGone),
            Owner::User => Some(RegistrationOutcome::Kept),
            Owner::Controller => Some(RegistrationOutcome::LeftToController),
            Owner::Supervisor => None,
        }
    }

    fn cut_off(&mut self, reason: Reason, pod: &mut PodState, turn: &mut Turn) {
        turn.own(Action::CancelTask);
        pod.cut_off(turn);
        turn.own(Action::OpenGate);
        let begun = if let State::Deregistering(begun) = &self.state { Some(begun) } else { None };
        let outcome = match self.state {
            State::New | State::Preparing if self.registration.is_none() => RegistrationOutcome::NeverRegistered,
            _ => self.outcome_without_api_call(false, pod).unwrap_or_else(|| deregistration::out_of_time(begun)),
        };
        self.state = State::Ended(pod.ending(reason, outcome));
    }
}

/// When the attempts to register must be over.
fn registration_limit(attempts: &Attempts, pod: &PodState) -> Time {
    pod.stop.registration_limit().unwrap_or(attempts.since + timeouts::REGISTRATION)
}
