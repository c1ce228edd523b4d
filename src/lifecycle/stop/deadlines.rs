//! The arithmetic of a stop: from the settings and a grace period to deadlines.

use std::time::Duration;

use crate::lifecycle::timeouts::{self, Time};

/// The durations of a stop, as the user has set them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StopLimits {
    pub timeout: Option<Duration>,
    pub cleanup: Duration,
    pub grace_period: GracePeriod,
    /// The grace period to assume when the real period is unknown. With None, the assumed period is just long enough
    /// for the timeout, the cleanup and the reserve.
    pub assumed_period: Option<Duration>,
    pub has_jit_config: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GracePeriod {
    #[default]
    Unset,
    Given(Duration),
    /// The grace period is read from the Kubernetes API.
    FromPod,
}

impl GracePeriod {
    pub fn given(self) -> Option<Duration> {
        if let Self::Given(period) = self { Some(period) } else { None }
    }
}

impl StopLimits {
    /// The timing that follows from the settings alone, with neither the kubelet's hook nor an answer from the API.
    pub fn timing(self) -> Timing {
        Timing::new(self.timeout, self.cleanup, self.grace_period.given().or(self.assumed_period))
    }

    /// What ends a grace period while the kubelet's hook waits.
    pub fn last_call(self) -> PeriodEnd {
        PeriodEnd::LastCall { has_jit_config: self.has_jit_config }
    }
}

/// What ends a grace period, which decides how much of the period is kept in reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PeriodEnd {
    /// SIGKILL, or the end of the machine.
    Kill,
    /// The kubelet's last call. SIGKILL comes `KUBELET_FLOOR` later, so the fast report needs no reserve. Nor does
    /// deregistering if the runner has a JIT config, since GitHub removes such a runner after its job.
    LastCall { has_jit_config: bool },
    /// A deletion that has cut an earlier one short. The kubelet keeps to the first period and so makes no last call,
    /// but whoever deleted the pod may take the machine away.
    SecondDeletion,
}

impl PeriodEnd {
    /// A long period has the full reserve in any case: the job hardly misses it, and a slow GitHub needs it.
    fn reserve(self, period: Duration) -> Duration {
        let (share, least) = match self {
            Self::Kill => (period / 2, timeouts::LEAST_RESERVE),
            Self::LastCall { has_jit_config: false } => (period / 2, timeouts::ABORT_UNDER_THE_HOOK),
            Self::LastCall { has_jit_config: true } => (period / 8, timeouts::ABORT_UNDER_THE_HOOK),
            Self::SecondDeletion => (period / 2, timeouts::SECOND_DELETION),
        };
        share.clamp(least, timeouts::FULL_RESERVE).min(period)
    }
}

/// How a grace period is divided between the job (`timeout`), its cleanup steps, and the reserve for aborting and
/// deregistering.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub timeout: Duration,
    pub cleanup: Duration,
    pub reserve: Duration,
    pub grace_period: Duration,
    pub end: PeriodEnd,
}

impl Timing {
    /// Divides a grace period that SIGKILL ends, and derives the timeout or the grace period if either is not given.
    pub fn new(timeout: Option<Duration>, cleanup: Duration, grace_period: Option<Duration>) -> Self {
        let Some(grace_period) = grace_period else {
            let (timeout, reserve) = (timeout.unwrap_or(timeouts::DEFAULT_JOB_TIME), timeouts::FULL_RESERVE);
            return Self { timeout, cleanup, reserve, grace_period: timeout + cleanup + reserve, end: PeriodEnd::Kill };
        };
        Self::of(timeout, cleanup, grace_period, PeriodEnd::Kill)
    }

    /// Divides the grace period. A timeout that does not fit into it is shortened.
    pub fn of(timeout: Option<Duration>, cleanup: Duration, grace_period: Duration, end: PeriodEnd) -> Self {
        let reserve = end.reserve(grace_period);
        let cleanup = cleanup.min(grace_period - reserve);
        let available = grace_period - reserve - cleanup;
        let timeout = timeout.map_or(available, |wanted| wanted.min(available));
        Self { timeout, cleanup, reserve, grace_period, end }
    }

    /// The timing for a period that was cut short from outside, so that the user could not size the cleanup for that
    /// period. The job keeps at least half of what the reserve leaves, since a job that finishes needs no cleanup.
    pub(super) fn cut_short(timeout: Option<Duration>, cleanup: Duration, period: Duration, end: PeriodEnd) -> Self {
        let available = period - end.reserve(period);
        let for_the_job = timeout.map_or(available / 2, |wanted| wanted.min(available / 2));
        Self::of(timeout, cleanup.min(available - for_the_job), period, end)
    }

    /// The timing for a second deletion that leaves this long.
    pub(super) fn of_a_second_deletion(cleanup: Duration, left: Duration) -> Self {
        Self::cut_short(None, cleanup, left.max(timeouts::SECOND_DELETION), PeriodEnd::SecondDeletion)
    }

    /// The timing for a notice that the machine ends `within` this long. The user's timeout does not apply to such a
    /// notice.
    pub fn of_a_notice(cleanup: Duration, within: Duration) -> Self {
        if within < timeouts::LAST_CHANCE {
            return Self::at_once(timeouts::LAST_CHANCE);
        }
        Self::cut_short(None, cleanup, within, PeriodEnd::Kill)
    }

    /// The timing that ends the job at once, and leaves all of `grace_period` for reporting the job.
    pub(super) fn at_once(grace_period: Duration) -> Self {
        Self::new(Some(Duration::ZERO), Duration::ZERO, Some(grace_period))
    }

    /// The grace period rounded up to whole seconds, as `terminationGracePeriodSeconds` needs.
    pub fn grace_seconds(self) -> u64 {
        self.grace_period.as_secs_f64().ceil() as u64
    }
}

/// The deadlines of a stop, in the order in which they fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadlines {
    /// The job runs undisturbed until this time.
    pub job: Time,
    /// The job may run its cleanup steps until this time, and is then aborted.
    pub abort: Time,
    /// A Worker that has not reported by this time is killed, so that the Listener makes the fast report. This equals
    /// `abort` when there is no time for the ordinary abort.
    pub worker: Time,
    /// The runner's life ends by this time, whatever hangs. Only the last writes and the last output may come later.
    pub end: Time,
    /// The supervisor exits by this time, even if its event loop is stuck.
    pub watchdog: Time,
    /// The last call leaves time that only a fast report needs, since GitHub removes this runner by itself.
    pub has_overtime: bool,
}

impl Deadlines {
    /// The deadlines for a grace period that began at `start`.
    pub fn of(timing: Timing, start: Time) -> Self {
        let job = start + timing.timeout;
        let abort = job + timing.cleanup;
        if let PeriodEnd::LastCall { has_jit_config } = timing.end {
            let last_call = start + timing.grace_period;
            let spare = (timing.reserve / 3).min(timing.reserve.saturating_sub(timeouts::ABORT_UNDER_THE_HOOK));
            let worker = (abort + timeouts::LONGEST_ABORT).min(last_call - spare);
            let afterwards = Self::of(Timing::at_once(timeouts::KUBELET_FLOOR), last_call);
            return Self { job, abort, worker, has_overtime: has_jit_config, ..afterwards };
        }
        let grace_period = timing.grace_period.max(timeouts::KUBELET_FLOOR);
        let margin = timeouts::EXIT_MARGIN.min(grace_period / 5);
        let end = start + grace_period - margin;
        let worker = (abort + timeouts::LONGEST_ABORT)
            .min(start + grace_period - timing.reserve / 3)
            .min(end.saturating_sub(timeouts::FAST_REPORT));
        let worker = if worker < abort + timeouts::SHORTEST_ABORT { abort } else { worker };
        Self { job, abort, worker, end, watchdog: end + margin * 2 / 3, has_overtime: false }
    }

    pub fn earliest(self, other: Self) -> Self {
        Self {
            job: self.job.min(other.job),
            abort: self.abort.min(other.abort),
            worker: self.worker.min(other.worker),
            end: self.end.min(other.end),
            watchdog: self.watchdog.min(other.watchdog),
            has_overtime: self.has_overtime || other.has_overtime,
        }
    }

    /// Adapts these new deadlines to a job that had already run out of time under `earlier`. Ending a job cannot be
    /// undone, so any time gained goes only to the job's report and to the exit.
    pub fn continuing(self, earlier: Self) -> Self {
        let abort = self.abort.min(earlier.abort);
        Self { job: self.job.min(earlier.job), abort, worker: self.worker.min(abort + timeouts::LONGEST_ABORT), ..self }
    }

    /// Whether the job is reported by its Listener straight away, with no ordinary abort first.
    pub fn fast_report(self) -> bool {
        self.worker <= self.abort
    }

    /// When a Worker that has not reported is killed. Only the Worker uploads the running step's log, and with no hook it
    /// would have `KUBELET_FLOOR` for that. So an abort that began just before the last call gets as long, if a fast
    /// report still fits afterwards.
    pub fn kill_worker(self, fast_report_takes: Duration) -> Time {
        if !self.has_overtime || self.fast_report() {
            return self.worker;
        }
        self.own_report(fast_report_takes).min(self.abort + timeouts::KUBELET_FLOOR).max(self.worker)
    }

    /// The time halfway between `since` and `end`. This limits a wait that must leave as much time again for the work
    /// after the wait.
    pub fn halfway_from(self, since: Time) -> Time {
        since + self.end.saturating_sub(since) / 2
    }

    /// The deadline for a job whose message arrived at `since` to reach its Worker. Nobody reports a job that never
    /// reaches its Worker.
    pub fn handover(self, since: Time) -> Time {
        let usual = self.worker.max(self.halfway_from(self.worker).min(self.abort + timeouts::SHORTEST_ABORT));
        usual.max(self.halfway_from(since).min(since + timeouts::LATE_HANDOVER))
    }

    /// The deadline for a Worker with no running step to report its job itself. The time after this deadline is for the
    /// Listener's fast report.
    pub fn own_report(self, fast_report_takes: Duration) -> Time {
        let usual = (self.end.saturating_sub(self.abort) / 4).min(timeouts::FAST_REPORT + timeouts::ONE_REMOVAL);
        let latest = self.end.saturating_sub(usual.max(fast_report_takes));
        latest.min(self.abort + timeouts::LONGEST_ABORT).max(self.worker)
    }

    /// The time from which the rest of the stop is needed for deregistering.
    pub fn deregistration(self) -> Time {
        self.end.saturating_sub(timeouts::ONE_REMOVAL)
    }
}
