//! Signals on their way in, and clean signal state on the way down.

use std::ffi::c_int;
use std::io;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::StreamExt;
use nix::sys::signal::{SigSet, Signal};
use signal_hook::iterator::exfiltrator::WithRawSiginfo;
use signal_hook_tokio::SignalsInfo;

/// Blocks every signal until `Signals::listen`. The kernel discards a signal for which PID 1 has no
/// handler, but keeps a blocked one.
pub fn hold_signals() {
    let _ = SigSet::all().thread_block();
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

/// For each signal, when its first delivery came that has not been taken up: in nanoseconds after `Signals::epoch`, or 0.
static CAME_AT: [AtomicU64; 65] = [const { AtomicU64::new(0) }; 65];

pub struct Signals {
    stream: SignalsInfo<WithRawSiginfo>,
    epoch: Instant,
}

#[derive(Clone, Copy, Debug)]
pub struct Received {
    pub signal: c_int,
    /// When its handler ran.
    pub at: Instant,
    /// A process outside our PID namespace sent it, as a container runtime does.
    pub from_outside: bool,
}

impl Signals {
    /// Receives every signal that someone may send to an init process.
    pub fn listen() -> io::Result<Self> {
        let all = (1..32).chain(libc::SIGRTMIN()..=libc::SIGRTMAX());
        let (stream, epoch) = (SignalsInfo::new([0; 0])?, Instant::now());
        for signal in all.filter(|signal| !NOT_RECEIVED.contains(signal)) {
            let added = stamp_each(signal, epoch).and_then(|()| stream.handle().add_signal(signal));
            // qemu-user and valgrind keep the highest real-time signals for themselves.
            if signal < libc::SIGRTMIN() {
                added?;
            }
        }
        // Whatever our parent had blocked is unblocked too. These three stay blocked, so that
        // writing to a terminal or a full file fails instead of stopping or killing us.
        use Signal::{SIGTTIN, SIGTTOU, SIGXFSZ};
        SigSet::from_iter([SIGTTIN, SIGTTOU, SIGXFSZ]).thread_set_mask()?;
        Ok(Self { stream, epoch })
    }

    pub async fn next(&mut self) -> c_int {
        self.receive().await.signal
    }

    /// Safe to cancel.
    pub async fn receive(&mut self) -> Received {
        let Some(info) = self.stream.next().await else { return std::future::pending().await };
        let stamp = CAME_AT.get(info.si_signo as usize).map(|stamp| stamp.swap(0, Relaxed)).filter(|&nanos| nanos > 0);
        Received {
            signal: info.si_signo,
            at: stamp.map_or_else(Instant::now, |nanos| self.epoch + Duration::from_nanos(nanos)),
            // SAFETY: for SI_USER the kernel fills in the sender's pid, as 0 if that has none in our namespace.
            from_outside: info.si_code == libc::SI_USER && unsafe { info.si_pid() } == 0,
        }
    }
}

/// The actions for a signal run in the order in which they were registered, so this one comes before the wake-up.
fn stamp_each(signal: c_int, epoch: Instant) -> io::Result<()> {
    let Some(came_at) = CAME_AT.get(signal as usize) else { return Ok(()) };
    let stamp = move || _ = came_at.compare_exchange(0, epoch.elapsed().as_nanos() as u64, Relaxed, Relaxed);
    // SAFETY: the action calls only `clock_gettime`, which is async-signal-safe, and sets an atomic.
    unsafe { signal_hook::low_level::register(signal, stamp) }.map(drop)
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
