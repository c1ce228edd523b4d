//! Chooses the grace period that applies to a stop request, and derives the request's deadlines.

use std::time::Duration;

use super::deadlines::{Deadlines, PeriodEnd, StopLimits, Timing};
use super::request::{PodReading, ReceivedRequest, Request};
use crate::lifecycle::cause::Cause;
use crate::lifecycle::eviction::Eviction;
use crate::lifecycle::timeouts::{self, Time};

/// The deadlines of a stop, and where they came from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Schedule {
    /// The deadlines, or None if the job may run until the kubelet's last call, or until the request that follows a
    /// notice with no end time.
    pub deadlines: Option<Deadlines>,
    /// Where the job's deadline came from.
    pub source: DeadlineSource,
    /// The request that set the job's deadline.
    pub request: Request,
    /// Why the pod is being stopped, going by all the requests and the pod's deletion.
    pub cause: Cause,
    /// The details of that cause, if the kubelet is evicting the pod or seems to be.
    pub eviction: Option<Eviction>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DeadlineSource {
    /// Nothing is known, so the grace period is taken to be the default of Kubernetes or of Docker.
    Assumed,
    /// The timeout that the user has set.
    Timeout,
    /// The grace period that the user has copied into a setting.
    Setting,
    /// The pod's spec, from the API.
    Pod,
    /// The pod's deletion or its eviction for a storage limit, from the API or the node's relay.
    Deletion,
    LastCall,
    Notice,
    /// The warning that the cloud gives a spot machine, which is assumed while the source of notices is silent.
    SpotWarning,
    /// SIGQUIT or a second SIGINT.
    Abort,
}

/// An answer from the Kubernetes API or the relay.
#[derive(Clone, Copy, Debug)]
pub struct CachedReading {
    pub reading: PodReading,
    /// When the API first gave this answer.
    pub since: Time,
}

/// Everything but the request itself that a request's deadlines depend on.
#[derive(Clone, Copy, Debug)]
pub struct Circumstances {
    pub limits: StopLimits,
    pub pod: Option<CachedReading>,
    /// The kubelet is running its hook, and so will make the last call before it sends SIGKILL.
    pub last_call_comes: bool,
}

impl Schedule {
    pub fn of(received: ReceivedRequest, circumstances: Circumstances) -> Self {
        let limits = circumstances.limits;
        let fixed = |timing, source| Self::timed(timing, source, received.request, received.at);
        match received.request {
            Request::LastCall => fixed(Timing::at_once(timeouts::KUBELET_FLOOR), DeadlineSource::LastCall),
            Request::MachineEnds { within } => {
                fixed(Timing::of_a_notice(limits.cleanup, within), DeadlineSource::Notice)
            }
            // A cloud's lifecycle hook can keep the machine for an hour, so an assumed deadline would end a job
            // needlessly.
            Request::MachineLeaves => {
                match Self::by_grace_period(ReceivedRequest { under_hook: true, ..received }, circumstances) {
                    open @ Self { deadlines: None, .. } => Self { source: DeadlineSource::Notice, ..open },
                    by_the_settings => by_the_settings,
                }
            }
            Request::Abort => {
                let limits = StopLimits { timeout: Some(Duration::ZERO), cleanup: Duration::ZERO, ..limits };
                Self {
                    source: DeadlineSource::Abort,
                    ..Self::by_grace_period(received, Circumstances { limits, ..circumstances })
                }
            }
            Request::Terminate
            | Request::Interrupt
            | Request::PreStop
            | Request::KubeletHook { .. }
            | Request::Notice => Self::by_grace_period(received, circumstances),
        }
    }

    /// Merges two schedules by taking the earlier of each pair of deadlines. `source` and `request` come from the
    /// schedule that ends the job first.
    pub fn earliest(self, other: Self) -> Self {
        match (self.deadlines, other.deadlines) {
            (_, None) => self,
            (None, Some(_)) => other,
            (Some(ours), Some(theirs)) => {
                Self { deadlines: Some(ours.earliest(theirs)), ..if theirs.job < ours.job { other } else { self } }
            }
        }
    }

    /// Limits the schedule to a second deletion of the pod, which leaves `left` from `since`.
    pub fn within_a_second_deletion(self, cleanup: Duration, left: Duration, since: Time) -> Self {
        let timing = Timing::of_a_second_deletion(cleanup, left);
        self.earliest(Self::timed(timing, DeadlineSource::Deletion, self.request, since))
    }

    /// Limits the schedule to a spot machine's `warning`, which may have been given unheard at `since`.
    pub fn within_a_spot_warning(self, cleanup: Duration, warning: Duration, since: Time) -> Self {
        let timing = Timing::of_a_notice(cleanup, warning);
        self.earliest(Self::timed(timing, DeadlineSource::SpotWarning, self.request, since))
    }

    fn timed(timing: Timing, source: DeadlineSource, request: Request, start: Time) -> Self {
        Self { deadlines: Some(Deadlines::of(timing, start)), source, request, cause: Cause::Stopped, eviction: None }
    }

    fn by_grace_period(
        received: ReceivedRequest,
        Circumstances { limits, pod, last_call_comes }: Circumstances,
    ) -> Self {
        let ReceivedRequest { request, at, under_hook, .. } = received;
        let StopLimits { timeout, cleanup, grace_period, assumed_period, .. } = limits;
        let (period, source) = match (pod, grace_period.given(), timeout) {
            (Some(pod), ..) => by_the_api(received, pod),
            (None, Some(period), _) => (Some(period), DeadlineSource::Setting),
            (None, None, _) if !under_hook => (assumed_period, DeadlineSource::Assumed),
            (None, None, Some(timeout)) => {
                (Some(timeout + cleanup + timeouts::RESERVE_UNDER_THE_HOOK), DeadlineSource::Timeout)
            }
            (None, None, None) => {
                return Self {
                    deadlines: None,
                    source: DeadlineSource::LastCall,
                    request,
                    cause: Cause::Stopped,
                    eviction: None,
                };
            }
        };
        let end = if last_call_comes { limits.last_call() } else { PeriodEnd::Kill };
        let timing = match (period, pod) {
            (Some(period), Some(CachedReading { reading, .. }))
                if reading.deletion.is_some_and(|it| it.period < reading.period) =>
            {
                Timing::cut_short(timeout, cleanup, period, end)
            }
            (Some(period), _) => Timing::of(timeout, cleanup, period, end),
            (None, _) => Timing::new(timeout, cleanup, None),
        };
        let source = if timeout == Some(timing.timeout) { DeadlineSource::Timeout } else { source };
        match pod {
            // The API's answer came after the abort should have begun, so only the time left since that answer can be
            // divided.
            Some(CachedReading { since, .. }) if at + timing.timeout + timing.cleanup < since => {
                let left = (at + timing.grace_period).saturating_sub(since);
                let timing = match end {
                    // The hook has outlasted this period, so the kubelet keeps to that of an earlier deletion.
                    PeriodEnd::LastCall { .. } if left.is_zero() => Timing::of_a_second_deletion(Duration::ZERO, left),
                    _ => Timing::of(Some(Duration::ZERO), Duration::ZERO, left, end),
                };
                Self::timed(timing, source, request, since)
            }
            _ => Self::timed(timing, source, request, at),
        }
    }
}

/// The time from the request to SIGKILL according to the Kubernetes API, and which part of the pod gave that time.
fn by_the_api(
    received: ReceivedRequest,
    CachedReading { reading, since }: CachedReading,
) -> (Option<Duration>, DeadlineSource) {
    let Some(deletion) = reading.deletion else { return (Some(reading.period), DeadlineSource::Pod) };
    let by_its_clock = (since + deletion.left).saturating_sub(received.at);
    let period = match received.request {
        // A kubelet counts the whole period from when it starts its hook, however late it learnt of the deletion. That
        // is after the deletion, and a moment before the hook's request arrives.
        Request::KubeletHook { .. } => {
            let least = deletion.period.saturating_sub(timeouts::HOOK_START);
            let most = deletion.period.max(by_its_clock.saturating_sub(timeouts::API_RESOLUTION));
            by_its_clock.clamp(least, most).max(timeouts::FORCED_DELETION)
        }
        // A SIGTERM comes only after any preStop hook of the user's own, which has already used part of the period.
        _ => by_its_clock,
    };
    (Some(period), DeadlineSource::Deletion)
}
