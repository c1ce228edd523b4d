//! Tells which cloud the machine is in from its DMI, the firmware's description of it. That takes no network call, and
//! a container can read it whatever its network allows.

use std::fmt;
use std::path::Path;
use std::time::Duration;

use super::source::{AWS_WARNING, AZURE_WARNING, GKE_WARNING, NoticeSource};
use crate::os::files;

const DMI: &str = "/sys/class/dmi/id";

/// The DMI fields that name a cloud, and the text that each then contains. EC2's older Xen machines name Amazon only
/// in the BIOS version. Azure's vendor is that of any Hyper-V machine, so its fixed asset tag is used instead.
const MARKS: [(&str, &str, Cloud); 4] = [
    ("sys_vendor", "Amazon EC2", Cloud::Aws),
    ("bios_version", "amazon", Cloud::Aws),
    ("chassis_asset_tag", "7783-7084-3265-9085-8269-3286-77", Cloud::Azure),
    ("product_name", "Google Compute Engine", Cloud::Gcp),
];

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cloud {
    Aws,
    Azure,
    Gcp,
}

impl Cloud {
    pub fn of_this_machine() -> Option<Self> {
        let has = |field: &str, mark: &str| {
            files::read_text(&Path::new(DMI).join(field)).is_ok_and(|text| text.contains(mark))
        };
        MARKS.into_iter().find(|(field, mark, _)| has(field, mark)).map(|(.., cloud)| cloud)
    }

    pub fn source(self) -> NoticeSource {
        match self {
            Self::Aws => NoticeSource::Aws,
            Self::Azure => NoticeSource::Azure,
            Self::Gcp => NoticeSource::Gcp { window: GKE_WARNING },
        }
    }

    /// How long a spot machine may last after an eviction that grants the pod its whole grace period. None on Google's
    /// cloud, where the kubelet itself stops the pods of a preempted machine, and so makes the last call in time.
    pub fn spot_warning(self) -> Option<Duration> {
        match self {
            Self::Aws => Some(AWS_WARNING),
            Self::Azure => Some(AZURE_WARNING),
            Self::Gcp => None,
        }
    }
}

impl fmt::Display for Cloud {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(match self {
            Self::Aws => "AWS",
            Self::Azure => "Azure",
            Self::Gcp => "Google Cloud",
        })
    }
}
