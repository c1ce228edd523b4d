//! The sources of stop notices, and what one can say.

use std::fmt;
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use tokio::time::Instant;
use url::Url;

use crate::os::duration::{LONGEST, human};

/// A notice whose end differs by this little is the same one, read again.
const SAME_NOTICE: Duration = Duration::from_secs(3);
/// AWS announces a spot interruption this long ahead.
const AWS_WARNING: Duration = Duration::from_secs(120);
/// Azure announces a spot eviction at least this long ahead.
pub const AZURE_WARNING: Duration = Duration::from_secs(30);
/// GKE kills an ordinary pod this long after a preemption. The other half of the machine's 30 s is for critical pods.
pub const GKE_WARNING: Duration = Duration::from_secs(15);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum NoticeSource {
    Aws,
    /// Google names no time, so this is how long a machine lasts once it is marked.
    Gcp {
        window: Duration,
    },
    Azure,
    File(PathBuf),
    Relay(Url),
}

impl NoticeSource {
    /// How much warning this source may give, from the longest to the shortest.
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

#[derive(Clone, Debug)]
pub struct Notices {
    pub source: NoticeSource,
    /// The metadata service.
    pub endpoint: Url,
}

/// In order of urgency.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Notice {
    MachineEnds(Instant),
    /// An ordinary stop is asked for.
    Stop,
    /// The machine is to go, and nobody says when.
    MachineLeaves,
}

impl Notice {
    pub(super) fn ends_in(left: Duration) -> Self {
        Self::MachineEnds(Instant::now() + left.min(LONGEST))
    }

    pub(super) fn ends_at(time: SystemTime) -> Self {
        Self::ends_in(until(time))
    }

    /// Each reading of one notice gives a slightly different end, and for a time that has passed a later one.
    pub(super) fn is_same_as(self, earlier: Self) -> bool {
        match (self, earlier) {
            (Self::MachineEnds(end), Self::MachineEnds(known)) => {
                time_left(end).abs_diff(time_left(known)) <= SAME_NOTICE
            }
            _ => self == earlier,
        }
    }
}

impl fmt::Display for Notice {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::MachineEnds(end) => write!(out, "the machine ends in {}", human(time_left(*end))),
            Self::Stop => write!(out, "a stop is asked for"),
            Self::MachineLeaves => write!(out, "the machine is to go, at a time that is not known"),
        }
    }
}

/// What a source is known to say.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct SourceState {
    /// The last that was read. It stands while the source cannot be read.
    pub notice: Option<Notice>,
    pub health: Health,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub enum Health {
    /// The first answer has not come yet.
    #[default]
    Unknown,
    Working,
    /// The cause is in our own words. A relay passes it on, so it never quotes the metadata service.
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
