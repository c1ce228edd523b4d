//! Records the stop requests so far, and merges their deadlines into one schedule.

use std::time::Duration;

use super::grace_period::PodGrace;
use crate::lifecycle::cause::Cause;
use crate::lifecycle::eviction::Eviction;
use crate::lifecycle::report::Report;
use crate::lifecycle::stop::{
    CachedReading, Circumstances, Deadlines, Deletion, PodReading, ReceivedRequest, Request, Schedule, StopLimits,
};
use crate::lifecycle::timeouts::{self, Time};
use crate::lifecycle::turn::{Turn, sooner};

#[derive(Debug)]
pub struct Stop {
    limits: StopLimits,
    pod: PodGrace,
    /// The kubelet's eviction of the pod, and when the relay told of it.
    eviction: Option<(Eviction, Time)>,
    /// A spot machine's warning, and since when the source of notices could not have passed one on.
    unheard_warning: Option<(Duration, Time)>,
    /// The requests so far, kept so that their deadlines can be recalculated. Of each kind, only the request with the
    /// earliest deadlines is kept.
    requests: Vec<ReceivedRequest>,
    schedule: Option<Schedule>,
    /// When the first request came.
    pub since: Option<Time>,
    /// The kubelet is about to send its stop signal, as it does after a preStop hook. If that meets a container in
    /// mid-exit, the runtime can fail the stop, and native sidecars then stay for the whole grace period.
    pub expects_stop_signal: bool,
    /// The kubelet's hook was waiting when the latest request came.
    pub hook_waits: bool,
    /// The hook has not died under the job. A hook that returns after the job has only done its work.
    last_call_comes: bool,
    last_signal: Option<Time>,
    interrupted: bool,
    last_reminder: Time,
}

impl Stop {
    pub fn new(limits: StopLimits) -> Self {
        Self {
            limits,
            pod: PodGrace::new(limits.grace_period),
            eviction: None,
            unheard_warning: None,
            requests: Vec::new(),
            schedule: None,
            since: None,
            expects_stop_signal: false,
            hook_waits: false,
            last_call_comes: false,
            last_signal: None,
            interrupted: false,
            last_reminder: Time::ZERO,
        }
    }

    pub fn deadlines(&self) -> Option<Deadlines> {
        self.schedule?.deadlines
    }

    pub fn had_last_call(&self) -> bool {
        self.requests.iter().any(|received| received.request == Request::LastCall)
    }

    /// The deadlines that a SIGTERM would set if it came now.
    pub fn deadlines_of_a_stop_signal(&self, now: Time) -> Option<Deadlines> {
        let request = if self.hook_waits { Request::LastCall } else { Request::Terminate };
        let received = ReceivedRequest { request, at: now, under_hook: self.hook_waits, from_source: false };
        Schedule::of(received, self.circumstances()).deadlines
    }

    /// How long a stop waits for a registration that is under way, as a deadline. None if no stop was requested.
    pub fn registration_limit(&self) -> Option<Time> {
        let deadline = self.deadlines().map(|deadlines| deadlines.worker);
        Some(sooner(self.since? + timeouts::REGISTRATION_IN_A_STOP, deadline))
    }

    pub fn request<Own>(&mut self, incoming: ReceivedRequest, busy: bool, turn: &mut Turn<Own>) {
        self.hook_waits = incoming.under_hook;
        self.last_call_comes = incoming.under_hook || (self.last_call_comes && !busy);
        let received = self.interpret(incoming);
        self.since.get_or_insert(incoming.at);
        if matches!(incoming.request, Request::KubeletHook { .. }) {
            self.requests.iter_mut().for_each(|earlier| earlier.under_hook = true);
        }
        if received.request.is_signal() || received.request == Request::LastCall {
            self.expects_stop_signal = false;
        } else if matches!(received.request, Request::PreStop | Request::KubeletHook { .. }) {
            self.expects_stop_signal = true;
        }
        self.keep(received);
        self.pod.stop_requested();
        let earlier = self.schedule;
        if let Some(schedule) = self.reschedule(turn.now) {
            let moved = earlier.is_none_or(|earlier| earlier.deadlines != schedule.deadlines);
            turn.report(Report::StopRequested { request: received.request, at: incoming.at, schedule, busy, moved });
        }
    }

    /// Drops the request that came from the source of notices, unless the job's deadline has passed: ending a job
    /// cannot be undone.
    pub fn withdraw_notice<Own>(&mut self, busy: bool, turn: &mut Turn<Own>) {
        let is_too_late = self.deadlines().is_some_and(|deadlines| deadlines.job <= turn.now);
        if is_too_late || self.requests.extract_if(.., |received| received.from_source).count() == 0 {
            return;
        }
        if self.requests.is_empty() {
            (self.schedule, self.since) = (None, None);
        }
        let schedule = self.reschedule(turn.now);
        turn.report(Report::NoticeWithdrawn { schedule, busy });
    }

    pub fn pod_read<Own>(&mut self, answer: &Result<PodReading, String>, busy: bool, turn: &mut Turn<Own>) {
        self.pod.answered(answer, turn);
        self.reconsider(busy, turn);
    }

    pub fn pod_deleted<Own>(&mut self, reading: PodReading, busy: bool, turn: &mut Turn<Own>) {
        self.pod.told_by_the_relay(reading, turn);
        self.reconsider(busy, turn);
    }

    pub fn pod_evicted<Own>(&mut self, eviction: Eviction, busy: bool, turn: &mut Turn<Own>) {
        self.eviction.get_or_insert((eviction, turn.now));
        turn.report(Report::PodEvicted(eviction));
        self.reconsider(busy, turn);
    }

    pub fn notices_silent<Own>(&mut self, warning: Option<Duration>, busy: bool, turn: &mut Turn<Own>) {
        self.unheard_warning = warning.map(|warning| self.unheard_warning.unwrap_or((warning, turn.now)));
        self.reconsider(busy, turn);
    }

    /// Recalculates the schedule after news that is no request, and reports any change.
    fn reconsider<Own>(&mut self, busy: bool, turn: &mut Turn<Own>) {
        let earlier = self.schedule;
        if let Some(schedule) = self.reschedule(turn.now).filter(|&schedule| Some(schedule) != earlier) {
            let moved = earlier.is_none_or(|earlier| earlier.deadlines != schedule.deadlines);
            turn.report(Report::Rescheduled { schedule, busy, moved });
        }
    }

    pub fn job_started(&mut self) {
        self.pod.job_started();
    }

    pub fn advance<Own>(&mut self, busy: bool, turn: &mut Turn<Own>) {
        let draining = busy && self.since.is_some();
        self.pod.advance(draining, turn);
        if draining {
            self.remind(turn);
        }
    }

    /// Reinterprets a request in the light of earlier requests: as the last call, or as an abort if the request is a
    /// second SIGINT.
    fn interpret(&mut self, incoming: ReceivedRequest) -> ReceivedRequest {
        let last_call = |at| ReceivedRequest { request: Request::LastCall, at, under_hook: true, ..incoming };
        match incoming.request {
            Request::Terminate if incoming.under_hook => last_call(incoming.at),
            signal if signal.is_signal() => {
                self.last_signal = Some(incoming.at);
                let is_second = signal == Request::Interrupt && std::mem::replace(&mut self.interrupted, true);
                ReceivedRequest { request: if is_second { Request::Abort } else { signal }, ..incoming }
            }
            Request::KubeletHook { age } => {
                // With a grace period of a second and a starved container, the kubelet's signal can overtake its hook.
                let has_overtaken = |&signal: &Time| {
                    let lead = incoming.at.saturating_sub(signal);
                    lead < timeouts::KUBELET_FLOOR && age > lead + timeouts::HOOK_AGE_TOLERANCE
                };
                self.last_signal
                    .filter(has_overtaken)
                    .map_or(ReceivedRequest { under_hook: true, ..incoming }, last_call)
            }
            _ => incoming,
        }
    }

    /// Stores `new`, and then keeps only the earliest request of each kind. A repeated request has later deadlines than
    /// the first of its kind, unless the repeat is a notice of an earlier end.
    fn keep(&mut self, new: ReceivedRequest) {
        let kind = |received: &ReceivedRequest| {
            (std::mem::discriminant(&received.request), received.under_hook, received.from_source)
        };
        let end = |received: &ReceivedRequest| match received.request {
            Request::MachineEnds { within } => received.at + within,
            _ => received.at,
        };
        self.requests.retain(|earlier| !(earlier.from_source && new.from_source));
        self.requests.push(new);
        self.requests.sort_by_key(end);
        let mut kinds = std::collections::HashSet::new();
        self.requests.retain(|received| kinds.insert(kind(received)));
    }

    fn circumstances(&self) -> Circumstances {
        let pod = self.storage_eviction().or(self.pod.known);
        Circumstances { limits: self.limits, pod, last_call_comes: self.last_call_comes }
    }

    /// An eviction for a storage limit has the deadlines of a very short deletion. One for node pressure has none that
    /// is known, since its Event does not say whether the threshold was a soft one.
    fn storage_eviction(&self) -> Option<CachedReading> {
        let (eviction @ Eviction::StorageLimit(..), since) = self.eviction? else { return None };
        let period = timeouts::STORAGE_EVICTION;
        let deletion = Some(Deletion { period, left: period, cause: eviction.cause() });
        Some(CachedReading { reading: PodReading { period, deletion }, since })
    }

    /// A notice outweighs a deletion, since an eviction is how a cluster clears a machine that is being reclaimed.
    /// `prestop --within` is no such evidence, since a person may have typed it.
    fn cause(&self) -> (Cause, Option<Eviction>) {
        let is_notice = |request| matches!(request, Request::MachineEnds { .. } | Request::MachineLeaves);
        if self.requests.iter().any(|received| received.from_source && is_notice(received.request)) {
            return (Cause::Reclaimed, None);
        }
        match (self.eviction, self.pod.known.and_then(|pod| pod.reading.deletion)) {
            (Some((eviction, _)), _) => (eviction.cause(), Some(eviction)),
            (None, Some(deletion)) => (deletion.cause, None),
            (None, None) => (Cause::Stopped, self.was_abrupt().then_some(Eviction::Suspected)),
        }
    }

    /// Whether the last call came on the heels of the kubelet's hook, or overtook it.
    fn was_abrupt(&self) -> bool {
        let hook = self.requests.iter().find(|received| matches!(received.request, Request::KubeletHook { .. }));
        let last_call = self.requests.iter().find(|received| received.request == Request::LastCall);
        last_call.is_some_and(|call| hook.is_none_or(|hook| call.at < hook.at + timeouts::ABRUPT_LAST_CALL))
    }

    fn reschedule(&mut self, now: Time) -> Option<Schedule> {
        let each = self.requests.iter().map(|&received| Schedule::of(received, self.circumstances()));
        let (mut schedule, cleanup) = (each.reduce(Schedule::earliest)?, self.limits.cleanup);
        if let Some((deletion, since)) = self.pod.shortened.and_then(|pod| pod.reading.deletion.zip(Some(pod.since))) {
            schedule = schedule.within_a_second_deletion(cleanup, deletion.left, since);
        }
        if let Some(((warning, silent_since), stopping_since)) = self.unheard_warning.zip(self.since) {
            schedule = schedule.within_a_spot_warning(cleanup, warning, silent_since.max(stopping_since));
        }
        (schedule.cause, schedule.eviction) = self.cause();
        if let Some(earlier @ Schedule { deadlines: Some(passed), .. }) = self.schedule
            && passed.job <= now
        {
            let deadlines = schedule.deadlines.map_or(passed, |deadlines| deadlines.continuing(passed));
            // The job's annotation names the cause, so what happens to the pod after that changes it no more.
            schedule = Schedule { deadlines: Some(deadlines), ..earlier };
        }
        if self.schedule.replace(schedule) != Some(schedule) {
            self.last_reminder = now;
        }
        self.schedule
    }

    /// Reports how long the job has left. Reminders get more frequent as a deadline nears, and less frequent as a wait
    /// with no deadline goes on.
    fn remind<Own>(&mut self, turn: &mut Turn<Own>) {
        let deadline = self.deadlines().map(|deadlines| deadlines.job);
        let interval = match deadline {
            Some(deadline) if deadline <= turn.now => return,
            Some(deadline) => (deadline - self.last_reminder) / 4,
            None => self.last_reminder.saturating_sub(self.since.unwrap_or_default()),
        };
        if turn.due(self.last_reminder + interval.clamp(timeouts::SHORTEST_REMINDER, timeouts::LONGEST_REMINDER)) {
            self.last_reminder = turn.now;
            turn.report(Report::StillDraining { left: deadline.map(|deadline| deadline - turn.now) });
        }
    }
}
