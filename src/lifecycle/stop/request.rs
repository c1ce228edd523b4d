//! The ways in which a stop is requested, and what the Kubernetes API adds to them.

use std::time::Duration;

use crate::lifecycle::timeouts::Time;

/// One stop request, as it came.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ReceivedRequest {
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
    pub fn is_signal(self) -> bool {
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
