//! The scenario that a test gives the simulated world: the jobs, the stop requests, and how long each party takes.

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
    /// The reply to each attempt to register. The last reply is repeated for any further attempts.
    pub register: Vec<Reply<Result<(), Failure>>>,
    pub deregister: Vec<Reply<Result<Removal, Failure>>>,
    pub jobs: Vec<JobPlan>,
    pub requests: Vec<(Time, Request)>,
    pub kubelet: Option<Kubelet>,
    /// How long the Kubernetes API takes to answer, and whether it refuses.
    pub api: Reply<Result<(), String>>,
    /// How long after the kubelet's deletion the node's relay tells the pod of it. None if there is no relay.
    pub relay: Option<Duration>,
    pub listener_exits: Vec<(Time, ExitCause)>,
    pub worker_crashes: Vec<Time>,
    /// Faults, each of which hits the oldest live Listener at the given time.
    pub faults: Vec<(Time, Fault)>,
    /// The job message holds the whole job, as on GHES.
    pub whole_jobs: bool,
    /// How long a Listener that has been sent a whole job waits for a core.
    pub starved_for: Duration,
    /// The Listener exits neither on SIGINT nor after an ephemeral runner's job.
    pub listener_hangs: bool,
    /// Job messages do not wake the supervisor, as when inotify is unavailable.
    pub unwatched: bool,
    pub freeze_takes: Duration,
    /// How long the Listener takes to report the job of a Worker that died.
    pub report_takes: Duration,
    /// The time from a Listener's launch until it catches SIGINT.
    pub start_takes: Duration,
    /// The time from the Listener's SIGKILL until its exit is seen. The Listener runs no code meanwhile.
    pub dying_takes: Duration,
    /// How long these steps of the teardown take. All other steps end at once.
    pub slow_teardown: Vec<(TeardownStep, Duration)>,
    /// The wrapped command, which only wrap mode uses.
    pub command: Command,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// A poll for a job fails, and the Listener will try again in 10 s.
    PollFails {
        registration_unknown: bool,
    },
    /// The Listener logs that GitHub no longer has the runner, and has not exited yet.
    RegistrationDeleted,
    GitHubEndsTheJob(Dismissal),
    UnnamedChild {
        there: bool,
    },
    /// The job's running steps change to this list.
    Steps(&'static [RunningStep]),
}

/// A wrapped command.
#[derive(Clone, Debug)]
pub struct Command {
    /// The chain of programs, starting with the command. Each program is the parent of the next, and the last program
    /// starts the Listeners.
    pub programs: Vec<Program>,
    /// How many Listeners are started. Each Listener has its own home and registration.
    pub listeners: usize,
    /// How long `config.sh` takes. The runners are registered at GitHub after half of this time.
    pub configure_takes: Duration,
    /// The first Listener exits for a self-update, and `run.sh` or `runsvc.sh` relaunches it after this pause.
    pub relaunch_after: Option<Duration>,
    /// `RUNNER_DEREGISTER`.
    pub deregister: bool,
    pub gate: Gate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Program {
    Tini,
    /// dumb-init signals its child's whole process group.
    DumbInit,
    /// `sudo` stops itself when its child is stopped, and nothing resumes it.
    Sudo,
    /// `su` behaves like `Sudo`, and also kills its child 2 s after SIGTERM.
    Su,
    Supervisord,
    Shell(Shell),
}

/// A shell script that starts its child in the background and waits. Both the script's trap and its "next line", the
/// line after the `wait`, deregister the runner, unless `forgetful` is set.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Shell {
    pub trap: bool,
    /// The shell has job control, so its `wait` returns 147 for a child that is stopped.
    pub job_control: bool,
    pub forgetful: bool,
    pub then: Then,
}

/// What a shell does after the line that follows its `wait`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Then {
    #[default]
    Exits,
    /// The shell never exits, and ignores SIGTERM from then on.
    Hangs,
    StartsAgain,
}

/// How the driver keeps Listeners from acquiring a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Gate {
    Lease,
    /// SIGSTOP, which the Listener's parents notice. Only the control test uses this, to show why wrap mode needs the
    /// lease.
    Sigstop,
}

/// A kubelet that stops the pod. Its SIGKILL ends the simulation.
#[derive(Clone, Copy, Debug)]
pub struct Kubelet {
    pub at: Time,
    /// The pod's `terminationGracePeriodSeconds`.
    pub spec: Duration,
    /// The grace period that this stop actually grants.
    pub grace: Duration,
    pub has_hook: bool,
    /// Whether the stop is a deletion. This is false for the kubelet's own evictions, which the API does not show.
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

/// A reply's delay and its value. None stands for a reply that never comes.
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

/// How a job responds to an abort, and so which signal is needed to end the job.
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
                in_scale_set: false,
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
            relay: None,
            listener_exits: Vec::new(),
            worker_crashes: Vec::new(),
            faults: Vec::new(),
            whole_jobs: false,
            starved_for: Duration::ZERO,
            listener_hangs: false,
            unwatched: false,
            freeze_takes: millis(2),
            report_takes: millis(40),
            start_takes: millis(200),
            dying_takes: millis(1),
            slow_teardown: Vec::new(),
            command: Command {
                programs: vec![Program::Shell(Shell::default())],
                listeners: 1,
                configure_takes: secs(1),
                relaunch_after: None,
                deregister: false,
                gate: Gate::Lease,
            },
        }
    }
}

pub fn received_request(request: Request, at: Time, under_hook: bool) -> ReceivedRequest {
    ReceivedRequest { request, at, under_hook, from_source: false }
}
