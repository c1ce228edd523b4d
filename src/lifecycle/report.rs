//! What the lifecycle tells the outside: its reports, its phase, why it ended, and the exit code.

use std::time::Duration;

use super::event::ExitCause;
use super::eviction::Eviction;
use super::loss::Loss;
use super::stop::{PodReading, Request, Schedule};
use super::timeouts::Time;

/// Something that an operator may want to know. No decision depends on a report being delivered.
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
    /// The infrastructure has failed the running job. That holds unless the job's end shows otherwise.
    LossFound(Loss),
    /// The running job has failed, and nothing shows that the infrastructure is to blame.
    FailedByItself,
    JobEnded(JobEnd),
    /// A job message never became a Worker.
    MessageAbandoned {
        waited: Duration,
    },
    /// GitHub ended the job `waited` ago, and the job's Worker is still running.
    WorkerHangs {
        waited: Duration,
    },
    /// A stop request has arrived. `moved` is false for a later request that changes no deadline.
    StopRequested {
        request: Request,
        at: Time,
        schedule: Schedule,
        busy: bool,
        moved: bool,
    },
    /// A stop notice was withdrawn. `schedule` is the schedule of the remaining requests, if there are any.
    NoticeWithdrawn {
        schedule: Option<Schedule>,
        busy: bool,
    },
    /// The Kubernetes API or the node's relay has news of the pod, or the API's answer has become a failure.
    PodRead(Result<PodReading, String>),
    PodEvicted(Eviction),
    /// News of the pod or of the source of notices has changed the stop's deadlines (`moved`), or only their source or
    /// the stop's cause.
    Rescheduled {
        schedule: Schedule,
        busy: bool,
        moved: bool,
    },
    /// A periodic reminder of how long the draining job has left. `left` is None while the job may run until the
    /// kubelet's last call.
    StillDraining {
        left: Option<Duration>,
    },
    CleaningUp {
        left: Duration,
    },
    Aborting,
    /// The Listener exited although the supervisor had not interrupted it.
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
    /// The supervisor has decided by itself to stop the runner. Nothing is about to kill the pod, so a running job has
    /// no deadline.
    Retiring(Reason),
    /// In wrap mode, a stop request is held back while the script registers a runner.
    AwaitingRegistration,
    /// The stop's final deadline has come, and any Worker or Listener that is left is killed.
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

/// Why the runner's life ended, and what became of its registration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Ending {
    pub reason: Reason,
    pub outcome: RegistrationOutcome,
    pub exit_code: u8,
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
    /// Registering was given up. `may_pass` is true after an outage, and false after a refusal that only a change of
    /// settings can fix.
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
    /// A wrapped command has exited 0, though the Listener that it launched never got a session.
    NeverOnline,
    /// The wrapped command has exited. The value is the status for the supervisor to exit with.
    CommandExited(u8),
}

/// What became of the registration.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum RegistrationOutcome {
    NeverRegistered,
    Removed,
    /// The runner was ephemeral, so GitHub removes it after its job.
    Spent,
    AlreadyGone,
    LeftToController,
    LeftToScript,
    /// The registration existed before the supervisor started, and is left in place.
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

pub const EXIT_DONE: u8 = 0;
pub const EXIT_FAILED: u8 = 1;
pub const EXIT_BAD_SETUP: u8 = 2;
/// The Listener's exit code for a runner version that is too old. A single pod that exits with this code makes ARC take
/// the whole scale set down.
pub const EXIT_OUTDATED: u8 = 7;
/// The status of a process that SIGTERM has ended, and that of the official image's `run.sh` after a stop.
pub const EXIT_STOPPED: u8 = 143;

impl Reason {
    /// Whether a later stop request replaces this reason. A retirement never aborts a job, so a retirement must not be
    /// named as the cause of an abort.
    pub fn yields_to_request(&self) -> bool {
        matches!(self, Self::Idle | Self::MaxAge | Self::NoticeWithdrawn)
    }

    /// The exit code that this reason has by itself. A scale set or a wrapped command may call for another, which
    /// `Ending` has.
    pub fn exit_code(&self) -> u8 {
        match self {
            Self::Requested(_) | Self::NoticeWithdrawn | Self::JobDone | Self::RegistrationGone => EXIT_DONE,
            // After any exit code but 0, a scale set would try the same registration again.
            Self::Idle | Self::MaxAge | Self::JobNeverStarted | Self::Lingering | Self::WorkerHung => EXIT_DONE,
            Self::PreparationFailed(_)
            | Self::NeverOnline
            | Self::DockerLost
            | Self::RegistrationFailed { may_pass: true, .. } => EXIT_FAILED,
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
                | ExitCause::NoResources
                | ExitCause::Exception
                | ExitCause::Vanished => EXIT_FAILED,
            },
        }
    }
}
