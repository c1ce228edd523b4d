//! The order in which a kubelet stops a pod's containers.

use std::thread;
use std::time::{Duration, Instant};

use super::Container;

/// SIGKILL never follows SIGTERM by less.
const FLOOR: Duration = Duration::from_secs(2);

pub fn stop(containers: &[Container], deadline: Instant) {
    let is_native = |container: &Container| container.spec().native_sidecar;
    for (position, container) in containers.iter().enumerate() {
        // Native sidecars go after the others, and in reverse order among themselves.
        let predecessors = (containers.iter().enumerate())
            .filter(|(at, other)| is_native(container) && (!is_native(other) || *at > position))
            .map(|(_, other)| other.clone())
            .collect();
        let container = container.clone();
        thread::spawn(move || stop_one(&container, predecessors, deadline));
    }
}

fn stop_one(container: &Container, predecessors: Vec<Container>, deadline: Instant) {
    // Every hook starts at once, a native sidecar's too. One that overruns is left running.
    container.run_hook(deadline);
    for predecessor in predecessors {
        predecessor.exits_by(deadline);
    }
    container.terminate();
    if !container.exits_by(deadline.max(Instant::now() + FLOOR)) {
        container.kill();
    }
}
