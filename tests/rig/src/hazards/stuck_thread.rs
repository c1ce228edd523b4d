//! Stops one thread of a process with ptrace, as if a bug had hung it, while the other threads go on.

use std::sync::mpsc;
use std::{ptr, thread};

use nix::errno::Errno;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::Container;

/// Stops the first thread of the container's command, for as long as the process lives.
pub fn stop_main_thread(container: &Container) {
    let pid = container.pid();
    // A sleeping thread holds no lock that the other threads need.
    container.wait_for_processes("its main thread to sleep", |all| all.iter().any(|p| p.pid == pid && p.state == 'S'));
    let (stopped, has_stopped) = mpsc::channel();
    // A tracer is a single thread, and the tracee would resume if that thread ended, so tracing gets a thread of its
    // own.
    thread::spawn(move || {
        for request in [libc::PTRACE_SEIZE, libc::PTRACE_INTERRUPT] {
            // SAFETY: with these requests the kernel reads and writes none of our memory.
            let result = unsafe { libc::ptrace(request, pid, ptr::null_mut::<()>(), ptr::null_mut::<()>()) };
            Errno::result(result).expect("root may trace the container");
        }
        // The real parent learns of the tracee's exit only after the tracer has waited for it.
        while let Ok(WaitStatus::PtraceEvent(..) | WaitStatus::Stopped(..)) | Err(Errno::EINTR) =
            waitpid(Pid::from_raw(pid), Some(WaitPidFlag::__WALL))
        {
            let _ = stopped.send(());
        }
    });
    has_stopped.recv().expect("the thread stops");
}
