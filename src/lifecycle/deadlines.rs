//! The arithmetic of a stop: from the settings and a request to its deadlines.

use std::time::Duration;

use super::{Request, Time};

/// ARC's default for the same variable.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(15);
/// Kept for aborting, reporting and deregistering.
const FULL_RESERVE: Duration = Duration::from_secs(15);
/// The time in a notice is approximate, and the machine is evidently still here. So even one that has
/// passed leaves this much to try to report the job.
const LAST_CHANCE: Duration = Duration::from_secs(6);
/// What the driver may take between the lifecycle's end and the exit of the process.
pub const CLOSING_TIME: Duration = Duration::from_millis(250);
/// The kubelet's clock starts before its signal reaches us.
const EXIT_MARGIN: Duration = Duration::from_secs(1);

/// How a grace period is divided.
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
        let reserve = FULL_RESERVE.min(grace_period / 2);
        let cleanup = cleanup.min(grace_period - reserve);
        let available = grace_period - reserve - cleanup;
        Self { timeout: timeout.map_or(available, |wanted| wanted.min(available)), cleanup, reserve, grace_period }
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
    /// A Worker that has not reported by then is killed, so that the Listener reports.
    pub worker: Time,
    /// The lifecycle ends by then, whatever hangs.
    pub end: Time,
}

impl Deadlines {
    pub fn of(request: Request, timing: Timing, now: Time) -> Self {
        let without_delay =
            |reserve| Timing { timeout: Duration::ZERO, cleanup: Duration::ZERO, reserve, grace_period: reserve };
        let timing = match request {
            Request::Terminate | Request::Interrupt | Request::PreStop | Request::Notice => timing,
            Request::MachineEnds { within } if within < LAST_CHANCE => without_delay(LAST_CHANCE),
            Request::MachineEnds { within } => Timing::new(None, timing.cleanup, Some(within)),
            Request::Abort => without_delay(timing.reserve),
        };
        let margin = (EXIT_MARGIN + CLOSING_TIME).min(timing.reserve / 2);
        let job = now + timing.timeout;
        let abort = job + timing.cleanup;
        let end = now + timing.grace_period - margin;
        let worker = (abort + timing.reserve * 2 / 3).min(end - timing.reserve / 10);
        Self { job, abort, worker, end }
    }

    pub fn earliest(self, other: Self) -> Self {
        Self {
            job: self.job.min(other.job),
            abort: self.abort.min(other.abort),
            worker: self.worker.min(other.worker),
            end: self.end.min(other.end),
        }
    }

    /// For a wait that must leave as much time again to what follows it.
    pub fn halfway_from(self, since: Time) -> Time {
        since + self.end.saturating_sub(since) / 2
    }

    /// Until when the Listener may take to report a killed Worker. The rest is for stopping it.
    pub fn report(self) -> Time {
        self.halfway_from(self.worker)
    }
}
