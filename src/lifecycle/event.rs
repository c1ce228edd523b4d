//! What goes into the lifecycle in either mode.

use std::time::Duration;

use super::Time;
use super::teardown::TeardownStep;

/// `Own` is the mode's own kind of event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<Own> {
    /// The supervisor has started, or the time given by `Lifecycle::wake_at` has come.
    Tick,
    StopRequested(Arrival),
    /// The source of notices no longer has the one that it gave.
    NoticeWithdrawn,
    /// A signal that is no stop request, by its number.
    OtherSignal(i32),
    /// Answers `Action::ReadPod`.
    PodRead(Result<PodReading, String>),
    Own(Own),
    /// Answers `Action::TearDown`.
    TornDown(TeardownStep),
}

/// One stop request, as it came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Arrival {
    pub request: Request,
    /// When it reached the process, which can be well before the loop takes it up.
    pub at: Time,
    /// The newest `prestop --kubelet` is alive and waiting. It will announce the end, so none need be assumed.
    pub under_hook: bool,
    /// It is what the source of notices says now, and so replaces whatever that source has said before.
    pub from_source: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// SIGTERM, or any other signal that the container runtime sends while the kubelet's hook waits.
    Terminate,
    /// SIGINT. A second one counts as `Abort`.
    Interrupt,
    PreStop,
    /// `prestop --kubelet`, whose process started this long ago.
    KubeletHook {
        age: Duration,
    },
    /// `Terminate` while the kubelet's hook waits: the grace period is over, and SIGKILL is 2 s away.
    /// The lifecycle concludes this itself.
    LastCall,
    /// A stop notice that asks for an ordinary stop.
    Notice,
    /// The machine is to go, and nobody says when. Whatever then stops the pod brings deadlines of its own.
    MachineLeaves,
    MachineEnds {
        within: Duration,
    },
    /// SIGQUIT.
    Abort,
}

impl Request {
    /// An image's `STOPSIGNAL` decides which of these the container runtime sends.
    pub(super) fn is_signal(self) -> bool {
        matches!(self, Self::Terminate | Self::Interrupt | Self::Abort)
    }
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
pub enum Failure {
    /// Another attempt may work, after `wait` if the server named one.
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
    /// It could not be started for want of a process, a descriptor or memory.
    NoResources,
}
