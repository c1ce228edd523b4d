//! A container's command that can start no more threads, as when a job has used up the pod's pids.

use crate::{Container, Isolation, Pod};

/// Limits the command itself. The children that it already has are not limited.
#[track_caller]
pub fn deny_new_threads(pod: &Pod, container: &Container) {
    // Only the same user may set another's limits without CAP_SYS_RESOURCE, so this runs in the container.
    let pid = if pod.isolation() == Isolation::Pid1 { 1 } else { container.pid() };
    let set = container.exec(["prlimit", &format!("--pid={pid}"), "--nproc=0"]);
    assert_eq!(set.code, 0, "{set:?}");
}
