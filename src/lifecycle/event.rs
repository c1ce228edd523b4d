//! What goes into the lifecycle in either mode.

use std::time::Duration;

use super::stop::{PodReading, ReceivedRequest, StopLimits};
use super::timeouts;

/// `Own` is the mode's own kind of event.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Event<Own> {
    /// The supervisor has started, or the time given by `Lifecycle::wake_at` has come.
    Tick,
    StopRequested(ReceivedRequest),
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

#[derive(Clone, Copy, Debug)]
pub struct Policy {
    pub limits: StopLimits,
    pub pickup_timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub max_age: Option<Duration>,
    /// Seeds the jitter of retries and retirements.
    pub seed: u64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TeardownStep {
    /// Make the closing record, run the last event hooks and lift the eviction guard, while a mesh still carries traffic.
    LastEvents,
    /// Put the registration files away, and stop dockerd and the mesh proxy.
    Services,
    /// Wait for the files that are being written, which sidecars read once they are released.
    LastWrites,
    /// Let the sidecars go, and wait for preStop hooks to leave: one that our exit kills is recorded as failed.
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
