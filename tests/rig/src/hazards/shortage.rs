//! A container's command that can get no more of something than it has.

use std::fs;
use std::path::Path;

use crate::{Container, Isolation, Pod};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shortage {
    Threads,
    Descriptors,
}

impl Shortage {
    /// The command's present children are not limited.
    #[track_caller]
    pub fn begin(self, pod: &Pod, container: &Container) {
        let proc = Path::new("/proc").join(container.pid().to_string());
        let limit = match self {
            Self::Threads => "--nproc=0".into(),
            Self::Descriptors => {
                let lowest_free = (0..u16::MAX).find(|fd| !proc.join(format!("fd/{fd}")).is_symlink());
                format!("--nofile={}", lowest_free.expect("a free descriptor"))
            }
        };
        assert!(fs::read_dir(proc.join("fd")).is_ok(), "the rig cannot see the command's descriptors");
        // Only the same user may set another's limits without CAP_SYS_RESOURCE, so this runs in the container.
        let pid = if pod.isolation() == Isolation::Pid1 { 1 } else { container.pid() };
        let set = container.exec(["prlimit", &format!("--pid={pid}"), &limit]);
        assert_eq!(set.code, 0, "{set:?}");
    }
}
