//! The states of wrap mode, and the steps between them.

use super::last_exit::{self, LastExit};
use super::messages::{Action, CommandEvidence, Event, Task};
use crate::lifecycle::deregistration::{self, Deregistration};
use crate::lifecycle::entrypoint::Role;
use crate::lifecycle::event::Removal;
use crate::lifecycle::evidence::RunnerId;
use crate::lifecycle::job::Listener;
use crate::lifecycle::pod::{Mode, PodState, Runner};
use crate::lifecycle::report::{EXIT_FAILED, EXIT_OUTDATED, Ending, Reason, RegistrationOutcome, Report};
use crate::lifecycle::stop::{Deadlines, Request};
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::sooner;

type Turn = crate::lifecycle::turn::Turn<Action>;

enum State {
    /// No stop has begun. Until a Listener appears, the supervisor is a plain init.
    Running,
    /// Stop requests came while there was no Listener to drain. The requests are passed on to the command once it is
    /// certain that there is no Listener, and that the signal would not cut a `config.sh` short.
    HoldingBack {
        requests: Vec<Request>,
        announced: bool,
    },
    /// The supervisor waits for each Listener to become idle.
    Draining,
    /// The gate is being closed, or the script is being signalled, so that idle Listeners can then be interrupted.
    Gating,
    /// Listeners have been interrupted, and the gate is still closed.
    Interrupting {
        since: Time,
    },
    /// No Listener is left, and the supervisor waits for the command to exit.
    AwaitingCommand,
    Deregistering(Deregistration),
    Ended(Ending),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Command {
    Running,
    /// The command has been signalled. A second signal would interrupt the trap that is deregistering the runner.
    Signalled,
    Killed {
        at: Time,
    },
    Exited(u8),
}

/// How far the stop has got with the command's runners.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Drain {
    NoListenerEnded,
    /// The stop is interrupting a Listener that stays registered, so the script's trap may have to run to remove the
    /// registration.
    TrapOwed,
    /// No Listener was left at the time `at`. A script that starts another Listener after that time is running a loop.
    Complete {
        at: Time,
    },
}

#[derive(Clone, Copy, Debug)]
pub struct WrapPolicy {
    /// The command has been given a JIT config, so its runner is ephemeral and was registered by a controller.
    pub has_jit_config: bool,
    /// `RUNNER_DEREGISTER`.
    pub deregister: bool,
}

pub struct WrapMode {
    policy: WrapPolicy,
    state: State,
    command: Command,
    drain: Drain,
    /// The script's child that ran the last Listener. If the same process starts another Listener, the process is
    /// `run.sh` or `runsvc.sh` relaunching after a self-update, and the script itself is not looping.
    may_relaunch: Option<u32>,
    manager_terminated: bool,
    /// No Listener has been seen since `Action::KillOrphanedScripts`.
    orphans_killed: bool,
    evidence: CommandEvidence,
    last_exit: LastExit,
    /// When the stop began, for whatever reason.
    stopping_since: Option<Time>,
}

impl Mode for WrapMode {
    type Event = Event;
    type Action = Action;

    /// Applies an event. An event that ends a task is ignored outside the state that waits for that event.
    fn record(&mut self, event: Event, pod: &mut PodState, turn: &mut Turn) {
        match (event, &mut self.state) {
            (Event::Observed(evidence, command), _) => {
                let earlier = std::mem::replace(&mut self.evidence, command);
                pod.observe(evidence, turn);
                for (id, runner, cause) in last_exit::own_exits(&self.evidence, pod) {
                    if !earlier.listener_exits.contains(&(id, cause)) {
                        let job_goes_on = runner.jobs.worker_alive();
                        turn.for_runner(id, |turn| turn.report(Report::ListenerExited { cause, job_goes_on }));
                    }
                }
            }
            (Event::Docker(state), _) => pod.retirement.docker(state, turn.now),
            (Event::CommandExited(status), _) => self.command_exited(status, pod),
            (Event::GateHolds, State::Gating) => self.stop_idle_listeners(pod, turn),
            (Event::Deregistered(result), State::Deregistering(deregistration)) => {
                let outcome = result.map(|removal| match removal {
                    Removal::Removed => RegistrationOutcome::Removed,
                    Removal::Absent => outcome_without_a_removal(self.policy, had_listener(pod), pod),
                });
                if let Some(ending) = deregistration.attempt_ended(outcome, pod, turn) {
                    self.end(ending, pod, turn);
                }
            }
            (Event::GateHolds | Event::Deregistered(_), _) => {}
        }
    }

    /// Queues a stop request to be passed on to the command. Until a Listener has been seen, every request is passed
    /// on, as by a plain init. A script that is between two Listeners gets only the first request. Even that request is
    /// withheld if the signal would kill the script before the line that deregisters, or would run the script's trap
    /// while a self-update has taken `bin` away.
    fn stop_requested(&mut self, request: Request, pod: &PodState) {
        let between_listeners = !pod.runners.active()
            && self.drain == Drain::NoListenerEnded
            && self.command == Command::Running
            && self.evidence.entrypoint.script() != Some(Role::Untrapped)
            && self.evidence.below_script.is_none();
        match &mut self.state {
            State::HoldingBack { requests, .. } if !had_listener(pod) && !requests.contains(&request) => {
                requests.push(request)
            }
            State::Running | State::AwaitingCommand if !had_listener(pod) || between_listeners => {
                self.state = State::HoldingBack { requests: vec![request], announced: false }
            }
            State::Running
            | State::HoldingBack { .. }
            | State::Draining
            | State::Gating
            | State::Interrupting { .. }
            | State::AwaitingCommand
            | State::Deregistering(_)
            | State::Ended(_) => {}
        }
    }

    fn other_signal(&self, signal: i32) -> Option<Action> {
        Some(Action::ForwardOther(signal))
    }

    fn advance(&mut self, pod: &mut PodState, turn: &mut Turn) {
        if self.keeps_deadlines(pod) {
            if let Some(reason) = pod.out_of_time(turn) {
                return self.cut_off(reason, pod, turn);
            }
            let kill_by = pod.stop.deadlines().filter(|_| self.policy.deregister).map(Deadlines::deregistration);
            pod.advance(kill_by, turn);
        }
        self.last_exit.update(&self.evidence, pod);
        let Some(reason) = pod.reason.clone() else { return };
        let stopping_since = *self.stopping_since.get_or_insert(turn.now);
        // A script may start a Listener at any moment without waking the supervisor, so the supervisor polls.
        if !pod.runners.busy() || self.drain != Drain::NoListenerEnded {
            pod.snapshot_every(timeouts::SLOW_SNAPSHOT_INTERVAL, turn);
        }
        self.kill_overdue_command(stopping_since, pod, turn);
        let active = pod.runners.active();
        match &mut self.state {
            State::Running | State::HoldingBack { .. } | State::AwaitingCommand if active => {
                self.enter(State::Draining, turn)
            }
            State::Running => self.enter(State::AwaitingCommand, turn),
            State::HoldingBack { requests, announced } => {
                let registering = self.policy.deregister && self.evidence.registering;
                if registering && !std::mem::replace(announced, true) {
                    turn.report(Report::AwaitingRegistration);
                }
                let limit = pod.stop.registration_limit().unwrap_or(turn.now);
                if pod.evidence_settled(turn) && (!(registering || self.evidence.deregistering) || turn.due(limit)) {
                    requests.iter().for_each(|&request| turn.own(Action::Forward(request)));
                    self.mark_signalled();
                    self.enter(State::AwaitingCommand, turn);
                }
            }
            State::Draining if !active => {
                if !matches!(self.drain, Drain::Complete { .. }) {
                    (self.drain, self.may_relaunch) = (Drain::Complete { at: turn.now }, self.evidence.below_script);
                } else if self.may_relaunch.take().is_some() && self.command == Command::Running {
                    // The script could not go on until the relaunched Listener had exited, so its time begins now.
                    self.drain = Drain::Complete { at: turn.now };
                }
                self.orphans_killed = false;
                self.enter(State::AwaitingCommand, turn);
            }
            State::Draining => {
                if !stoppable(pod, turn).is_empty() || self.should_signal_script(self.drain, pod, turn) {
                    turn.own(Action::Start(Task::CloseGate));
                    self.state = State::Gating;
                }
            }
            State::Gating | State::Ended(_) => {}
            // Another Listener's job has ended meanwhile. That Listener is stopped now, since opening the gate would
            // let it take a new job.
            State::Interrupting { .. } if !stoppable(pod, turn).is_empty() => self.stop_idle_listeners(pod, turn),
            State::Interrupting { since } => {
                let leaving = |runner: &Runner| runner.listener() == Listener::Interrupted;
                let needed = pod
                    .runners
                    .any(|runner| leaving(runner) && runner.needs_gate_until_exit() && !runner.jobs.may_have_job());
                if !pod.runners.any(leaving) || (!needed && turn.due(*since + timeouts::GATE_AFTER_INTERRUPT)) {
                    turn.own(Action::OpenGate);
                    self.state = State::Draining;
                }
            }
            State::AwaitingCommand => self.await_command(reason, stopping_since, pod, turn),
            // A process that the command left running has started a Listener. GitHub may give that Listener a job
            // before the runner is removed, so the drain starts again.
            State::Deregistering(_) if active => {
                turn.own(Action::CancelTask);
                self.state = State::Draining;
            }
            State::Deregistering(deregistration) => {
                if let Some(ending) =
                    deregistration.advance([Action::Start(Task::Deregister), Action::CancelTask], pod, turn)
                {
                    self.end(ending, pod, turn);
                }
            }
        }
    }

    /// The supervisor has deadlines only once it has seen a Listener, or if it has to deregister. Otherwise it waits
    /// for the command without a limit, as tini does.
    fn keeps_deadlines(&self, pod: &PodState) -> bool {
        had_listener(pod) || self.policy.deregister
    }

    fn deregistering(&self) -> bool {
        matches!(self.state, State::Deregistering(_))
    }

    fn ending(&self) -> Option<&Ending> {
        if let State::Ended(ending) = &self.state { Some(ending) } else { None }
    }
}

impl WrapMode {
    /// The initial state, for a command that has just been started.
    pub fn new(policy: WrapPolicy) -> Self {
        Self {
            policy,
            state: State::Running,
            command: Command::Running,
            drain: Drain::NoListenerEnded,
            may_relaunch: None,
            manager_terminated: false,
            orphans_killed: false,
            evidence: CommandEvidence::default(),
            last_exit: LastExit::default(),
            stopping_since: None,
        }
    }

    fn enter(&mut self, state: State, turn: &mut Turn) {
        (self.state, turn.changed) = (state, true);
    }

    fn mark_signalled(&mut self) {
        if self.command == Command::Running {
            self.command = Command::Signalled;
        }
    }

    /// Records the command's exit. The supervisor exits with the command's status, unless the supervisor has drained a
    /// runner or killed the command.
    fn command_exited(&mut self, status: u8, pod: &mut PodState) {
        let listeners_own = had_listener(pod) || self.evidence.had_session;
        // ARC takes a whole scale set down when one of its pods exits with 7.
        let status =
            if status == EXIT_OUTDATED && self.policy.has_jit_config && !listeners_own { EXIT_FAILED } else { status };
        let between_listeners =
            matches!(self.state, State::Running | State::HoldingBack { .. } | State::AwaitingCommand)
                && self.drain == Drain::NoListenerEnded;
        // Under a notice that stands, every new pod is stopped as it starts. ARC backs off only if such a pod fails, which
        // must not depend on how the command takes its signal.
        let stopped_as_it_started = pod.policy.in_scale_set && pod.stop.since.is_some() && !had_listener(pod);
        if between_listeners && !stopped_as_it_started && !matches!(self.command, Command::Killed { .. }) {
            pod.reason = None;
        }
        self.command = Command::Exited(status);
        pod.stop_for(Reason::CommandExited(status));
    }

    /// Ends the runner's life. Where the command's status hides why its Listener ended, that becomes the reason. The
    /// exit code stays the command's, except in a scale set, which would otherwise replace a runner that cannot start
    /// with no back-off.
    fn end(&mut self, ending: Ending, pod: &mut PodState, turn: &mut Turn) {
        let had_session = self.evidence.had_session || pod.runners.had_session;
        let never_online =
            self.policy.has_jit_config && self.evidence.had_launch && !had_session && pod.stop.since.is_none();
        let ending = match self.last_exit.reason_behind(&ending.reason, never_online) {
            None => ending,
            Some(reason) if pod.policy.in_scale_set => {
                pod.reason = Some(reason.clone());
                pod.ending(reason, ending.outcome)
            }
            Some(reason) => Ending { reason, ..ending },
        };
        self.enter(State::Ended(ending), turn);
    }

    /// Whether to send the script SIGTERM now. The script must get the signal before its last Listener exits, because
    /// afterwards the script's `wait` may have returned, and its trap would never run. The script must not get the
    /// signal until every job is over, because its trap would find the runner busy, or kill the runner.
    fn should_signal_script(&self, drain: Drain, pod: &PodState, turn: &mut Turn) -> bool {
        let has_a_trap = self.evidence.entrypoint.script() == Some(Role::Trapping);
        let is_a_relaunch = self.may_relaunch.is_some() && self.may_relaunch == self.evidence.below_script;
        let wanted = match drain {
            Drain::NoListenerEnded => false,
            Drain::TrapOwed => has_a_trap,
            Drain::Complete { .. } => has_a_trap || !is_a_relaunch,
        };
        let may_have_a_job = pod.runners.busy() || pod.runners.any(Runner::awaits_quiet_period);
        wanted && self.command == Command::Running && !may_have_a_job && pod.evidence_settled(turn)
    }

    /// Interrupts the idle Listeners, after first signalling the script if that is needed. The gate is closed by now.
    fn stop_idle_listeners(&mut self, pod: &mut PodState, turn: &mut Turn) {
        let idle = stoppable(pod, turn);
        // The trap is only needed for a runner that stays registered. ARC's trap would wait for ever for the `.runner`
        // file, which an ephemeral Listener deletes after its job.
        let stays_registered = (idle.iter().filter_map(|&id| pod.runners.get(id)))
            .any(|runner| runner.evidence.registered && runner.spent_at().is_none());
        if stays_registered && self.drain == Drain::NoListenerEnded {
            self.drain = Drain::TrapOwed;
        }
        if self.should_signal_script(self.drain, pod, turn) {
            (self.command, self.state) = (Command::Signalled, State::Gating);
            let halfway = pod.stop.deadlines().map(|deadlines| deadlines.halfway_from(turn.now));
            return turn.own(Action::Start(Task::TerminateScript {
                addressee: self.evidence.entrypoint.sigterm_target(),
                script: self.evidence.entrypoint.depth_of_script(),
                within: sooner(turn.now + timeouts::SIGNAL_TO_SCRIPT, halfway) - turn.now,
            }));
        }
        idle.into_iter().for_each(|id| pod.runners.interrupt(id, turn));
        self.state = State::Interrupting { since: turn.now };
    }

    /// The time since which the command has had no runner to wait for.
    fn free_since(&self, stopping_since: Time, pod: &PodState) -> Time {
        let drained = if let Drain::Complete { at } = self.drain { at } else { stopping_since };
        pod.runners.last_job_end().map_or(drained, |(at, _)| at.max(drained))
    }

    /// Kills a command that would keep a retiring pod alive for ever, or would use up the time that `RUNNER_DEREGISTER`
    /// needs.
    fn kill_overdue_command(&mut self, stopping_since: Time, pod: &PodState, turn: &mut Turn) {
        let drained = matches!(self.drain, Drain::Complete { .. }) || matches!(self.state, State::AwaitingCommand);
        if !drained || pod.runners.busy() || !matches!(self.command, Command::Running | Command::Signalled) {
            return;
        }
        let since = self.free_since(stopping_since, pod);
        let limit = match (pod.stop.since, pod.stop.deadlines()) {
            (None, _) => since + timeouts::COMMAND_IN_A_RETIREMENT,
            (Some(_), Some(deadlines)) if self.policy.deregister => {
                deadlines.end.saturating_sub(timeouts::REMOVAL_AFTER_COMMAND).max(deadlines.halfway_from(since))
            }
            (Some(_), _) => return,
        };
        if turn.due(limit) && pod.evidence_settled(turn) {
            self.command = Command::Killed { at: turn.now };
            turn.own(Action::KillCommand);
        }
    }

    fn await_command(&mut self, reason: Reason, stopping_since: Time, pod: &mut PodState, turn: &mut Turn) {
        if !pod.evidence_settled(turn) {
            return;
        }
        if matches!(self.command, Command::Killed { .. } | Command::Exited(_))
            && !std::mem::replace(&mut self.orphans_killed, true)
        {
            turn.own(Action::KillOrphanedScripts);
        }
        let registration_limit =
            pod.stop.registration_limit().unwrap_or(stopping_since + timeouts::REGISTRATION_IN_A_STOP);
        if self.policy.deregister && self.evidence.registering {
            if !turn.due(registration_limit) {
                return;
            }
            self.evidence.registering = false;
            turn.own(Action::KillRegistration);
        }
        match self.command {
            Command::Running => {
                let since = self.free_since(stopping_since, pod);
                if let Some(depth) = self.evidence.entrypoint.idle_manager()
                    && !std::mem::replace(&mut self.manager_terminated, true)
                {
                    turn.own(Action::TerminateManager(depth));
                }
                let halfway = pod.stop.deadlines().map(|deadlines| deadlines.halfway_from(since));
                if turn.due(sooner(since + timeouts::COMMAND_OWN_EXIT, halfway)) {
                    self.command = Command::Signalled;
                    turn.own(Action::Forward(Request::Terminate));
                }
            }
            Command::Signalled => {}
            Command::Killed { at } if !turn.due(at + timeouts::KILLED_EXIT) => {}
            Command::Killed { .. } | Command::Exited(_) if self.policy.deregister => {
                self.enter(State::Deregistering(Deregistration::new(reason, turn.now)), turn)
            }
            Command::Killed { .. } | Command::Exited(_) => {
                let outcome = outcome_without_a_removal(self.policy, self.last_exit.registration_gone, pod);
                self.end(pod.ending(reason, outcome), pod, turn)
            }
        }
    }

    fn cut_off(&mut self, reason: Reason, pod: &mut PodState, turn: &mut Turn) {
        turn.own(Action::CancelTask);
        let listener_killed = pod.runners.any(|runner| runner.listener() != Listener::Gone);
        pod.cut_off(turn);
        turn.own(Action::OpenGate);
        if listener_killed && self.command == Command::Running {
            turn.own(Action::Forward(Request::Terminate));
        }
        let begun = if let State::Deregistering(begun) = &self.state { Some(begun) } else { None };
        let outcome = match self.policy.deregister {
            true => deregistration::out_of_time(begun),
            false => outcome_without_a_removal(self.policy, self.last_exit.registration_gone, pod),
        };
        self.end(pod.ending(reason, outcome), pod, turn);
    }
}

/// The runners whose Listener can be interrupted now. A Listener that is still starting is left out, because the script
/// would take its death by SIGINT for a crash: `runsvc.sh` would launch it again, and `set -e` would end the script
/// before the line that deregisters.
fn stoppable(pod: &PodState, turn: &mut Turn) -> Vec<RunnerId> {
    let mut idle = pod.stoppable(None, turn);
    idle.retain(|&id| pod.runners.get(id).is_some_and(|runner| !runner.awaits_start(pod.stop.deadlines(), turn)));
    idle
}

fn had_listener(pod: &PodState) -> bool {
    pod.runners.first_launch.is_some()
}

fn outcome_without_a_removal(policy: WrapPolicy, is_gone: bool, pod: &PodState) -> RegistrationOutcome {
    match policy.has_jit_config {
        true if pod.runners.last_job_end().is_some_and(|(_, end)| end.reported) => RegistrationOutcome::Spent,
        true if is_gone => RegistrationOutcome::AlreadyGone,
        true => RegistrationOutcome::LeftToController,
        false if had_listener(pod) => RegistrationOutcome::LeftToScript,
        false => RegistrationOutcome::NeverRegistered,
    }
}
