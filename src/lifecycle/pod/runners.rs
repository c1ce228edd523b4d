//! The runners in the pod: one at a time in managed mode, and as many as a script starts in wrap mode.

use std::collections::BTreeMap;

use super::connection::Connection;
use super::listener_stop::{ListenerStop, QuietPeriod, wait_limit};
use crate::lifecycle::action::Signal;
use crate::lifecycle::event::{ExitCause, JobEvent};
use crate::lifecycle::evidence::{RunnerEvidence, RunnerId};
use crate::lifecycle::job::{JobTracker, Listener};
use crate::lifecycle::report::{JobEnd, Reason, Report};
use crate::lifecycle::stop::Deadlines;
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::{RunnerTurn, Turn, sooner};

/// The lifecycle's state for one Listener and for its Worker, which may outlive the Listener.
#[derive(Default)]
pub struct Runner {
    pub jobs: JobTracker,
    pub evidence: RunnerEvidence,
    pub connection: Connection,
    stop: ListenerStop,
    quiet_period: QuietPeriod,
    first_seen: Time,
    seen_at: Time,
}

impl Runner {
    pub fn listener(&self) -> Listener {
        match self.stop {
            _ if !self.evidence.listener => Listener::Gone,
            ListenerStop::NotBegun => Listener::Undisturbed,
            ListenerStop::Interrupted { .. } | ListenerStop::Killed { .. } => Listener::Interrupted,
            ListenerStop::GivenUp => Listener::Gone,
        }
    }

    pub fn listening(&self) -> bool {
        self.evidence.listener && self.evidence.listening
    }

    /// Whether to wait for the Listener to start before it is interrupted, so that it exits 0 and does not die of the
    /// signal.
    pub fn awaits_start<Own>(&self, deadlines: Option<Deadlines>, turn: &mut Turn<Own>) -> bool {
        let limit = sooner(self.first_seen + timeouts::LAUNCH, wait_limit(self.first_seen, deadlines, None));
        self.evidence.starting && !turn.due(limit)
    }

    pub fn is_unknown_to_github(&self) -> bool {
        self.evidence.poll_failure.is_some_and(|failure| failure.registration_unknown)
    }

    /// Whether the Listener's log says that GitHub has dropped the registration.
    pub fn is_said_to_be_gone(&self) -> bool {
        self.evidence.registration_gone || self.is_unknown_to_github()
    }

    /// Why the runner's life is over, if its Listener has exited by itself and is not launched again.
    pub fn reason_for_exit(&self, cause: ExitCause, registration_gone: bool) -> Reason {
        match cause {
            ExitCause::Outdated => Reason::ListenerExited(cause),
            _ if self.spent_at().is_some() => Reason::JobDone,
            _ if registration_gone => Reason::RegistrationGone,
            _ => Reason::ListenerExited(cause),
        }
    }

    /// Whether the gate (the lease on the perf file that keeps a Listener from acquiring a job) must stay closed until
    /// this Listener exits. A Listener that takes whole jobs, as on GHES, would start a job that arrives after its
    /// SIGINT, and that job would fail.
    pub fn needs_gate_until_exit(&self) -> bool {
        self.listening() && self.evidence.job_in_message && self.spent_at().is_none()
    }

    /// Whether the Listener could still take a job. This stays true briefly after the SIGINT, which takes a moment to
    /// cancel the Listener's poll.
    pub fn may_take_a_job<Own>(&self, turn: &mut Turn<Own>) -> bool {
        self.evidence.listener
            && match self.stop {
                ListenerStop::NotBegun => true,
                ListenerStop::Interrupted { idle_since, .. } => !turn.due(idle_since + timeouts::GATE_AFTER_INTERRUPT),
                ListenerStop::Killed { .. } | ListenerStop::GivenUp => false,
            }
    }

    pub fn awaits_quiet_period(&self) -> bool {
        matches!(self.quiet_period, QuietPeriod::Awaited { .. })
    }

    pub fn was_interrupted(&self) -> bool {
        self.stop != ListenerStop::NotBegun
    }

    /// When an ephemeral runner's one job ended.
    pub fn spent_at(&self) -> Option<Time> {
        self.jobs.last_end().map(|(at, _)| at).filter(|_| self.evidence.ephemeral)
    }

    pub fn stoppable(&self, deadlines: Option<Deadlines>, kill_by: Option<Time>, turn: &mut RunnerTurn) -> bool {
        let own_exit = |at| sooner(at + timeouts::LISTENER_OWN_EXIT, wait_limit(at, deadlines, kill_by));
        self.listener() == Listener::Undisturbed
            && !self.jobs.busy()
            && (self.quiet_period == QuietPeriod::Reached || !self.needs_gate_until_exit())
            && self.spent_at().is_none_or(|at| turn.due(own_exit(at)))
    }

    /// Advances the wait for a quiet period, and the stop of the Listener. Call this only once the pod is stopping.
    pub fn advance_stop(&mut self, deadlines: Option<Deadlines>, kill_by: Option<Time>, turn: &mut RunnerTurn) {
        if self.jobs.busy() {
            // A busy runner needs no quiet period. Its Listener polls as busy until the job is over, and any wait after
            // the job would let the next job in.
            self.quiet_period = QuietPeriod::Reached;
        } else if self.needs_gate_until_exit() {
            self.quiet_period.advance(self.seen_at, &self.evidence, deadlines, turn);
        } else if self.awaits_quiet_period() {
            self.quiet_period = QuietPeriod::NotAwaited;
        }
        if self.evidence.listener {
            self.stop.advance(&self.jobs, deadlines, kill_by, turn);
        }
    }

    pub fn cut_off(&mut self, turn: &mut RunnerTurn) {
        self.jobs.cut_off(turn);
        if self.listener() != Listener::Gone {
            self.stop = ListenerStop::Killed { at: turn.now };
            turn.signal(Signal::KillListener);
        }
    }

    fn observe(&mut self, evidence: &RunnerEvidence, turn: &mut RunnerTurn) {
        let was_listening = self.listening();
        (self.evidence, self.seen_at) = (evidence.clone(), turn.now);
        if self.listening() && !was_listening {
            turn.report(Report::Listening);
        }
        if self.listening() && !self.was_interrupted() {
            self.connection.observe(evidence.poll_failure, turn);
        } else {
            self.connection = Connection::default();
        }
        self.jobs.observe(evidence, turn);
    }
}

#[derive(Default)]
pub struct Runners {
    present: BTreeMap<RunnerId, Runner>,
    /// When the first Listener appeared.
    pub first_launch: Option<Time>,
    /// The last job of the runners that are no longer present.
    earlier_job_end: Option<(Time, JobEnd)>,
    /// Some Listener has been seen with a session.
    pub had_session: bool,
    /// The supervisor has killed the Listener of a runner that is no longer present.
    killed_earlier: bool,
}

impl Runners {
    pub fn iter(&self) -> impl Iterator<Item = (RunnerId, &Runner)> {
        self.present.iter().map(|(&id, runner)| (id, runner))
    }

    pub fn get(&self, id: RunnerId) -> Option<&Runner> {
        self.present.get(&id)
    }

    pub fn any(&self, holds: impl FnMut(&Runner) -> bool) -> bool {
        self.present.values().any(holds)
    }

    pub fn busy(&self) -> bool {
        self.any(|runner| runner.jobs.busy())
    }

    pub fn has_job(&self) -> bool {
        self.any(|runner| runner.jobs.has_job())
    }

    /// Whether any Listener is alive, or any job has outlived its Listener.
    pub fn active(&self) -> bool {
        self.any(|runner| runner.listener() != Listener::Gone || runner.jobs.has_job())
    }

    /// When and how the last job of any runner ended.
    pub fn last_job_end(&self) -> Option<(Time, JobEnd)> {
        let ends = self.present.values().filter_map(|runner| runner.jobs.last_end());
        self.earlier_job_end.into_iter().chain(ends).max_by_key(|(at, _)| *at)
    }

    pub fn killed_a_listener(&self) -> bool {
        self.killed_earlier
            || self.any(|runner| matches!(runner.stop, ListenerStop::Killed { .. } | ListenerStop::GivenUp))
    }

    pub fn each<Own>(&mut self, turn: &mut Turn<Own>, mut decide: impl FnMut(&mut Runner, &mut RunnerTurn)) {
        for (&id, runner) in &mut self.present {
            turn.for_runner(id, |turn| decide(runner, turn));
        }
    }

    pub fn record<Own>(&mut self, id: RunnerId, event: JobEvent, turn: &mut Turn<Own>) {
        if let Some(runner) = self.present.get_mut(&id) {
            turn.for_runner(id, |turn| runner.jobs.record(event, runner.listener(), turn));
        }
    }

    pub fn interrupt<Own>(&mut self, id: RunnerId, turn: &mut Turn<Own>) {
        if let Some(runner) = self.present.get_mut(&id) {
            runner.stop = turn.for_runner(id, ListenerStop::begin);
        }
    }

    pub fn observe<Own>(&mut self, seen: &[(RunnerId, RunnerEvidence)], turn: &mut Turn<Own>) {
        (self.earlier_job_end, self.killed_earlier) = (self.last_job_end(), self.killed_a_listener());
        self.present.retain(|id, runner| runner.jobs.has_job() || seen.iter().any(|(listed, _)| listed == id));
        for &(id, ref evidence) in seen {
            self.first_launch.get_or_insert(turn.now);
            self.had_session |= evidence.listening;
            let runner = self.present.entry(id).or_insert_with(|| Runner { first_seen: turn.now, ..Runner::default() });
            turn.for_runner(id, |turn| runner.observe(evidence, turn));
        }
    }
}
