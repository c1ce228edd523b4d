//! The arithmetic of a stop: from the settings and a grace period to deadlines.

use std::time::Duration;

use super::Time;

/// ARC's default for the same variable.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// Kept for aborting, reporting and deregistering.
const FULL_RESERVE: Duration = Duration::from_secs(15);
/// Kept even of a short grace period, for a fast report and the exit.
const LEAST_RESERVE: Duration = Duration::from_secs(3);
/// The kubelet never sends SIGKILL sooner than this after SIGTERM, however little of the grace period is left.
pub(super) const KUBELET_FLOOR: Duration = Duration::from_secs(2);
/// The ordinary abort takes 2 to 4 s with GitHub 150 to 300 ms away. With less time than this it is not begun.
const SHORTEST_ABORT: Duration = Duration::from_secs(5);
/// .NET ends the Worker 30 s after its SIGTERM. Killing it just before lets us say why it ended.
const LONGEST_ABORT: Duration = Duration::from_secs(28);
/// For the Listener to connect to GitHub and report a killed Worker's job.
const FAST_REPORT: Duration = Duration::from_secs(2);
/// For one DELETE on a new TLS connection, which takes up to four round trips.
const DEREGISTRATION: Duration = Duration::from_secs(1);
/// What the driver may take between the lifecycle's end and the exit of the process.
pub const CLOSING_TIME: Duration = Duration::from_millis(250);
/// The kubelet's clock starts before its signal reaches us.
const EXIT_MARGIN: Duration = Duration::from_secs(1);

/// The durations of a stop, as the user has set them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct StopLimits {
    pub timeout: Option<Duration>,
    pub cleanup: Duration,
    pub grace_period: GracePeriod,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum GracePeriod {
    #[default]
    Unset,
    Given(Duration),
    /// The Kubernetes API is asked for it.
    FromPod,
}

impl GracePeriod {
    pub fn given(self) -> Option<Duration> {
        if let Self::Given(period) = self { Some(period) } else { None }
    }
}

impl StopLimits {
    /// From the settings alone, with neither the kubelet's hook nor an answer from the API.
    pub fn timing(self) -> Timing {
        Timing::new(self.timeout, self.cleanup, self.grace_period.given())
    }
}

/// How a grace period is divided. What the timeout and the cleanup leave is the reserve.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Timing {
    pub timeout: Duration,
    pub cleanup: Duration,
    pub reserve: Duration,
    pub grace_period: Duration,
}

impl Timing {
    /// Fills in what is not given. Where the timeout and the grace period disagree, the earlier wins.
    pub fn new(timeout: Option<Duration>, cleanup: Duration, grace_period: Option<Duration>) -> Self {
        let Some(grace_period) = grace_period else {
            let timeout = timeout.unwrap_or(DEFAULT_TIMEOUT);
            return Self { timeout, cleanup, reserve: FULL_RESERVE, grace_period: timeout + cleanup + FULL_RESERVE };
        };
        let reserve = (grace_period / 2).clamp(LEAST_RESERVE, FULL_RESERVE).min(grace_period);
        let cleanup = cleanup.min(grace_period - reserve);
        let available = grace_period - reserve - cleanup;
        Self { timeout: timeout.map_or(available, |wanted| wanted.min(available)), cleanup, reserve, grace_period }
    }

    /// The job is ended at once, and all of `grace_period` is for reporting it.
    pub(super) fn at_once(grace_period: Duration) -> Self {
        Self::new(Some(Duration::ZERO), Duration::ZERO, Some(grace_period))
    }

    /// As a pod spec takes it.
    pub fn grace_seconds(self) -> u64 {
        self.grace_period.as_secs_f64().ceil() as u64
    }
}

/// The deadlines of a stop, in the order in which they fall.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deadlines {
    /// The job is left alone until then.
    pub job: Time,
    /// Until then it may run its cleanup steps.
    pub abort: Time,
    /// A Worker that has not reported by then is killed, so that the Listener reports: the fast report.
    /// The same as `abort` where the ordinary abort cannot fit.
    pub worker: Time,
    /// The lifecycle ends by then, whatever hangs.
    pub end: Time,
}

impl Deadlines {
    /// For a grace period that began at `start`.
    pub fn of(timing: Timing, start: Time) -> Self {
        let grace_period = timing.grace_period.max(KUBELET_FLOOR);
        let job = start + timing.timeout;
        let abort = job + timing.cleanup;
        let end = start + grace_period - (EXIT_MARGIN + CLOSING_TIME).min(grace_period / 5);
        let worker =
            (abort + LONGEST_ABORT).min(start + grace_period - timing.reserve / 3).min(end.saturating_sub(FAST_REPORT));
        Self { job, abort, worker: if worker < abort + SHORTEST_ABORT { abort } else { worker }, end }
    }

    pub(super) fn earliest(self, other: Self) -> Self {
        Self {
            job: self.job.min(other.job),
            abort: self.abort.min(other.abort),
            worker: self.worker.min(other.worker),
            end: self.end.min(other.end),
        }
    }

    /// For a job that was already out of time under `earlier`. Ending it cannot be taken back, so
    /// time that has been gained goes only to its report and to the exit.
    pub(super) fn continuing(self, earlier: Self) -> Self {
        let abort = self.abort.min(earlier.abort);
        Self { job: self.job.min(earlier.job), abort, worker: self.worker.min(abort + LONGEST_ABORT), end: self.end }
    }

    /// Whether the job is reported by its Listener straight away, with no ordinary abort first.
    pub fn fast_report(self) -> bool {
        self.worker <= self.abort
    }

    /// For a wait that must leave as much time again to what follows it.
    pub(super) fn halfway_from(self, since: Time) -> Time {
        since + self.end.saturating_sub(since) / 2
    }

    /// Until when a job that is still on its way to its Worker is waited for. Nobody reports one that does not arrive.
    pub(super) fn handover(self) -> Time {
        self.worker.max(self.halfway_from(self.worker).min(self.abort + SHORTEST_ABORT))
    }

    /// From when the time that is left is needed to deregister.
    pub(super) fn deregistration(self) -> Time {
        self.end.saturating_sub(DEREGISTRATION)
    }

    /// Until when the Listener may take to report a killed Worker. Any rest is for stopping it.
    pub(super) fn report(self) -> Time {
        self.halfway_from(self.worker).max(self.end.min(self.worker + FAST_REPORT))
    }
}
