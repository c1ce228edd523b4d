//! Keeps a container's command from starting threads, as when a job has used up the pod's pids.

use crate::{Container, Isolation, Pod};

/// Sets `RLIMIT_NPROC` to 0 for the container's command. The children that it already has are not limited.
#[track_caller]
pub fn deny_new_threads(pod: &Pod, container: &Container) {
    // Without CAP_SYS_RESOURCE, only a process of the same user may set another's limits, so `prlimit` runs in the
    // container.
    let pid = if pod.isolation() == Isolation::Pid1 { 1 } else { container.pid() };
    let set = container.exec(["prlimit", &format!("--pid={pid}"), "--nproc=0"]);
    assert_eq!(set.code, 0, "{set:?}");
}
