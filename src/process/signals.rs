//! Signals on their way in, and clean signal state on the way down.

use std::ffi::c_int;
use std::io;
use std::sync::Mutex;

use futures_util::StreamExt;
use nix::errno::Errno;
use nix::sys::signal::{SigSet, Signal};

/// Blocks every signal until `Signals::listen`. The kernel discards a signal for which PID 1 has no
/// handler, but keeps a blocked one.
pub fn hold_signals() {
    let _ = SigSet::all().thread_block();
    super::Launch::note_own();
}

/// For a command that is no init, and that signals should end as usual.
pub fn release_signals() {
    let _ = SigSet::empty().thread_set_mask();
}

/// Signals that say something about this process alone, cannot be caught, or belong to the reaper.
/// A write to a closed pipe raises SIGPIPE, and one past a size limit SIGXFSZ.
const NOT_RECEIVED: [c_int; 14] = [
    libc::SIGKILL,
    libc::SIGSTOP,
    libc::SIGCHLD,
    libc::SIGPIPE,
    libc::SIGFPE,
    libc::SIGILL,
    libc::SIGSEGV,
    libc::SIGBUS,
    libc::SIGABRT,
    libc::SIGTRAP,
    libc::SIGSYS,
    libc::SIGTTIN,
    libc::SIGTTOU,
    libc::SIGXFSZ,
];

pub struct Signals(signal_hook_tokio::Signals);

impl Signals {
    /// Receives every signal that someone may send to an init process.
    pub fn listen() -> io::Result<Self> {
        let all = (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        // qemu-user and valgrind keep the highest real-time signals for themselves.
        let signals = signal_hook_tokio::Signals::new([libc::SIGTERM, libc::SIGINT])?;
        for signal in all.filter(|signal| !NOT_RECEIVED.contains(signal)) {
            let _ = signals.handle().add_signal(signal);
        }
        // Whatever our parent had blocked is unblocked too. These three stay blocked, so that
        // writing to a terminal or a full file fails instead of stopping or killing us.
        use Signal::{SIGTTIN, SIGTTOU, SIGXFSZ};
        SigSet::from_iter([SIGTTIN, SIGTTOU, SIGXFSZ]).thread_set_mask()?;
        Ok(Self(signals))
    }

    pub async fn next(&mut self) -> c_int {
        match self.0.next().await {
            Some(signal) => signal,
            None => std::future::pending().await,
        }
    }
}

/// Says so once for each signal and process in a row, since some signals are repeated.
pub(super) fn warn_of_refusal(pid: i32, signal: c_int, cause: Errno) {
    static LAST: Mutex<Option<(i32, c_int)>> = Mutex::new(None);
    if cause == Errno::ESRCH || super::lock(&LAST).replace((pid, signal)) == Some((pid, signal)) {
        return;
    }
    let signal = Signal::try_from(signal).map_or(format!("signal {signal}"), |signal| signal.to_string());
    let name = super::Process::find(pid).and_then(super::Process::name).unwrap_or_default();
    tracing::warn!(
        "{signal} to process {pid} ({name:?}) was refused: {cause}. It runs as another user, as under sudo, \
         and may go on until the container ends"
    );
}

/// For a child between fork and exec. Blocked and ignored signals survive exec, and .NET leaves an
/// ignored SIGINT ignored, in the Listener and in every step.
pub(super) fn reset_in_child() -> io::Result<()> {
    // All zeroes is SIG_DFL with no flags, in the kernel's layout on every architecture.
    let default = [0_u64; 4];
    for signal in 1..=64 {
        // SAFETY: the kernel only reads `default`, which is no smaller than its `struct sigaction`.
        // The raw call is async-signal-safe, and also reaches 32 and 33, which glibc's refuses.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), std::ptr::null::<u8>(), 8_usize) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}
