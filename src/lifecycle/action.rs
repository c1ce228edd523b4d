//! What comes out of the lifecycle.

use std::time::Duration;

use super::{ExitCause, PodReading, Request, Schedule};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Action {
    /// At most one task runs at a time. Each ends with an event.
    Start(Task),
    /// Drops the running task, with any process that it started. Its event does not come.
    CancelTask,
    Launch,
    /// Read the evidence now.
    Look,
    /// Ask the Kubernetes API for the pod's grace period, beside any task. It replaces a question that is still open.
    ReadPod,
    /// Tell the job why it is ended. Comes just before the signal that ends it.
    Annotate(Annotation),
    Signal(Signal),
    Report(Report),
    /// Put the registration files away and let the sidecars go. Comes once, last.
    Release(Ending),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Task {
    Prepare,
    Register,
    /// SIGSTOP the Listener and any script above it, wait until it stands still, and look.
    Freeze,
    AwaitUpdate,
    Deregister,
}

/// The way by which the reason reaches GitHub.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Annotation {
    /// With the results of the steps, which the Worker sends.
    ByWorker,
    /// With the Listener's report for a killed Worker, which has no results of steps.
    ByListener,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Signal {
    InterruptListener,
    ThawListener,
    KillListener,
    /// SIGKILL to the running step's own process, so that it cannot exit 0, and SIGINT to the rest of it.
    EndStep,
    /// What is left of that step, and of no later one.
    KillEndedStep,
    CancelWorker,
    InterruptSteps,
    KillSteps,
    /// The Worker first, then its steps.
    KillWorker,
    /// In wrap mode: the signal of a request, passed on to the command.
    Forward(Request),
    /// In wrap mode: let the Listener's ancestors go on.
    ThawScript(Farewell),
}

/// Whether the script gets SIGTERM before it goes on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Farewell {
    None,
    /// Only if it has a trap for it and is still registered. A script with no trap would die before
    /// its own deregistration, and ARC's trap waits for ever for a `.runner` that is gone.
    IfTrapped,
    Always,
}

/// Something that an operator may want to know. Nothing depends on its delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Registered,
    RegistrationRetry {
        cause: String,
        delay: Duration,
    },
    Listening,
    JobStarted,
    JobEnded(JobEnd),
    /// A job message never became a Worker.
    MessageAbandoned {
        waited: Duration,
    },
    /// `moved` is false for a later request that changes no deadline.
    StopRequested {
        request: Request,
        schedule: Schedule,
        busy: bool,
        moved: bool,
    },
    /// The Kubernetes API has given another answer than the last time.
    PodRead(Result<PodReading, String>),
    /// That answer has changed the stop's deadlines, or only confirmed them.
    Rescheduled {
        schedule: Schedule,
        busy: bool,
        moved: bool,
    },
    /// `left` is None while the job may run until the kubelet's last call.
    StillDraining {
        left: Option<Duration>,
    },
    CleaningUp {
        left: Duration,
    },
    Aborting,
    /// The Listener exited unasked.
    ListenerExited {
        cause: ExitCause,
        job_goes_on: bool,
    },
    Relaunching {
        attempt: u32,
        of: u32,
    },
    DeregistrationRetry {
        cause: String,
        delay: Duration,
    },
    RegistrationEnded(Fate),
    /// The runner stops by its own decision. Nothing is about to kill the pod, so a job may take its time.
    Retiring(Reason),
    OutOfTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobEnd {
    pub duration: Duration,
    pub aborted: bool,
    pub reported: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub reason: Reason,
    pub fate: Fate,
}

/// Why the runner's life ended.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Reason {
    Requested(Request),
    /// An ephemeral runner has had its job.
    JobDone,
    RegistrationGone,
    ListenerExited(ExitCause),
    PreparationFailed(String),
    RegistrationFailed(String),
    DockerLost,
    Idle,
    MaxAge,
    /// An ephemeral runner got a job message that never became a job.
    JobNeverStarted,
    /// An ephemeral runner went on listening after its job.
    Lingering,
    /// In wrap mode, with the status to exit with.
    CommandExited(u8),
}

/// What became of the registration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Fate {
    NeverRegistered,
    Removed,
    /// GitHub removes an ephemeral runner after its job.
    Spent,
    AlreadyGone,
    LeftToController,
    LeftToScript,
    /// It was there at start.
    Kept,
    LeftBehind {
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Idle,
    Busy,
    Draining,
    Cleanup,
    Aborting,
    Stopping,
    Deregistering,
    Stopped,
}

impl Phase {
    pub const ALL: [Self; 9] = [
        Self::Starting,
        Self::Idle,
        Self::Busy,
        Self::Draining,
        Self::Cleanup,
        Self::Aborting,
        Self::Stopping,
        Self::Deregistering,
        Self::Stopped,
    ];

    pub fn has_job(self) -> bool {
        matches!(self, Self::Busy | Self::Draining | Self::Cleanup | Self::Aborting)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Starting => "starting",
            Self::Idle => "idle",
            Self::Busy => "busy",
            Self::Draining => "draining",
            Self::Cleanup => "cleanup",
            Self::Aborting => "aborting",
            Self::Stopping => "stopping",
            Self::Deregistering => "deregistering",
            Self::Stopped => "stopped",
        }
    }
}

pub const EXIT_DONE: u8 = 0;
pub const EXIT_FAILED: u8 = 1;
pub const EXIT_BAD_SETUP: u8 = 2;
/// One pod that exits with it makes ARC take the whole scale set down.
pub const EXIT_OUTDATED: u8 = 7;

impl Reason {
    /// Whether a later request takes its place. These never abort a job, so they must not get the blame.
    pub fn gives_way(&self) -> bool {
        matches!(self, Self::Idle | Self::MaxAge)
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Requested(_) | Self::JobDone | Self::RegistrationGone => EXIT_DONE,
            // Anything else would make a scale set try the same registration again.
            Self::Idle | Self::MaxAge | Self::JobNeverStarted | Self::Lingering => EXIT_DONE,
            Self::PreparationFailed(_) | Self::DockerLost => EXIT_FAILED,
            Self::CommandExited(status) => *status,
            Self::RegistrationFailed(_) => EXIT_BAD_SETUP,
            Self::ListenerExited(cause) => match cause {
                ExitCause::Finished | ExitCause::SessionConflict => EXIT_DONE,
                ExitCause::Outdated => EXIT_OUTDATED,
                ExitCause::Fatal
                | ExitCause::Retryable
                | ExitCause::Updating
                | ExitCause::UnknownCode(_)
                | ExitCause::Signal(_)
                | ExitCause::NotStarted => EXIT_FAILED,
            },
        }
    }
}
