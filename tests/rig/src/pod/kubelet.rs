//! The order in which a kubelet stops a pod's containers.

use std::thread;
use std::time::{Duration, Instant};

use super::Container;

/// The least time that a kubelet leaves between SIGTERM and SIGKILL.
const FLOOR: Duration = Duration::from_secs(2);

pub fn stop(containers: &[Container], start: Instant, grace: Duration) {
    let is_native = |container: &Container| container.spec().native_sidecar;
    for (position, container) in containers.iter().enumerate() {
        // Native sidecars are stopped after the other containers, and in reverse order among themselves.
        let predecessors = (containers.iter().enumerate())
            .filter(|(at, other)| is_native(container) && (!is_native(other) || *at > position))
            .map(|(_, other)| other.clone())
            .collect();
        let container = container.clone();
        thread::spawn(move || stop_one(&container, predecessors, start, grace));
    }
}

fn stop_one(container: &Container, predecessors: Vec<Container>, start: Instant, grace: Duration) {
    let deadline = start + grace;
    // Every container's hook starts at once, even a native sidecar's. A hook that overruns the grace period is left
    // running, so it is still there when SIGTERM comes.
    container.run_hook(deadline);
    for predecessor in predecessors {
        predecessor.exits_by(deadline);
    }
    container.terminate();
    // The time spent so far is charged in whole seconds, rounded down.
    let left = grace.saturating_sub(Duration::from_secs(start.elapsed().as_secs()));
    if !container.exits_by(Instant::now() + left.max(FLOOR)) {
        container.kill();
    }
}
