//! What a story sets up for the simulated world to play: the jobs, the stops, and how long each party takes.

use std::time::Duration;

use crate::lifecycle::*;

pub const HOUR: Duration = Duration::from_secs(3600);

pub fn secs(seconds: u64) -> Duration {
    Duration::from_secs(seconds)
}

pub fn millis(millis: u64) -> Duration {
    Duration::from_millis(millis)
}

#[derive(Clone, Debug)]
pub struct Script {
    pub policy: Policy,
    pub registration: Registration,
    pub prepare: Reply<Result<(), String>>,
    /// One for each attempt. The last repeats.
    pub register: Vec<Reply<Result<(), Setback>>>,
    pub deregister: Vec<Reply<Result<Removal, Setback>>>,
    pub jobs: Vec<JobPlan>,
    pub requests: Vec<(Time, Request)>,
    pub kubelet: Option<Kubelet>,
    /// How long the Kubernetes API takes to answer, and whether it refuses.
    pub api: Reply<Result<(), String>>,
    pub listener_exits: Vec<(Time, ExitCause)>,
    pub worker_crashes: Vec<Time>,
    pub listener_deaf: bool,
    /// Job messages wake nobody, as without inotify.
    pub unwatched: bool,
    pub freeze_takes: Duration,
    /// For the Listener to report the job of a Worker that died.
    pub report_takes: Duration,
    /// From the Listener's SIGKILL until its exit is seen. It runs no code meanwhile.
    pub dying_takes: Duration,
}

/// A kubelet that stops the pod. Its SIGKILL ends the story.
#[derive(Clone, Copy, Debug)]
pub struct Kubelet {
    pub at: Time,
    /// The pod's `terminationGracePeriodSeconds`.
    pub spec: Duration,
    /// What this stop really gives.
    pub grace: Duration,
    pub has_hook: bool,
    /// False for the kubelet's own evictions, which the API does not show.
    pub is_deletion: bool,
}

impl Kubelet {
    pub fn sigterm_at(self) -> Time {
        if self.has_hook { self.at + self.grace } else { self.at }
    }

    pub fn sigkill_at(self) -> Time {
        (self.at + self.grace).max(self.sigterm_at() + secs(2))
    }
}

/// After how long, and what. None never comes.
pub type Reply<T> = Option<(Duration, T)>;

#[derive(Clone, Copy, Debug)]
pub struct JobPlan {
    pub queued: Time,
    pub pickup: Pickup,
    pub length: Duration,
    pub temper: Temper,
}

#[derive(Clone, Copy, Debug)]
pub enum Pickup {
    After(Duration),
    Skipped,
    Never,
}

/// What it takes to end the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Temper {
    StepDiesOfInterrupt,
    StepNeedsKill,
    WorkerLogsNothing,
    WorkerHangs,
}

impl Default for Script {
    fn default() -> Self {
        Self {
            policy: Policy {
                limits: StopLimits::default(),
                pickup_timeout: Some(secs(600)),
                idle_timeout: None,
                max_age: None,
                seed: 1,
            },
            registration: Registration { ephemeral: false, owner: Owner::Supervisor },
            prepare: Some((Duration::ZERO, Ok(()))),
            register: vec![Some((secs(1), Ok(())))],
            deregister: vec![Some((secs(1), Ok(Removal::Removed)))],
            jobs: Vec::new(),
            requests: Vec::new(),
            kubelet: None,
            api: Some((millis(20), Ok(()))),
            listener_exits: Vec::new(),
            worker_crashes: Vec::new(),
            listener_deaf: false,
            unwatched: false,
            freeze_takes: millis(2),
            report_takes: millis(40),
            dying_takes: millis(1),
        }
    }
}
