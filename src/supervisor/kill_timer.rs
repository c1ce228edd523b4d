//! Ends a sidecar's container that outstays its runner. The pod's grace period is meant for the job, and the kubelet
//! would give all of it to a container that ignores its stop signal.
//!
//! The timer is a process that the preStop hook leaves behind, since the kubelet sends no signal while a hook runs. It
//! dies with the container.

use std::io::{self, PipeWriter, Read, Write};
use std::thread::sleep;
use std::time::Duration;

use nix::sys::signal::Signal;

use crate::lifecycle::timeouts::{KUBELET_FLOOR, OWN_HOOK};
use crate::os::container::{self, Container};
use crate::os::detach;

/// The time for a process to notice that its child has ended, and to exit with a status of its own.
const OWN_EXIT: Duration = Duration::from_millis(250);

pub struct KillTimer(PipeWriter);

impl KillTimer {
    /// Starts the timer's process, which waits for `start`. Returns None unless a container runtime started this
    /// process as it starts a hook. Call this before the first thread starts.
    pub fn prepare() -> Option<Self> {
        let container = Container::entered()?;
        let started = io::pipe().and_then(|(mut reader, writer)| {
            detach(writer, move || {
                if reader.read_exact(&mut [0]).is_ok() {
                    end(&container);
                }
            })
        });
        let complain = |cause: &io::Error| {
            container::write_to_log(&format!(
                "runner-supervisor: cannot start a process: {cause}; if this container ignores its stop signal, it \
                 stays for the pod's whole grace period"
            ));
        };
        started.inspect_err(complain).ok().map(Self)
    }

    pub fn start(mut self) {
        let _ = self.0.write_all(&[0]);
    }
}

fn end(container: &Container) {
    sleep(OWN_HOOK + OWN_EXIT);
    // A native sidecar has had no signal yet if another container has kept it waiting.
    container.main().signal(Signal::SIGTERM);
    sleep(KUBELET_FLOOR);
    container.kill_all_but_main();
    sleep(OWN_EXIT);
    if let Err(cause) = container.kill_main() {
        container::write_to_log_of(
            container.main(),
            &format!(
                "runner-supervisor: {:?} ignores its stop signal and cannot be killed from inside its container ({cause}), \
             so the pod stays until its grace period ends. Give this container a `command` in the pod's spec, so that \
             `runner-supervisor sidecar --stay --` can stand in front of it",
                container.main().name().unwrap_or_default()
            ),
        );
    }
}
