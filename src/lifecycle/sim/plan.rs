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
pub struct Plan {
    pub policy: Policy,
    pub registration: Registration,
    pub prepare: Reply<Result<(), String>>,
    /// One for each attempt. The last repeats.
    pub register: Vec<Reply<Result<(), Failure>>>,
    pub deregister: Vec<Reply<Result<Removal, Failure>>>,
    pub jobs: Vec<JobPlan>,
    pub requests: Vec<(Time, Request)>,
    pub kubelet: Option<Kubelet>,
    /// How long the Kubernetes API takes to answer, and whether it refuses.
    pub api: Reply<Result<(), String>>,
    pub listener_exits: Vec<(Time, ExitCause)>,
    pub worker_crashes: Vec<Time>,
    /// Each to the oldest Listener that lives.
    pub faults: Vec<(Time, Fault)>,
    /// Jobs come as on GHES.
    pub whole_jobs: bool,
    /// How long a Listener that has been sent a whole job waits for a core.
    pub starved_for: Duration,
    pub listener_hangs: bool,
    /// Job messages wake nobody, as without inotify.
    pub unwatched: bool,
    pub freeze_takes: Duration,
    /// For the Listener to report the job of a Worker that died.
    pub report_takes: Duration,
    /// From the Listener's SIGKILL until its exit is seen. It runs no code meanwhile.
    pub dying_takes: Duration,
    /// How long these steps of the teardown take. The others end at once.
    pub slow_teardown: Vec<(TeardownStep, Duration)>,
    /// Only for wrap mode.
    pub command: Command,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// The Listener will try again in 10 s.
    PollFails {
        registration_unknown: bool,
    },
    GitHubEndsTheJob(Dismissal),
    UnnamedChild {
        there: bool,
    },
    /// The job's steps are these from now on.
    Steps(&'static [RunningStep]),
}

/// A wrapped command.
#[derive(Clone, Debug)]
pub struct Command {
    /// The command first, and then each one's child. The last starts the Listeners.
    pub programs: Vec<Program>,
    /// Each has a home and a registration of its own.
    pub listeners: usize,
    /// GitHub has the runners after half of this time.
    pub configure_takes: Duration,
    /// `RUNNER_DEREGISTER`.
    pub deregister: bool,
    pub gate: Gate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Tini,
    /// It signals its child's whole process group.
    DumbInit,
    /// It stops when its child does, and nothing wakes it.
    Sudo,
    /// As `Sudo`, and it kills its child 2 s after SIGTERM.
    Su,
    Supervisord,
    Shell(Shell),
}

/// It starts its child in the background and waits. Its trap and its next line both deregister, unless it is forgetful.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shell {
    pub trap: bool,
    /// Its `wait` returns 147 for a child that is stopped.
    pub job_control: bool,
    pub forgetful: bool,
    pub then: Then,
}

/// What a shell does after its next line.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Then {
    #[default]
    Exits,
    /// It never ends, and ignores SIGTERM from then on.
    Hangs,
    StartsAgain,
}

/// How the driver keeps Listeners from acquiring a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Lease,
    /// For the control: a way that the Listener's parents notice.
    Sigstop,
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

pub fn reply_to<T: Clone>(attempt: usize, replies: &[Reply<T>]) -> Reply<T> {
    replies[attempt.min(replies.len() - 1)].clone()
}

#[derive(Clone, Copy, Debug)]
pub struct JobPlan {
    pub queued: Time,
    pub pickup: Pickup,
    pub length: Duration,
    pub response: AbortResponse,
}

#[derive(Clone, Copy, Debug)]
pub enum Pickup {
    After(Duration),
    Skipped,
    Never,
}

pub fn job(queued: Time, length: Time, response: AbortResponse) -> JobPlan {
    JobPlan { queued, pickup: Pickup::After(millis(100)), length, response }
}

pub fn ordinary_step(process: u32) -> StepEvidence {
    StepEvidence { running: vec![RunningStep { process, ..RunningStep::default() }], ..StepEvidence::default() }
}

/// What it takes to end the job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum AbortResponse {
    StepDiesOfInterrupt,
    StepNeedsKill,
    WorkerLogsNothing,
    WorkerHangs,
}

impl Default for Plan {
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
            faults: Vec::new(),
            whole_jobs: false,
            starved_for: Duration::ZERO,
            listener_hangs: false,
            unwatched: false,
            freeze_takes: millis(2),
            report_takes: millis(40),
            dying_takes: millis(1),
            slow_teardown: Vec::new(),
            command: Command {
                programs: vec![Program::Shell(Shell::default())],
                listeners: 1,
                configure_takes: secs(1),
                deregister: false,
                gate: Gate::Lease,
            },
        }
    }
}

pub fn received_request(request: Request, at: Time, under_hook: bool) -> ReceivedRequest {
    ReceivedRequest { request, at, under_hook, from_source: false }
}
