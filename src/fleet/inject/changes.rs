//! All of `inject`'s changes to one pod, in their order.

use std::time::Duration;

use super::binary::{self, Delivery};
use super::pod::RunnerPod;
use super::{dind, grace, hook, job_pod, launch, legacy, relay, settings, sidecars, state_dir};
use crate::fleet::manifest::Remark;

pub struct Injection {
    pub image: String,
    pub delivery: Delivery,
    /// The supervisor's path in the runner's own image, if that image has it.
    pub binary: Option<String>,
    /// The grace period for a pod that does not set its own.
    pub grace_period: Duration,
    /// The names and values of variables for every runner.
    pub settings: Vec<(String, String)>,
    /// Whether each node has a relay.
    pub has_relay: bool,
}

pub fn add_supervisor(pod: &mut RunnerPod, injection: &Injection) -> Result<(), Remark> {
    binary::update_image(pod, &injection.image);
    let supervisor = launch::add(pod, injection.binary.as_deref().unwrap_or(binary::PATH))?;
    relay::remove_if_unwanted(pod, injection.has_relay, &injection.settings);
    settings::add(pod, &injection.settings);
    dind::announce(pod);
    relay::add(pod, injection.has_relay);
    let grace_seconds = grace::add(pod, injection.grace_period)?;
    hook::add(pod, &supervisor);
    legacy::add(pod, grace_seconds);
    job_pod::add(pod, grace_seconds, &injection.image)?;
    sidecars::hold(pod);
    binary::add_where_used(pod, &injection.image, injection.delivery)?;
    state_dir::share(pod)
}
