//! What goes into the lifecycle.

use std::time::Duration;

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event {
    /// The supervisor has started, or the time given by `Lifecycle::wake_at` has come.
    Tick,
    StopRequested(Request),
    /// Comes before each request: whether a `prestop --kubelet` is alive and waiting at that moment.
    HookSeen {
        waits: bool,
    },
    /// Answers `Action::ReadPod`.
    PodRead(Result<PodReading, String>),
    /// Ends `Task::Prepare`.
    Prepared(Result<(), String>),
    /// Ends `Task::Register`.
    Registered(Result<Registration, Setback>),
    /// Answers `Action::Look`. Also comes unasked, whenever the evidence may have changed.
    Observed(Evidence),
    /// Ends `Task::Freeze`: what was seen while the Listener could not move.
    Frozen(Evidence),
    ListenerExited(ListenerExit),
    /// In wrap mode, with the status that a shell would report.
    CommandExited(u8),
    /// The docker daemon that start-up waited for has gone, or is back.
    Docker {
        answers: bool,
    },
    /// Ends `Task::AwaitUpdate`.
    UpdateFinished,
    /// Ends `Task::Deregister`.
    Deregistered(Result<Removal, Setback>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// SIGTERM.
    Terminate,
    /// SIGINT. A second one counts as `Abort`.
    Interrupt,
    PreStop,
    /// `prestop --kubelet`, whose process started this long ago.
    KubeletHook {
        age: Duration,
    },
    /// A SIGTERM while the kubelet's hook waits: the grace period is over, and SIGKILL is 2 s away.
    /// The lifecycle concludes this itself.
    LastCall,
    /// A stop notice that names no time.
    Notice,
    MachineEnds {
        within: Duration,
    },
    /// SIGQUIT.
    Abort,
}

/// What the Kubernetes API says of our own pod.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodReading {
    /// `terminationGracePeriodSeconds`.
    pub period: Duration,
    pub deletion: Option<Deletion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deletion {
    /// What this deletion grants, which may be more or less than the pod's own grace period.
    pub period: Duration,
    /// What remains of that, by the API server's clock.
    pub left: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registration {
    pub ephemeral: bool,
    pub owner: Owner,
}

/// Whose duty it is to remove a registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Supervisor,
    /// It came as a JIT config, with no credential.
    Controller,
    /// It was there at start.
    User,
}

/// Why one attempt to register or deregister failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Setback {
    /// Another attempt may work, after `wait` if the server named one.
    Passing {
        cause: String,
        wait: Option<Duration>,
    },
    Final {
        cause: String,
    },
}

impl Setback {
    pub fn passing(cause: impl Into<String>) -> Self {
        Self::Passing { cause: cause.into(), wait: None }
    }

    pub fn last(cause: impl Into<String>) -> Self {
        Self::Final { cause: cause.into() }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    /// GitHub does not have the runner.
    Absent,
}

/// What the pod itself shows of the runner's work.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Evidence {
    /// There is a Listener. In wrap mode this is the only news of its coming and going.
    pub listener: bool,
    /// This launch of the Listener has a session.
    pub listening: bool,
    /// The number of a job message that has neither become a Worker nor been skipped.
    pub message: Option<u32>,
    /// The number of the last job message, whatever became of it.
    pub last_message: Option<u32>,
    /// How many Workers have started, over all launches.
    pub workers_started: u32,
    /// The last of them.
    pub worker: WorkerState,
    pub step: Step,
}

/// What a live Worker is doing, as far as a cleanup is concerned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Step {
    /// Ending this process fails the job, which then runs its cleanup steps.
    Ordinary { process: u32 },
    /// No step, a cleanup step, or one whose failure the job would pass over.
    #[default]
    Spared,
    /// A step has just failed, and the job passes over it.
    Forgiven,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum WorkerState {
    Alive(Cancellation),
    /// Gone with no sign of a report, which is then the Listener's to make.
    Unreported,
    /// Gone, and its job's result was sent. Also stands for no Worker yet.
    #[default]
    Reported,
}

/// Whether the Worker knows that its job is cancelled. Until it does, a step that exits 0 is a success.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cancellation {
    NotYet,
    Underway,
    /// Its log cannot tell.
    Unknown,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ListenerExit {
    pub cause: ExitCause,
    /// GitHub has dropped the registration, as far as the Listener's log and files show.
    pub registration_gone: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ExitCause {
    Finished,
    Fatal,
    Retryable,
    Updating,
    SessionConflict,
    Outdated,
    UnknownCode(i32),
    Signal(i32),
    NotStarted,
}
