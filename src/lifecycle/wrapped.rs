//! Wrap mode: the same drain in front of someone else's script, and a plain init if it runs no runner.
//!
//! The script is frozen while its Listener is stopped. Otherwise it would see the Listener exit
//! and end before its trap could run, or run its trap while the Listener is still there.

use std::time::Duration;

use super::facts::Facts;
use super::halt::Halt;
use super::turn::{Turn, sooner};
use super::work::Listener;
use super::{Action, EXIT_FAILED, EXIT_OUTDATED, Event, Farewell, Fate, Reason, Report, Request, Signal, Time};

/// For a script to end by itself once its Listener has.
const SCRIPT_PATIENCE: Duration = Duration::from_secs(30);
/// A script may start a Listener after the request, and nothing need announce it.
const LOOK_FOR_LISTENER: Duration = Duration::from_millis(100);

#[derive(Debug, Default)]
pub(super) struct Wrapped {
    /// A stray exit code 7 would take it down.
    in_scale_set: bool,
    launched: bool,
    status: Option<u8>,
    listener: bool,
    ever_listener: bool,
    /// Its files show one, even if it came and went between two looks.
    ever_session: bool,
    halt: Halt,
    /// When a Listener last ended during the stop.
    drained: Option<Time>,
    terminated: bool,
}

impl Wrapped {
    pub fn new(in_scale_set: bool) -> Self {
        Self { in_scale_set, ..Self::default() }
    }

    pub fn record(&mut self, event: Event, facts: &mut Facts, turn: &mut Turn) {
        match event {
            Event::StopRequested(request) => {
                if !self.ever_listener
                    || (!self.listener && !facts.work.busy() && self.drained.is_none() && !self.terminated)
                {
                    self.terminated = true;
                    turn.signal(Signal::Forward(request));
                }
            }
            Event::Observed(evidence) => {
                self.ever_session |= evidence.listening;
                self.observe(evidence.listener, facts, turn);
            }
            Event::Frozen(evidence) => {
                self.observe(evidence.listener, facts, turn);
                if self.halt == Halt::Freezing {
                    self.halt.frozen(&facts.work, turn);
                    if self.halt == Halt::NotBegun {
                        turn.signal(Signal::ThawScript(Farewell::None));
                    }
                }
            }
            Event::CommandExited(status) => {
                let stray = status == EXIT_OUTDATED && self.in_scale_set && !self.ever_listener && !self.ever_session;
                let status = if stray { EXIT_FAILED } else { status };
                self.status = Some(status);
                if self.drained.is_none() && !self.listener && !facts.work.busy() {
                    facts.reason = None;
                }
                facts.reason.get_or_insert(Reason::CommandExited(status));
            }
            Event::Tick
            | Event::HookSeen { .. }
            | Event::PodRead(_)
            | Event::Docker { .. }
            | Event::Prepared(_)
            | Event::Registered(_)
            | Event::ListenerExited(_)
            | Event::UpdateFinished
            | Event::Deregistered(_) => {}
        }
    }

    pub fn advance(&mut self, facts: &mut Facts, turn: &mut Turn) {
        if !std::mem::replace(&mut self.launched, true) {
            turn.act(Action::Launch);
        }
        // With no runner there is no deadline of ours, as under tini.
        if self.ever_listener {
            if facts.out_of_time(turn) {
                return self.cut_off(facts, turn);
            }
            facts.advance(if self.listener { self.halt.listener() } else { Listener::Gone }, turn);
        }
        if !facts.stopping() {
            return;
        }
        let deadlines = facts.stop.deadlines();
        if self.listener {
            if self.halt.advance(facts, None, turn) {
                self.observe(false, facts, turn);
            }
        } else if facts.work.has_job() {
            // Its Worker outlives it, and holds everything else back.
        } else if let Some(status) = self.status {
            let fate = if self.ever_listener { Fate::LeftToScript } else { Fate::NeverRegistered };
            facts.release(Reason::CommandExited(status), fate, turn);
        } else {
            facts.work.look_every(LOOK_FOR_LISTENER, turn);
            let since =
                self.drained.into_iter().chain(facts.work.last_end().map(|(at, _)| at)).max().unwrap_or_default();
            let halfway = deadlines.map(|deadlines| deadlines.halfway_from(since));
            if !self.terminated && turn.due(sooner(since + SCRIPT_PATIENCE, halfway)) {
                self.terminated = true;
                turn.signal(Signal::Forward(Request::Terminate));
            }
        }
    }

    fn observe(&mut self, listener: bool, facts: &Facts, turn: &mut Turn) {
        self.ever_listener |= listener;
        if !std::mem::replace(&mut self.listener, listener) || listener || !facts.stopping() {
            return;
        }
        // A script that has started a second Listener in a stop is looping, and needs telling.
        let again = self.drained.replace(turn.now).is_some();
        match std::mem::take(&mut self.halt) {
            Halt::NotBegun => {}
            Halt::Freezing => {
                turn.act(Action::CancelTask);
                turn.signal(Signal::ThawScript(Farewell::None));
            }
            Halt::Interrupted { .. } | Halt::Killed { .. } if self.terminated => {
                turn.signal(Signal::ThawScript(Farewell::None))
            }
            Halt::Interrupted { .. } | Halt::Killed { .. } => {
                self.terminated = again;
                turn.signal(Signal::ThawScript(if again { Farewell::Always } else { Farewell::IfTrapped }));
            }
        }
    }

    fn cut_off(&mut self, facts: &mut Facts, turn: &mut Turn) {
        turn.report(Report::OutOfTime);
        turn.act(Action::CancelTask);
        facts.work.cut_off(turn);
        if self.listener {
            turn.signal(Signal::KillListener);
            turn.signal(Signal::ThawScript(Farewell::Always));
        }
        facts.release(Reason::JobDone, Fate::LeftToScript, turn);
    }
}
