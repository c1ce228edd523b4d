//! The types that describe a source of stop notices, a notice, and the source's health.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use url::Url;

use crate::os::duration::{LONGEST, human};

/// Two notices whose ends differ by no more than this count as two readings of the same notice.
const SAME_NOTICE: Duration = Duration::from_secs(3);
/// AWS announces a spot interruption this long ahead.
pub const AWS_WARNING: Duration = Duration::from_secs(120);
/// Azure announces a spot eviction at least this long ahead.
pub const AZURE_WARNING: Duration = Duration::from_secs(30);
/// GKE kills an ordinary pod this long after a preemption. The other half of the machine's 30 s is for critical pods.
pub const GKE_WARNING: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoticeSource {
    Aws,
    /// Compute Engine. Google names no end time, so `window` is how long a machine lasts once it is marked as
    /// preempted.
    Gcp {
        window: Duration,
    },
    Azure,
    File(PathBuf),
    Relay(Url),
}

impl NoticeSource {
    /// Returns the warning periods that this source may give, from the longest to the shortest.
    pub fn usual_warnings(&self) -> Vec<Duration> {
        match self {
            Self::Aws => vec![AWS_WARNING],
            Self::Gcp { window } => vec![*window],
            Self::Azure => vec![AZURE_WARNING],
            Self::File(_) | Self::Relay(_) => {
                vec![AWS_WARNING, AZURE_WARNING, GKE_WARNING]
            }
        }
    }
}

impl fmt::Display for NoticeSource {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Aws => write!(out, "aws"),
            Self::Gcp { window } => write!(out, "gcp:{}", humantime::format_duration(*window)),
            Self::Azure => write!(out, "azure"),
            Self::File(path) => write!(out, "file:{}", path.display()),
            Self::Relay(url) => write!(out, "{}", url.origin().ascii_serialization()),
        }
    }
}

/// The settings that say where to read notices.
#[derive(Clone, Debug)]
pub struct NoticeConfig {
    pub source: NoticeSource,
    /// The address of the cloud's metadata service.
    pub endpoint: Url,
    /// The UID of the pod that asks, by which a relay finds that pod's deletion.
    pub pod_uid: Option<String>,
}

/// A stop notice. Notices sort by urgency, so the minimum is the most urgent.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Notice {
    MachineEnds(Instant),
    /// The machine's last seconds began at an unknown time, so it may end at any moment.
    MachineIsEnding,
    /// The source asks for an ordinary stop.
    Stop,
    /// The machine will go away, at an unknown time.
    MachineLeaves,
}

impl Notice {
    pub(super) fn ends_in(left: Duration) -> Self {
        Self::MachineEnds(Instant::now() + left.min(LONGEST))
    }

    pub(super) fn ends_at(time: SystemTime) -> Self {
        Self::ends_in(until(time))
    }

    /// Whether this notice is the `earlier` notice, read again. Each reading gives a slightly different end, and an end
    /// in the past is read as "now", so the times left are compared, with a tolerance.
    pub(super) fn is_same_as(self, earlier: Self) -> bool {
        match (self, earlier) {
            (Self::MachineEnds(end), Self::MachineEnds(known)) => {
                time_left(end).abs_diff(time_left(known)) <= SAME_NOTICE
            }
            (Self::MachineIsEnding, Self::MachineEnds(_)) => true,
            _ => self == earlier,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MachineEnds(end) => write!(out, "the machine ends in {}", human(time_left(*end))),
            Self::MachineIsEnding => write!(out, "the machine may end at any moment"),
            Self::Stop => write!(out, "a stop is asked for"),
            Self::MachineLeaves => write!(out, "the machine is to go, at a time that is not known"),
        }
    }
}

/// The latest known notice and health of a source.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceState {
    /// The notice that was read last. It stays in force while the source cannot be read.
    pub notice: Option<Notice>,
    pub health: Health,
    /// The deletion of the pod that asks. Only a relay knows it.
    pub deletion: Option<PodDeletion>,
    /// The kubelet's message, if it is evicting the pod that asks. Only a relay knows that too.
    pub eviction: Option<String>,
}

/// A pod's deletion, as a relay has seen it in the Kubernetes API.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PodDeletion {
    /// The grace period that the deletion grants.
    pub period: Duration,
    /// The pod's own `terminationGracePeriodSeconds`.
    pub pod_period: Duration,
    /// When `period` is over.
    pub end: Instant,
    /// The reason of the pod's `DisruptionTarget` condition, if that is true.
    pub disruption: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Health {
    /// The first answer has not come yet.
    #[default]
    Unknown,
    Working,
    /// The source cannot be read, for this reason. The text never quotes the metadata service's response, because a
    /// relay passes the text on to pods.
    Failing(String),
}

impl Health {
    pub fn problem(&self) -> Option<String> {
        if let Self::Failing(cause) = self { Some(format!("cannot read stop notices: {cause}")) } else { None }
    }
}

pub fn time_left(end: Instant) -> Duration {
    end.saturating_duration_since(Instant::now())
}

pub(super) fn until(time: SystemTime) -> Duration {
    time.duration_since(SystemTime::now()).unwrap_or_default()
}
