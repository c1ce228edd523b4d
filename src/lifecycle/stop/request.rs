//! The ways in which a stop is requested, and what the Kubernetes API says about the pod's grace period.

use std::time::Duration;

use crate::lifecycle::cause::Cause;
use crate::lifecycle::timeouts::Time;

/// One stop request, with the circumstances of its arrival.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceivedRequest {
    pub request: Request,
    /// When the request reached the process, which can be well before the event loop handles the request.
    pub at: Time,
    /// The newest `prestop --kubelet` is alive and waiting. The last call will then announce the end of the grace
    /// period, so no deadline has to be assumed.
    pub under_hook: bool,
    /// The request is the current notice from the source of stop notices, and so replaces any earlier notice from that
    /// source.
    pub from_source: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Request {
    /// SIGTERM, or any other signal that the container runtime sends while the kubelet's hook waits.
    Terminate,
    /// SIGINT. A second SIGINT counts as `Abort`.
    Interrupt,
    PreStop,
    /// `prestop --kubelet`. `age` is how long ago the hook's process started.
    KubeletHook {
        age: Duration,
    },
    /// `Terminate` while the kubelet's hook waits: the grace period is over, and SIGKILL is 2 s away. The driver never
    /// sends this request: the lifecycle derives it.
    LastCall,
    /// A stop notice that asks for an ordinary stop.
    Notice,
    /// A notice that the machine will be taken away, at an unknown time. The request that later stops the pod brings
    /// its own deadlines.
    MachineLeaves,
    MachineEnds {
        within: Duration,
    },
    /// SIGQUIT.
    Abort,
}

impl Request {
    /// Whether the request is a signal. An image's `STOPSIGNAL` decides which of these signals the container runtime
    /// sends.
    pub fn is_signal(self) -> bool {
        matches!(self, Self::Terminate | Self::Interrupt | Self::Abort)
    }
}

/// What the Kubernetes API says about the supervisor's own pod, directly or through the node's relay.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PodReading {
    /// `terminationGracePeriodSeconds`.
    pub period: Duration,
    pub deletion: Option<Deletion>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Deletion {
    /// The grace period that this deletion grants, which may be longer or shorter than the pod's own.
    pub period: Duration,
    /// How much of `period` remains, by the API server's clock.
    pub left: Duration,
    pub cause: Cause,
}
