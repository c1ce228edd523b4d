//! Describes how much time a stop gives a job and where that figure comes from, as sentences for people and as names
//! for JSON.

use std::time::Duration;

use super::storage_texts::eviction_advice;
use crate::lifecycle::{DeadlineSource, GracePeriod, PodReading, Schedule, StopLimits, Timing};
use crate::os::duration::human;

const HOOK: &str = "the preStop hook `runner-supervisor prestop --kubelet`";

/// What is known of the grace period.
#[derive(Clone, Debug)]
pub struct GraceView {
    pub period: Option<Duration>,
    pub source: DeadlineSource,
    /// Why the last read of the pod from the Kubernetes API failed, if it did.
    pub problem: Option<String>,
}

impl GraceView {
    pub fn of(setting: GracePeriod) -> Self {
        let period = setting.given();
        Self { period, source: period.map_or(DeadlineSource::Assumed, |_| DeadlineSource::Setting), problem: None }
    }

    pub fn update(&mut self, answer: &Result<PodReading, String>) {
        self.problem = answer.clone().err();
        match answer {
            Ok(PodReading { deletion: Some(deletion), .. }) => {
                (self.period, self.source) = (Some(deletion.period), DeadlineSource::Deletion)
            }
            Ok(PodReading { period, .. }) => (self.period, self.source) = (Some(*period), DeadlineSource::Pod),
            Err(_) => {}
        }
    }
}

/// A sentence on how much time a job will get after a stop request. A container cannot see whether it has a preStop
/// hook, so each sentence must be true both with and without `prestop --kubelet`.
pub fn describe_limits(limits: StopLimits) -> String {
    let timing = limits.timing();
    let (timeout, needed) = (human(timing.timeout), timing.grace_seconds());
    match (limits.grace_period, limits.timeout) {
        (GracePeriod::Given(period), _) => {
            let under_the_hook = human(Timing::of(limits.timeout, limits.cleanup, period, limits.last_call()).timeout);
            let otherwise =
                if under_the_hook == timeout { String::new() } else { format!(", or {under_the_hook} under the hook") };
            format!(
                "after a stop request a job gets up to {timeout}{otherwise}, of a grace period of {}; if the real one is shorter, \
                 only {HOOK} gets the job reported",
                human(period)
            )
        }
        (GracePeriod::FromPod, _) => format!(
            "a job's time after a stop request follows from the pod's grace period, which the Kubernetes API is asked for; \
             if the kubelet gives less, only {HOOK} gets the job reported"
        ),
        (GracePeriod::Unset, Some(_)) => format!(
            "after a stop request a job gets up to {timeout}; without {HOOK}, \
             the pod needs terminationGracePeriodSeconds of at least {needed}"
        ),
        (GracePeriod::Unset, None) if limits.assumed_period.is_some() => format!(
            "outside Kubernetes a stop is taken to last {}, as Docker's does, of which a job gets {timeout}; \
             for more, raise the container's stop timeout, and set RUNNER_TERMINATION_GRACE_PERIOD to the same",
            human(timing.grace_period)
        ),
        (GracePeriod::Unset, None) => format!(
            "with {HOOK}, a job gets the pod's whole grace period{}; without it a job gets {timeout}, \
             and the pod needs terminationGracePeriodSeconds of at least {needed}",
            if limits.cleanup.is_zero() { "" } else { " and no cleanup" }
        ),
    }
}

/// Advice for the log when a job runs out of time: what set its deadline, and what would have given it longer.
pub fn advice(schedule: Schedule) -> String {
    if let Some(eviction) = schedule.eviction {
        return eviction_advice(eviction);
    }
    match schedule.source {
        DeadlineSource::Assumed => {
            format!("The grace period is not known. For longer jobs add {HOOK}, or set RUNNER_TERMINATION_GRACE_PERIOD")
        }
        DeadlineSource::Timeout => {
            "For longer jobs raise RUNNER_GRACEFUL_STOP_TIMEOUT, and the grace period with it".into()
        }
        DeadlineSource::Setting => {
            "For longer jobs raise the grace period, and RUNNER_TERMINATION_GRACE_PERIOD with it".into()
        }
        DeadlineSource::Pod => "For longer jobs raise terminationGracePeriodSeconds".into(),
        DeadlineSource::Deletion | DeadlineSource::LastCall => {
            "For longer jobs raise terminationGracePeriodSeconds, or the limit of whatever stopped the pod with less"
                .into()
        }
        DeadlineSource::Notice => "The machine is going away, which no setting can delay".into(),
        DeadlineSource::SpotWarning => {
            "The source of stop notices does not answer, so the job had only a spot machine's warning; see that the \
             relay runs on this node, and that pods can reach it"
                .into()
        }
        DeadlineSource::Abort => "SIGQUIT or a second SIGINT asked for that".into(),
    }
}

/// The name of a deadline's source in events and in the status. Names may be added, but never removed or changed.
pub fn source_name(source: DeadlineSource) -> &'static str {
    match source {
        DeadlineSource::Assumed => "assumed",
        DeadlineSource::Timeout => "timeout",
        DeadlineSource::Setting => "setting",
        DeadlineSource::Pod => "pod",
        DeadlineSource::Deletion => "deletion",
        DeadlineSource::LastCall => "last_call",
        DeadlineSource::Notice => "notice",
        DeadlineSource::SpotWarning => "spot_warning",
        DeadlineSource::Abort => "abort",
    }
}
