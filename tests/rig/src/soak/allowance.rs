//! Computes how much time the manual gives a job and its pod. It shares no code with the supervisor's arithmetic.

use std::time::{Duration, Instant};

use super::life::Life;
use super::plan::{Belief, Credential, Entry, Extra, FalseAlarm, Habit, Hook, Plan, Script, Stop};

/// A grace period longer than any stop may take, so that a stop that waits it out counts as a hang.
pub const AMPLE_GRACE: Duration = Duration::from_secs(600);
/// The grace period in the pod's spec, which the API shows and which [`Belief::WrongCopy`] gives to the supervisor.
pub const PODS_OWN_GRACE: Duration = Duration::from_secs(3600);
pub const DOCKERS_GRACE: Duration = Duration::from_secs(10);
const KUBERNETES_GRACE: Duration = Duration::from_secs(30);
/// The least and the most time that the supervisor reserves for aborting and deregistering.
const RESERVE: [Duration; 2] = [Duration::from_secs(3), Duration::from_secs(15)];
/// The least reserve under the kubelet's hook.
const RESERVE_UNDER_THE_HOOK: Duration = Duration::from_secs(4);
/// The time that the supervisor has from the last call.
const AFTER_THE_LAST_CALL: Duration = Duration::from_millis(1600);
/// Without a last call, the supervisor's time ends this long before the SIGKILL that it expects.
const EXIT_MARGIN: Duration = Duration::from_millis(1250);

/// Returns a short grace period that leaves a job at least `allowance` once the reserve is taken off.
pub fn period_that_allows(allowance: Duration) -> Duration {
    allowance + allowance.clamp(RESERVE_UNDER_THE_HOOK, RESERVE[1])
}

impl Stop {
    /// Returns the value of `RUNNER_TERMINATION_GRACE_PERIOD`, if it is set to a duration.
    pub fn copy(&self) -> Option<Duration> {
        match self.belief {
            Belief::TrueCopy => Some(self.time),
            Belief::WrongCopy => Some(PODS_OWN_GRACE),
            Belief::ShortCopy(copy) => Some(copy),
            Belief::NoCopy | Belief::DockerStop | Belief::AsksApi => None,
        }
    }

    /// Returns the grace period that the supervisor is told of, or must assume.
    fn believed(&self) -> Duration {
        match self.belief {
            _ if self.is_withdrawn() => AMPLE_GRACE,
            _ if self.is_told_from_outside() => self.time,
            Belief::NoCopy if self.hook == Some(Hook::KubeletHook) => PODS_OWN_GRACE,
            Belief::DockerStop => DOCKERS_GRACE,
            _ => self.copy().unwrap_or(KUBERNETES_GRACE),
        }
    }

    fn real(&self) -> Duration {
        if self.is_withdrawn() { AMPLE_GRACE } else { self.time }
    }

    fn is_withdrawn(&self) -> bool {
        self.false_alarm == Some(FalseAlarm::NoticeWithdrawn)
    }

    /// Whether a notice or the Kubernetes API gives the deadline. The API and the clouds give a time only to the
    /// second.
    pub fn is_told_from_outside(&self) -> bool {
        self.notice.is_some() || self.belief == Belief::AsksApi
    }

    /// Whether the real or the believed grace period is 30 s or less, which has room for little more than the job's
    /// report.
    pub fn is_tight(&self) -> bool {
        self.real().min(self.believed()) <= KUBERNETES_GRACE
    }

    fn is_under_the_hook(&self) -> bool {
        self.hook == Some(Hook::KubeletHook) && self.false_alarm.is_none()
    }

    pub fn ends_in_the_last_call(&self) -> bool {
        self.is_tight() && self.real() < self.believed() && self.hook == Some(Hook::KubeletHook)
    }

    /// Whether SIGKILL comes before the deadline that the supervisor believes, with nothing to announce it.
    pub fn kills_unwarned(&self) -> bool {
        self.is_tight() && self.real() < self.believed() && self.hook.is_none()
    }
}

impl Plan {
    /// Returns the value of `RUNNER_CLEANUP_TIMEOUT`, if it is set.
    pub fn cleanup(&self) -> Option<Duration> {
        let seconds = match self.stop.timeout {
            _ if self.stop.notice.is_some() => 120,
            // A step with `continue-on-error` is left alone, so the whole cleanup time is waited out.
            Some(_) if self.job_does(Habit::ContinuesOnError) => 2,
            Some(_) | None => 20,
        };
        self.has(Extra::Cleanup).then_some(Duration::from_secs(seconds))
    }

    /// Returns the time from the stop until the supervisor may end the job, or SIGKILL does.
    pub fn time_for_the_job(&self) -> Duration {
        let (stop, period) = (self.stop, self.stop.believed());
        let has_jit_config = matches!(
            self.entry,
            Entry::Managed(Credential::Jit | Credential::JitAndPat) | Entry::Wrapped(Script::OnlyRunSh, _)
        );
        let (share, least) = match stop.is_under_the_hook() {
            true => (period / if has_jit_config { 8 } else { 2 }, RESERVE_UNDER_THE_HOOK),
            false => (period / 2, RESERVE[0]),
        };
        let available = period.saturating_sub(share.clamp(least, RESERVE[1]));
        let most_for_cleanup = if stop.is_told_from_outside() { available / 2 } else { available };
        let allowance = available - self.cleanup().unwrap_or_default().min(most_for_cleanup);
        allowance.min(stop.timeout.unwrap_or(allowance)).min(stop.real())
    }
}

impl Life {
    pub fn jobs_deadline(&self, plan: &Plan) -> Instant {
        self.last_call(plan).unwrap_or(self.stopped_at + plan.time_for_the_job())
    }

    /// Returns the time by which the supervisor must have finished the stop.
    pub fn end_of_its_time(&self, plan: &Plan) -> Instant {
        let stop = plan.stop;
        let rounding = Duration::from_secs(stop.is_told_from_outside().into());
        match self.last_call(plan) {
            Some(last_call) => last_call + AFTER_THE_LAST_CALL,
            None if stop.is_under_the_hook() => self.stopped_at + stop.time.min(stop.believed()) + AFTER_THE_LAST_CALL,
            None => self.stopped_at + stop.real().min(stop.believed().saturating_sub(EXIT_MARGIN + rounding)),
        }
    }

    /// Returns the time of the last call, if there was one. A signal that comes early, because the hook has returned,
    /// is not a last call.
    fn last_call(&self, plan: &Plan) -> Option<Instant> {
        let signal = self.runner.as_ref()?.sigterm_at.filter(|_| plan.stop.ends_in_the_last_call())?;
        (signal >= self.stopped_at + plan.stop.time).then_some(signal)
    }
}
