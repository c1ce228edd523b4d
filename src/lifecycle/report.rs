//! What the lifecycle tells of itself: its reports, its phase, and how it ended.

use std::time::Duration;

use super::event::ExitCause;
use super::stop::{PodReading, Request, Schedule};
use super::timeouts::Time;

/// Something that an operator may want to know. Nothing depends on its delivery.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Report {
    Registered,
    RegistrationRetry {
        cause: String,
        delay: Duration,
    },
    Listening,
    /// A Listener's polls for a job are failing.
    Disconnected,
    Reconnected,
    JobStarted,
    JobEnded(JobEnd),
    /// A job message never became a Worker.
    MessageAbandoned {
        waited: Duration,
    },
    /// GitHub ended the job this long ago, and its Worker is still there.
    WorkerHangs {
        waited: Duration,
    },
    /// `moved` is false for a later request that changes no deadline.
    StopRequested {
        request: Request,
        at: Time,
        schedule: Schedule,
        busy: bool,
        moved: bool,
    },
    /// `schedule` is that of the other requests, if there are any.
    NoticeWithdrawn {
        schedule: Option<Schedule>,
        busy: bool,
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
    RegistrationEnded(RegistrationOutcome),
    /// The runner stops by its own decision. Nothing is about to kill the pod, so a job may take its time.
    Retiring(Reason),
    /// In wrap mode, a stop request is held back while the script registers a runner.
    AwaitingRegistration,
    OutOfTime,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct JobEnd {
    pub duration: Duration,
    pub aborted: bool,
    pub reported: bool,
    /// GitHub had ended the job by itself.
    pub dismissed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub reason: Reason,
    pub outcome: RegistrationOutcome,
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
    /// `may_pass` is true after an outage, and false for a refusal that only another setting can cure.
    RegistrationFailed {
        cause: String,
        may_pass: bool,
    },
    /// A notice began the stop, and has since been withdrawn.
    NoticeWithdrawn,
    DockerLost,
    Idle,
    MaxAge,
    /// An ephemeral runner got a job message that never became a job.
    JobNeverStarted,
    /// An ephemeral runner went on listening after its job.
    Lingering,
    /// A Worker had to be killed after GitHub had ended its job.
    WorkerHung,
    /// In wrap mode, with the status to exit with.
    CommandExited(u8),
}

/// What became of the registration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegistrationOutcome {
    NeverRegistered,
    Removed,
    /// GitHub removes an ephemeral runner after its job.
    Spent,
    AlreadyGone,
    LeftToController,
    LeftToScript,
    /// The registration was there at start, and stays.
    Kept,
    LeftBehind {
        cause: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Phase {
    Starting,
    Idle,
    Disconnected,
    Busy,
    Draining,
    Cleanup,
    Aborting,
    Stopping,
    Deregistering,
    Stopped,
}

impl Phase {
    pub const ALL: [Self; 10] = [
        Self::Starting,
        Self::Idle,
        Self::Disconnected,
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
            Self::Disconnected => "disconnected",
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

/// `rerun` and other tools know a lost job by this, so it never changes.
pub const ANNOTATION_PREFIX: &str = "runner-supervisor: ";

pub const EXIT_DONE: u8 = 0;
pub const EXIT_FAILED: u8 = 1;
pub const EXIT_BAD_SETUP: u8 = 2;
/// One pod that exits with it makes ARC take the whole scale set down.
pub const EXIT_OUTDATED: u8 = 7;

impl Reason {
    /// Whether a later request takes this reason's place. A retirement never aborts a job, so it must not get the blame.
    pub fn gives_way(&self) -> bool {
        matches!(self, Self::Idle | Self::MaxAge | Self::NoticeWithdrawn)
    }

    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Requested(_) | Self::NoticeWithdrawn | Self::JobDone | Self::RegistrationGone => EXIT_DONE,
            // After any other code a scale set would try the same registration again.
            Self::Idle | Self::MaxAge | Self::JobNeverStarted | Self::Lingering | Self::WorkerHung => EXIT_DONE,
            Self::PreparationFailed(_) | Self::DockerLost | Self::RegistrationFailed { may_pass: true, .. } => {
                EXIT_FAILED
            }
            Self::CommandExited(status) => *status,
            Self::RegistrationFailed { may_pass: false, .. } => EXIT_BAD_SETUP,
            Self::ListenerExited(cause) => match cause {
                ExitCause::Finished | ExitCause::SessionConflict => EXIT_DONE,
                ExitCause::Outdated => EXIT_OUTDATED,
                ExitCause::Fatal
                | ExitCause::Retryable
                | ExitCause::Updating
                | ExitCause::UnknownCode(_)
                | ExitCause::Signal(_)
                | ExitCause::NotStarted
                | ExitCause::NoResources => EXIT_FAILED,
            },
        }
    }
}
