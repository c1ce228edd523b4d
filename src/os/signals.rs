//! Receives the signals that are sent to the supervisor, and resets the signal state of its children.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook_tokio::SignalsInfo;

/// Blocks every signal until `Signals::listen` is called. The kernel discards a signal for which PID 1 has no handler,
/// but keeps a blocked signal pending.
pub fn hold_signals() {
    let _ = SigSet::all().thread_block();
}

/// Unblocks every signal. This is for subcommands that do not act as an init, and that signals should end as usual.
pub fn release_signals() {
    let _ = SigSet::empty().thread_set_mask();
}

/// The signals that `Signals` does not receive: those that concern only this process, those that cannot be caught, and
/// SIGCHLD, which the reaper handles. SIGPIPE comes from our own write to a closed pipe, and SIGXFSZ from our own write
/// past a file size limit.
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

/// For each signal number, the time of the first delivery that `Signals::receive` has not yet returned. The time is in
/// nanoseconds after `Signals::epoch`, and 0 means no such delivery.
static ARRIVED_AT: [AtomicU64; 65] = [const { AtomicU64::new(0) }; 65];

pub struct Signals {
    stream: SignalsInfo<WithRawSiginfo>,
    epoch: Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: c_int,
    /// When the signal handler ran.
    pub at: Instant,
    /// The sender is outside our PID namespace, as a container runtime is.
    pub from_outside: bool,
}

impl Signals {
    /// Installs handlers for every signal that someone may send to an init process.
    pub fn listen() -> io::Result<Self> {
        let all = (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        let (stream, epoch) = (SignalsInfo::new([0; 0])?, Instant::now());
        for signal in all.filter(|signal| !NOT_RECEIVED.contains(signal)) {
            let added = record_arrivals(signal, epoch).and_then(|()| stream.handle().add_signal(signal));
            // qemu-user and valgrind keep the highest real-time signals for themselves.
            if signal < libc::SIGRTMIN() {
                added?;
            }
        }
        // Setting the mask also unblocks whatever our parent had blocked. These three signals stay blocked, so that
        // using a terminal or writing past a file size limit cannot stop or kill us.
        use Signal::{SIGTTIN, SIGTTOU, SIGXFSZ};
        SigSet::from_iter([SIGTTIN, SIGTTOU, SIGXFSZ]).thread_set_mask()?;
        Ok(Self { stream, epoch })
    }

    pub async fn next(&mut self) -> c_int {
        self.receive().await.signal
    }

    /// Waits for the next signal. Safe to cancel.
    pub async fn receive(&mut self) -> Received {
        let Some(info) = self.stream.next().await else { return std::future::pending().await };
        let stamp =
            ARRIVED_AT.get(info.si_signo as usize).map(|stamp| stamp.swap(0, Relaxed)).filter(|&nanos| nanos > 0);
        Received {
            signal: info.si_signo,
            at: stamp.map_or_else(Instant::now, |nanos| self.epoch + Duration::from_nanos(nanos)),
            // SAFETY: for SI_USER the kernel fills in the sender's pid, as 0 if that has none in our namespace.
            from_outside: info.si_code == libc::SI_USER && unsafe { info.si_pid() } == 0,
        }
    }
}

/// Registers a handler that records when `signal` arrives. A signal's handlers run in the order of their registration,
/// so the time is recorded before the stream is woken.
fn record_arrivals(signal: c_int, epoch: Instant) -> io::Result<()> {
    let Some(arrived_at) = ARRIVED_AT.get(signal as usize) else { return Ok(()) };
    let stamp = move || _ = arrived_at.compare_exchange(0, epoch.elapsed().as_nanos() as u64, Relaxed, Relaxed);
    // SAFETY: the action calls only `clock_gettime`, which is async-signal-safe, and sets an atomic.
    unsafe { signal_hook::low_level::register(signal, stamp) }.map(drop)
}

/// Restores the default action of every signal, and unblocks them all. Runs in a child between fork and exec. Blocked
/// and ignored signals survive exec, and .NET leaves an ignored SIGINT ignored, in the Listener and in every step.
pub(super) fn reset_in_child() -> io::Result<()> {
    // All zeroes is SIG_DFL with no flags, in the kernel's layout on every architecture.
    let default = [0_u64; 4];
    for signal in 1..=64 {
        // SAFETY: the kernel only reads `default`, which is no smaller than the kernel's `struct sigaction`. The raw
        // call is async-signal-safe, and also resets signals 32 and 33, which glibc's `sigaction` refuses.
        unsafe { libc::syscall(libc::SYS_rt_sigaction, signal, default.as_ptr(), std::ptr::null::<u8>(), 8_usize) };
    }
    Ok(SigSet::empty().thread_set_mask()?)
}
