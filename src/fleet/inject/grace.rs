//! Sets and checks the pod's grace period, and the supervisor's copy of it in `RUNNER_TERMINATION_GRACE_PERIOD`.

use std::time::Duration;

use serde_json::json;

use super::pod::RunnerPod;
use super::{container, hook};
use crate::fleet::manifest::Remark;
use crate::lifecycle::{PeriodEnd, Timing};
use crate::os::duration::{self, human};
use crate::os::secret::quote;

pub const FIELD: &str = "terminationGracePeriodSeconds";
pub const KUBERNETES_DEFAULT: u64 = 30;
const COPY: &str = "RUNNER_TERMINATION_GRACE_PERIOD";
const TIMEOUT: &str = "RUNNER_GRACEFUL_STOP_TIMEOUT";
const CLEANUP: &str = "RUNNER_CLEANUP_TIMEOUT";

/// Sets the pod's grace period and the supervisor's copy to the same value, and returns it in seconds. The value is the
/// pod's own choice, or else the copy, or else `usual`.
pub fn add(pod: &mut RunnerPod, usual: Duration) -> Result<u64, Remark> {
    let copy = setting(pod, COPY).map(whole_seconds);
    let seconds = chosen(pod).or(copy).unwrap_or(whole_seconds(usual));
    let post_starts = pod.slots().into_iter().map(|slot| pod.container(slot).at(&["lifecycle", "postStart", "sleep"]));
    if let Some(sleep) = post_starts.into_iter().find(|sleep| sleep.get("seconds").count() > Some(seconds)) {
        return Err(sleep.remark(format!(
            "Kubernetes refuses a hook that sleeps for longer than the grace period of {seconds} s; set {FIELD}"
        )));
    }
    if pod.spec().get(FIELD).count() != Some(seconds) {
        pod.spec_mut().set(FIELD, json!(seconds));
    }
    if copy != Some(seconds) && !asks_the_api(pod) && !container::variable_is_hidden(pod.runner(), COPY) {
        if let Some(old) = container::variable(pod.runner(), COPY) {
            pod.notes.push(format!("{COPY} was {}, and is now the pod's {seconds}", quote(old)));
        }
        container::set_variable(pod.runner_mut(), COPY, &seconds.to_string());
    }
    Ok(seconds)
}

pub fn faults(pod: &RunnerPod) -> Vec<String> {
    let (mut faults, seconds) = (Vec::new(), seconds(pod));
    match (container::variable(pod.runner(), COPY), setting(pod, COPY).map(whole_seconds)) {
        (_, Some(copy)) if copy != seconds => faults.push(format!(
            "the grace period disagrees: {COPY} is {copy} s, but {FIELD} is {seconds}, so a job {}; make them equal",
            if copy > seconds { "is killed before its steps' results are saved" } else { "is ended too early" }
        )),
        (Some(text), None) if !asks_the_api(pod) && !container::variable_is_hidden(pod.runner(), COPY) => {
            faults.push(format!("{COPY} is {}, which the supervisor cannot read; set it to {seconds}", quote(text)));
        }
        (_, None) if chosen(pod).is_none() => faults.push(format!(
            "the pod has Kubernetes' grace period of {KUBERNETES_DEFAULT} s, so a longer job is lost; \
             set {FIELD} to the longest job that should survive"
        )),
        _ => {}
    }
    if timing(pod).reserve == timing(pod).grace_period {
        faults.push(format!(
            "a grace period of {seconds} s leaves a job no time; set {FIELD} to the longest job that should survive"
        ));
    }
    if asks_the_api(pod) && pod.spec().get("automountServiceAccountToken").is_false() {
        faults.push(format!("{COPY} is pod, but the pod has no token for the API; set automountServiceAccountToken"));
    }
    if let Some(timeout) = setting(pod, TIMEOUT).filter(|timeout| *timeout > timing(pod).timeout) {
        faults.push(format!(
            "{TIMEOUT} is {}, but a grace period of {seconds} s leaves a job only {}; set {FIELD} to {}",
            human(timeout),
            human(timing(pod).timeout),
            Timing::new(Some(timeout), setting(pod, CLEANUP).unwrap_or_default(), None).grace_seconds(),
        ));
    }
    faults
}

pub fn seconds(pod: &RunnerPod) -> u64 {
    pod.spec().get(FIELD).count().unwrap_or(KUBERNETES_DEFAULT)
}

/// How the supervisor will divide the pod's grace period.
pub fn timing(pod: &RunnerPod) -> Timing {
    let period = Duration::from_secs(seconds(pod)).min(crate::os::duration::LONGEST);
    // ARC's controller adds the JIT config to each pod of a scale set.
    let has_jit_config = pod.in_scale_set() || container::has_variable(pod.runner(), container::JIT_CONFIG);
    let end =
        if hook::begins_the_drain(pod.runner()) { PeriodEnd::LastCall { has_jit_config } } else { PeriodEnd::Kill };
    Timing::of(setting(pod, TIMEOUT), setting(pod, CLEANUP).unwrap_or_default(), period, end)
}

/// Returns the grace period that the user chose, if any. In an object from the API server, 30 counts as no choice,
/// because the default that the server fills in cannot be told from a choice of 30.
fn chosen(pod: &RunnerPod) -> Option<u64> {
    pod.spec().get(FIELD).count().filter(|seconds| !(pod.from_the_server && *seconds == KUBERNETES_DEFAULT))
}

fn asks_the_api(pod: &RunnerPod) -> bool {
    container::variable(pod.runner(), COPY).is_some_and(|text| text.eq_ignore_ascii_case("pod"))
}

fn setting(pod: &RunnerPod, name: &str) -> Option<Duration> {
    duration::parse(container::variable(pod.runner(), name)?.trim()).ok()
}

fn whole_seconds(duration: Duration) -> u64 {
    duration.as_secs_f64().ceil() as u64
}
