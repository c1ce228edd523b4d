//! The inputs of the lifecycle in either mode: its policy, its events, and the types that the events carry.

use std::time::Duration;

use super::eviction::Eviction;
use super::evidence::RunnerId;
use super::loss::Loss;
use super::stop::{PodReading, ReceivedRequest, StopLimits};
use super::timeouts;

/// The settings that the lifecycle's decisions depend on.
#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub limits: StopLimits,
    pub pickup_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub max_age: Option<Duration>,
    /// The pod belongs to an ARC scale set, whose controller acts on the exit code.
    pub in_scale_set: bool,
    /// Seeds the jitter of retries and retirements.
    pub seed: u64,
}

/// Something that has happened. `Own` is the type of the events that are specific to the mode.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<Own> {
    /// The supervisor has started, or the time given by `Lifecycle::wake_at` has come.
    Tick,
    StopRequested(ReceivedRequest),
    /// The source of stop notices has withdrawn the notice that it gave earlier.
    NoticeWithdrawn,
    /// The supervisor received the signal with this number, which is not a stop request.
    OtherSignal(i32),
    /// The Kubernetes API's answer to `Action::ReadPod`, or why the call failed.
    PodRead(Result<PodReading, String>),
    /// The node's relay has seen the pod's deletion. That starts no stop, but sets the deadline of the kubelet's.
    PodDeleted(PodReading),
    /// The relay has seen that the kubelet is evicting the pod. That starts no stop either.
    PodEvicted(Eviction),
    /// The source of notices has stopped answering, on a machine that may go `warning` after an eviction. None says that
    /// the source answers again.
    NoticesSilent {
        warning: Option<Duration>,
    },
    Job(RunnerId, JobEvent),
    Own(Own),
    /// The step that `Action::TearDown` began has finished.
    TornDown(TeardownStep),
}

/// Something that has happened to a running job. The job waits for the lifecycle's answer to each of these.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum JobEvent {
    /// A step's own process has exited. `failed` is false where its status could not be read.
    StepEnded { process: u32, failed: bool },
    /// The answer to `RunnerAction::AskWitnesses`, with the likeliest loss first.
    Witnessed(Vec<Loss>),
    /// The Worker has uploaded its logs and is about to report, and no step has carried the job's annotation.
    ReportLacksAnnotation,
}

/// What has become of the docker daemon that the runner's jobs are to use.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum DockerState {
    Answers,
    /// A wrapped command has started a Listener before the daemon has answered. `left` is what remains of the time that
    /// the settings give the daemon, and `failure` is what to report if it does not come.
    Awaited {
        left: Duration,
        failure: String,
    },
    Gone,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Registration {
    pub ephemeral: bool,
    pub owner: Owner,
}

/// Who is responsible for removing a registration.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Owner {
    Supervisor,
    /// The registration came as a JIT config, and the supervisor has no credential.
    Controller,
    /// The registration already existed when the supervisor started.
    User,
}

/// Why one attempt to register or deregister failed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Failure {
    /// Another attempt may work. `wait` is the delay that the server asked for, if any.
    Transient {
        cause: String,
        wait: Option<Duration>,
    },
    Permanent {
        cause: String,
    },
}

impl Failure {
    pub fn transient(cause: impl Into<String>) -> Self {
        Self::Transient { cause: cause.into(), wait: None }
    }

    pub fn permanent(cause: impl Into<String>) -> Self {
        Self::Permanent { cause: cause.into() }
    }
}

/// The result of a successful attempt to deregister.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Removal {
    Removed,
    /// GitHub does not have the runner.
    Absent,
}

/// How a Listener ended.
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
    /// The Listener could not be started, because the system was out of processes, file descriptors or memory.
    NoResources,
    /// The Listener's log ends with an exception, and does not give the exit code.
    Exception,
    /// The Listener's log shows no exit at all.
    Vanished,
}

impl ExitCause {
    /// Whether the Listener died without closing its session.
    pub fn is_crash(self) -> bool {
        matches!(self, Self::UnknownCode(_) | Self::Signal(_) | Self::Vanished)
    }
}

/// One step of the teardown, which runs between the end of the runner's life and the supervisor's exit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TeardownStep {
    /// Make the closing record, run the last event hooks and lift the eviction guard. This step comes first, while a
    /// service mesh's proxy still carries traffic.
    LastEvents,
    /// Delete or save the registration files, and stop dockerd and the mesh proxy.
    Services,
    /// Wait for pending file writes, since sidecars read those files after their release.
    LastWrites,
    /// Release the sidecars, and wait for preStop hooks to exit. The kubelet records a hook as failed if the
    /// supervisor's exit kills the hook.
    Release,
    /// Wait until the last output has been read.
    Output,
}

impl TeardownStep {
    /// How long the step may take, and how far past a stop's deadline it may run.
    pub fn limits(self) -> (Duration, Duration) {
        match self {
            Self::LastEvents | Self::Services => (timeouts::TEARDOWN_STEP, Duration::ZERO),
            Self::LastWrites => (timeouts::LAST_WRITES, timeouts::LAST_WRITES_OVERRUN),
            Self::Release => (timeouts::CLOSING, timeouts::CLOSING_OVERRUN),
            Self::Output => (timeouts::LAST_OUTPUT, timeouts::CLOSING_OVERRUN),
        }
    }
}
