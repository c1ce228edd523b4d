//! All of the supervisor's decisions, as a state machine that does no I/O and reads no clock.
//!
//! The driver (the supervisor's event loop, or the simulation in `sim`) calls [`Lifecycle::step`] with each event and
//! the time, carries out the returned actions in order, and sends [`Event::Tick`] at [`Lifecycle::wake_at`]. A step has
//! two halves: `record` stores what the event says, and `advance` does whatever the state and the time now call for.

mod action;
mod cause;
mod closing_record;
mod deregistration;
pub mod entrypoint;
mod event;
mod eviction;
mod evidence;
mod job;
mod loss;
pub mod managed;
mod pod;
mod report;
pub mod retry;
#[cfg(test)]
mod sim;
mod stop;
mod teardown;
pub mod timeouts;
mod turn;
pub mod wrapped;

use std::time::Duration;

pub use action::{Action, Annotation, RunnerAction, Signal};
pub use cause::{CLEANUP_WAS_GIVEN_TIME, Cause, RETRY_MAY_NOT_HELP, tells_why_a_step_failed};
pub use closing_record::{ClosedJob, ClosingRecord, Outcome};
pub use event::{DockerState, Event, ExitCause, Failure, JobEvent, Owner, Policy, Registration, Removal, TeardownStep};
pub use eviction::{Eviction, LimitScope, NodeResource, bytes_of, kubelets_cause};
pub use evidence::{
    Cancellation, Dismissal, JobEvidence, PodEvidence, PollFailure, RunnerEvidence, RunnerId, RunningStep,
    StepEvidence, Visibility, WorkerState,
};
pub use loss::{DiskPlace, FullDisk, JobPodLoss, Loss};
pub use pod::Mode;
use pod::PodState;
pub use report::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED, Ending, JobEnd, Phase, Reason, RegistrationOutcome, Report};
pub use stop::{
    DeadlineSource, Deadlines, Deletion, GracePeriod, PeriodEnd, PodReading, ReceivedRequest, Request, Schedule,
    StopLimits, Timing,
};
use teardown::Teardown;
pub use timeouts::Time;
use turn::Turn;

/// When the watchdog must end the process, even if the event loop is stuck.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct WatchdogDeadline {
    /// The deadline of the stop that is under way, if there is such a deadline.
    pub at: Option<Time>,
    /// How long after a stop signal the process must exit, if the event loop never handles that signal.
    pub after_stop_signal: Option<Duration>,
    pub exit_code: u8,
}

/// The state machine of one run of the supervisor, from start to exit. `M` is managed mode or wrap mode.
pub struct Lifecycle<M> {
    mode: M,
    pod: PodState,
    teardown: Option<Teardown>,
    wake_at: Option<Time>,
}

impl<M: Mode> Lifecycle<M> {
    pub fn new(mode: M, policy: Policy) -> Self {
        Self { mode, pod: PodState::new(policy), teardown: None, wake_at: None }
    }

    pub fn step(&mut self, event: Event<M::Event>, now: Time) -> Vec<Action<M::Action>> {
        let mut turn = Turn::new(now);
        self.record(event, &mut turn);
        if self.teardown.is_some() {
            // During the teardown a stop request still moves the deadlines, but is not reported: the closing record has
            // been made, and no report may follow that record.
            turn.actions.retain(|action| !matches!(action, Action::Report(_)));
        }
        // One decision can make another due, so `advance` is repeated until a pass decides nothing. That last pass has
        // checked every pending deadline, so its `wake_at` is the one to keep.
        turn.changed = true;
        while turn.changed {
            (turn.wake_at, turn.changed) = (None, false);
            self.advance(&mut turn);
        }
        self.wake_at = turn.wake_at;
        turn.actions
    }

    pub fn wake_at(&self) -> Option<Time> {
        self.wake_at
    }

    pub fn watchdog_deadline(&self, now: Time) -> Option<WatchdogDeadline> {
        let stop = &self.pod.stop;
        let at = stop.deadlines().map(|deadlines| deadlines.watchdog);
        self.mode.keeps_deadlines(&self.pod).then(|| WatchdogDeadline {
            at: at.map(|at| self.teardown.as_ref().map_or(at, |teardown| at.max(teardown.earliest_forced_exit()))),
            after_stop_signal: stop
                .deadlines_of_a_stop_signal(now)
                .map(|deadlines| deadlines.watchdog.saturating_sub(now)),
            exit_code: self.mode.ending().map_or(EXIT_FAILED, |ending| ending.exit_code),
        })
    }

    pub fn phase(&self) -> Phase {
        let runners = &self.pod.runners;
        match (self.pod.reason.is_some(), runners.busy()) {
            _ if self.teardown.is_some() => Phase::Stopped,
            _ if self.mode.deregistering() => Phase::Deregistering,
            _ if runners.any(|runner| runner.jobs.abort().cleaning_up()) => Phase::Cleanup,
            _ if runners.any(|runner| runner.jobs.abort().interfered()) => Phase::Aborting,
            (true, true) => Phase::Draining,
            (true, false) => Phase::Stopping,
            (false, true) => Phase::Busy,
            (false, false) if runners.any(|runner| runner.listening() && !runner.connection.is_lost()) => Phase::Idle,
            (false, false) if runners.any(|runner| runner.listening()) => Phase::Disconnected,
            (false, false) => Phase::Starting,
        }
    }

    fn record(&mut self, event: Event<M::Event>, turn: &mut Turn<M::Action>) {
        let Self { mode, pod, .. } = self;
        match (event, &mut self.teardown) {
            (Event::Tick, _) => {}
            (Event::StopRequested(received), Some(_)) => pod.request_stop(received, turn),
            (Event::StopRequested(received), None) => {
                pod.request_stop(received, turn);
                mode.stop_requested(received.request, pod);
            }
            (Event::NoticeWithdrawn, _) => pod.withdraw_notice(turn),
            // The signal that the kubelet sends after a preStop hook is the image's `STOPSIGNAL`, which may be any
            // signal.
            (Event::OtherSignal(_), Some(_)) => pod.stop.expects_stop_signal = false,
            (Event::OtherSignal(signal), None) => turn.actions.extend(mode.other_signal(signal).map(Action::Own)),
            (Event::PodRead(answer), _) => pod.stop.pod_read(&answer, pod.runners.busy(), turn),
            (Event::PodDeleted(reading), _) => pod.stop.pod_deleted(reading, pod.runners.busy(), turn),
            (Event::PodEvicted(eviction), _) => pod.stop.pod_evicted(eviction, pod.runners.busy(), turn),
            (Event::NoticesSilent { warning }, _) => pod.stop.notices_silent(warning, pod.runners.busy(), turn),
            (Event::Job(id, event), None) => pod.runners.record(id, event, turn),
            (Event::Own(event), None) => mode.record(event, pod, turn),
            (Event::TornDown(step), Some(teardown)) => teardown.step_done(step, turn),
            // The mode's events, which are about the runner's processes, no longer matter during the teardown. A
            // teardown step cannot end before the teardown has begun.
            (Event::Own(_) | Event::Job(..), Some(_)) | (Event::TornDown(_), None) => {}
        }
    }

    fn advance(&mut self, turn: &mut Turn<M::Action>) {
        match (&mut self.teardown, self.mode.ending()) {
            (Some(teardown), _) => teardown.advance(&mut self.pod.stop, turn),
            (None, Some(ending)) => {
                turn.report(Report::RegistrationEnded(ending.outcome.clone()));
                self.pod.expect_deletion_after(&ending.reason);
                self.teardown = Some(Teardown::begin(ending.clone(), turn));
            }
            (None, None) => self.mode.advance(&mut self.pod, turn),
        }
    }
}
