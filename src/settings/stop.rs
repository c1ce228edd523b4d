//! When and how the runner stops.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use super::reader::Reader;
use super::values::{Limit, Value};
use super::variables::*;
use crate::duration::human;
use crate::lifecycle::timeouts;
use crate::lifecycle::{GracePeriod, Policy, StopLimits, Timing};

pub fn policy(reader: &mut Reader) -> Policy {
    let mut limit = |variable| reader.get::<Limit>(variable).map(|limit| limit.0);
    let pickup_timeout = limit(RUNNER_PICKUP_TIMEOUT).unwrap_or(Some(timeouts::DEFAULT_PICKUP));
    let [idle_timeout, max_age, cleanup] =
        [RUNNER_IDLE_TIMEOUT, RUNNER_MAX_AGE, RUNNER_CLEANUP_TIMEOUT].map(|variable| limit(variable).flatten());
    let (timeout, cleanup) = (reader.get(RUNNER_GRACEFUL_STOP_TIMEOUT), cleanup.unwrap_or_default());
    let grace_period = reader.get(RUNNER_TERMINATION_GRACE_PERIOD).unwrap_or_default();
    // The kubelet gives this variable to every container.
    let outside_kubernetes = reader.raw("KUBERNETES_SERVICE_HOST").is_none();
    let assumed_period =
        (outside_kubernetes && timeout.is_none() && cleanup.is_zero()).then_some(timeouts::DOCKER_GRACE_PERIOD);
    let limits = StopLimits { timeout, cleanup, grace_period, assumed_period };
    if !cleanup.is_zero() && timeout.is_none() && grace_period == GracePeriod::Unset {
        reader.warnings.push(
            "RUNNER_CLEANUP_TIMEOUT has no deadline to count back from, so under `prestop --kubelet` no cleanup step runs; \
             set RUNNER_TERMINATION_GRACE_PERIOD"
                .into(),
        );
    }
    let timing = limits.timing();
    let cut = match timeout {
        Some(wanted) if wanted > timing.timeout => Some(("RUNNER_GRACEFUL_STOP_TIMEOUT", wanted)),
        _ => Some(("RUNNER_CLEANUP_TIMEOUT", cleanup)).filter(|_| {
            timing.timeout.is_zero() && !cleanup.is_zero() && (timeout.is_none() || cleanup > timing.cleanup)
        }),
    };
    if let Some((name, wanted)) = cut {
        reader.warnings.push(format!(
            "{name} is {}, but a grace period of {} leaves a job only {}, and the earlier wins; \
             set terminationGracePeriodSeconds and RUNNER_TERMINATION_GRACE_PERIOD to {}",
            human(wanted),
            human(timing.grace_period),
            human(timing.timeout),
            Timing::new(timeout, cleanup, None).grace_seconds(),
        ));
    }
    // The seed comes from the kernel. Pods that start together share their pid and nearly their time.
    Policy { limits, pickup_timeout, idle_timeout, max_age, seed: RandomState::new().hash_one(()) }
}

impl Value for GracePeriod {
    fn parse(text: &str) -> Result<Self, String> {
        if text.eq_ignore_ascii_case("pod") {
            return Ok(Self::FromPod);
        }
        Duration::parse(text)
            .map(Self::Given)
            .map_err(|accepted| format!("{accepted}; or pod, to ask the Kubernetes API"))
    }

    fn show(&self) -> String {
        self.given().map_or("pod".into(), |period| period.show())
    }
}
