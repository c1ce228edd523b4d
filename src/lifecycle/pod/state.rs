//! `PodState`, which holds the stop and the runners in either mode, and the `Mode` trait that each mode implements.

use super::retirement::Retirement;
use super::runners::{Runner, Runners};
use super::scale_set;
use super::stop_requests::Stop;
use crate::lifecycle::action::Action;
use crate::lifecycle::event::Policy;
use crate::lifecycle::evidence::{PodEvidence, RunnerId, Visibility};
use crate::lifecycle::report::{Ending, Reason, RegistrationOutcome, Report};
use crate::lifecycle::stop::{Deadlines, ReceivedRequest, Request};
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::{Turn, sooner};

pub struct PodState {
    pub random: fastrand::Rng,
    pub stop: Stop,
    pub runners: Runners,
    pub retirement: Retirement,
    /// Why the runner's life is ending. The first reason is kept, unless `Reason::yields_to_request` lets a stop
    /// request replace it.
    pub reason: Option<Reason>,
    pub policy: Policy,
    /// The time since which no snapshot has been able to read the runner's files.
    unreadable_since: Option<Time>,
    last_snapshot: Time,
    holds_messages: bool,
}

impl PodState {
    pub fn new(policy: Policy) -> Self {
        let mut random = fastrand::Rng::with_seed(policy.seed);
        Self {
            retirement: Retirement::new(&policy, &mut random),
            random,
            stop: Stop::new(policy.limits),
            runners: Runners::default(),
            reason: None,
            policy,
            unreadable_since: None,
            last_snapshot: Time::ZERO,
            holds_messages: false,
        }
    }

    pub fn request_stop<Own>(&mut self, received: ReceivedRequest, turn: &mut Turn<Own>) {
        self.stop.request(received, self.runners.busy(), turn);
        self.reason.take_if(|reason| reason.yields_to_request());
        self.stop_for(Reason::Requested(received.request));
    }

    /// Removes a withdrawn notice's deadlines. The runner still retires, since its Listener may already have been
    /// interrupted, but the notice no longer limits its job.
    pub fn withdraw_notice<Own>(&mut self, turn: &mut Turn<Own>) {
        self.stop.withdraw_notice(self.runners.busy(), turn);
        if self.stop.since.is_none() && matches!(self.reason, Some(Reason::Requested(_))) {
            self.reason = Some(Reason::NoticeWithdrawn);
        }
    }

    /// Begins to stop for `reason`, unless an earlier reason is already set. Returns the reason that applies.
    pub fn stop_for(&mut self, reason: Reason) -> Reason {
        self.reason.get_or_insert(reason).clone()
    }

    pub fn ending(&mut self, reason: Reason, outcome: RegistrationOutcome) -> Ending {
        let reason = self.stop_for(reason);
        let exit_code = if self.policy.in_scale_set {
            scale_set::exit_code(&reason, &outcome, &self.runners, &self.stop)
        } else {
            reason.exit_code()
        };
        Ending { reason, outcome, exit_code }
    }

    /// ARC scales down by removing a runner from GitHub and then deleting its pod. The Listener hears of the removal
    /// first, so the kubelet's stop would meet the container in mid-exit, as the one after a hook would.
    pub fn expect_deletion_after(&mut self, reason: &Reason) {
        self.stop.expects_stop_signal |=
            self.policy.in_scale_set && *reason == Reason::RegistrationGone && self.stop.since.is_none();
    }

    pub fn observe<Own>(&mut self, evidence: PodEvidence, turn: &mut Turn<Own>) {
        self.last_snapshot = turn.now;
        self.unreadable_since =
            (evidence.visibility != Visibility::Full).then(|| self.unreadable_since.unwrap_or(turn.now));
        let had_job = self.runners.has_job();
        self.runners.observe(&evidence.runners, turn);
        if self.runners.has_job() && !had_job {
            self.stop.job_started();
        }
    }

    /// The reason for the stop if the stop's final deadline has come, and otherwise None.
    pub fn out_of_time<Own>(&self, turn: &mut Turn<Own>) -> Option<Reason> {
        self.reason.clone().filter(|_| self.stop.deadlines().is_some_and(|deadlines| turn.due(deadlines.end)))
    }

    /// Whether the evidence can be acted on: the runner's files have been read, or the wait for the files has timed
    /// out.
    pub fn evidence_settled<Own>(&self, turn: &mut Turn<Own>) -> bool {
        self.unreadable_since.is_none_or(|since| {
            let halfway = self.stop.deadlines().map(|deadlines| deadlines.halfway_from(since));
            turn.due(sooner(since + timeouts::UNREADABLE_FILES, halfway))
        })
    }

    /// The runners whose Listener can be interrupted without losing a job, according to the last snapshot.
    pub fn stoppable<Own>(&self, kill_by: Option<Time>, turn: &mut Turn<Own>) -> Vec<RunnerId> {
        let (settled, deadlines) = (self.evidence_settled(turn), self.stop.deadlines());
        let mut ready =
            |id, runner: &Runner| settled && turn.for_runner(id, |turn| runner.stoppable(deadlines, kill_by, turn));
        self.runners.iter().filter(|&(id, runner)| ready(id, runner)).map(|(id, _)| id).collect()
    }

    /// Advances every runner, the stop and the retirement, and asks for a snapshot when one is due. `kill_by` is the
    /// latest time at which an interrupted Listener is killed and no longer waited for.
    pub fn advance<Own>(&mut self, kill_by: Option<Time>, turn: &mut Turn<Own>) {
        let (deadlines, settled) = (self.stop.deadlines(), self.evidence_settled(turn));
        self.runners.each(turn, |runner, turn| {
            runner.jobs.advance(deadlines, self.policy.pickup_timeout, runner.listener(), settled, turn);
            runner.connection.advance(turn);
            if self.reason.is_some() {
                runner.advance_stop(deadlines, kill_by, turn);
            }
        });
        let wanted = deadlines.is_some_and(|deadlines| self.must_hold_messages(deadlines, turn))
            || self.retirement.keeps_jobs_out(&self.runners, self.reason.is_some(), turn);
        self.hold_messages(wanted, turn);
        let for_jobs = self.runners.iter().filter_map(|(_, runner)| {
            runner
                .awaits_quiet_period()
                .then_some(timeouts::FAST_SNAPSHOT_INTERVAL)
                .or(runner.jobs.snapshot_interval(turn.now))
        });
        if let Some(interval) = for_jobs.chain(self.unreadable_since.map(|_| timeouts::SLOW_SNAPSHOT_INTERVAL)).min() {
            self.snapshot_every(interval, turn);
        }
        self.stop.advance(self.runners.busy(), turn);
        if self.reason.is_none()
            && let Some(reason) = self.retirement.due(&self.runners, turn)
        {
            turn.report(Report::Retiring(reason.clone()));
            self.reason = Some(reason);
        }
    }

    pub fn snapshot_every<Own>(&mut self, interval: Time, turn: &mut Turn<Own>) {
        if turn.due(self.last_snapshot + interval) {
            self.last_snapshot = turn.now;
            turn.act(Action::TakeSnapshot);
        }
    }

    /// Kills every Worker and Listener that is left, because the stop's final deadline has come.
    pub fn cut_off<Own>(&mut self, turn: &mut Turn<Own>) {
        turn.report(Report::OutOfTime);
        self.runners.each(turn, Runner::cut_off);
        self.hold_messages(false, turn);
    }

    /// Whether to close the gate: the lease on the perf file that keeps a Listener from acquiring a job.
    ///
    /// A persistent Listener polls for its next job within milliseconds of the previous job's report, which can be
    /// before the supervisor knows of that report. A job that is taken after the abort deadline would be lost. Before
    /// that deadline the gate stays open, since a closed gate would also delay GitHub's message to cancel a job.
    fn must_hold_messages<Own>(&self, deadlines: Deadlines, turn: &mut Turn<Own>) -> bool {
        let has_a_last_job = self.runners.any(|runner| runner.jobs.has_job() && !runner.evidence.ephemeral);
        (has_a_last_job || self.holds_messages)
            && turn.due(deadlines.abort)
            // A Listener that is handing a job to its Worker also writes to the perf file, so the gate would block the
            // handover.
            && !self.runners.any(|runner| runner.jobs.awaits_pickup())
            && self.runners.any(|runner| runner.may_take_a_job(turn))
    }

    fn hold_messages<Own>(&mut self, wanted: bool, turn: &mut Turn<Own>) {
        if std::mem::replace(&mut self.holds_messages, wanted) != wanted {
            turn.act(Action::HoldMessages(wanted));
        }
    }
}

/// The part of the lifecycle that differs between managed mode and wrap mode, which is everything before the teardown.
pub trait Mode {
    type Event;
    type Action;

    fn record(&mut self, event: Self::Event, pod: &mut PodState, turn: &mut Turn<Self::Action>);
    /// Reacts to a stop request. `pod` has already recorded the request and its deadlines.
    fn stop_requested(&mut self, _request: Request, _pod: &PodState) {}
    /// The action to take, if any, for a signal that is not a stop request.
    fn other_signal(&self, signal: i32) -> Option<Self::Action>;
    fn advance(&mut self, pod: &mut PodState, turn: &mut Turn<Self::Action>);
    /// Whether the supervisor promises to exit by a stop's deadline.
    fn keeps_deadlines(&self, pod: &PodState) -> bool;
    fn deregistering(&self) -> bool;
    /// How the runner's life ended, or None while it goes on. The teardown begins as soon as this is `Some`.
    fn ending(&self) -> Option<&Ending>;
}
