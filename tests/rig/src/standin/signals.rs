//! Signal handling that imitates the runner's on .NET 8.

use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::time::Duration;
use std::{fs, process, thread};

use nix::sys::signal::{SigHandler, Signal, raise, signal};
use signal_hook::consts::{SIGINT, SIGQUIT, SIGTERM};
use signal_hook::iterator::Signals;

use super::host::Host;

const TERMINATED: i32 = 128 + SIGTERM;
/// How long the runtime lets the program go on after SIGTERM.
const UNLOAD_LIMIT: Duration = Duration::from_secs(30);

static SHUTTING_DOWN: AtomicBool = AtomicBool::new(false);
static GOT_SIGTERM: AtomicBool = AtomicBool::new(false);

pub fn shutting_down() -> bool {
    SHUTTING_DOWN.load(SeqCst)
}

pub fn exit(code: i32) -> ! {
    process::exit(if GOT_SIGTERM.load(SeqCst) { TERMINATED } else { code })
}

pub fn die_of(fatal: Signal) -> ! {
    // SAFETY: the default action runs no code of ours. Rust has its own handler for SIGSEGV.
    let _ = unsafe { signal(fatal, SigHandler::SigDfl) };
    let _ = raise(fatal);
    // PID 1 ignores a signal that it sends itself, so exit with the code that a shell would report.
    process::exit(128 + fatal as i32)
}

pub fn while_configuring(host: &'static Host) {
    handle(move |signal| {
        if signal == SIGTERM {
            process::exit(TERMINATED);
        }
        host.print_line("Exiting...");
        process::exit(1);
    });
}

pub fn while_listening(host: &'static Host) {
    handle(move |signal| match signal {
        SIGTERM if shutting_down() && !GOT_SIGTERM.load(SeqCst) => process::exit(TERMINATED),
        SIGTERM => unload(),
        // The line is printed before the shutdown begins, so SIGINT does nothing while stdout is full.
        _ => drop(thread::spawn(move || {
            host.print_line("Exiting...");
            host.log.info("HostContext", "Runner will be shutdown for UserCancelled");
            SHUTTING_DOWN.store(true, SeqCst);
        })),
    });
}

/// Installs the Worker's handlers. A Worker catches SIGINT and does nothing.
pub fn while_working() {
    handle(|signal| {
        if signal == SIGTERM {
            unload();
        }
    });
}

/// Reacts to SIGTERM as .NET does: begins the shutdown, and ends the process after [`UNLOAD_LIMIT`].
fn unload() {
    GOT_SIGTERM.store(true, SeqCst);
    SHUTTING_DOWN.store(true, SeqCst);
    thread::spawn(|| {
        thread::sleep(UNLOAD_LIMIT);
        process::exit(TERMINATED);
    });
}

/// Calls `react` on another thread for SIGINT, SIGQUIT and SIGTERM. A signal that was inherited as ignored stays
/// ignored.
fn handle(react: impl Fn(i32) + Send + 'static) {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| line.strip_prefix("SigIgn:"));
    let ignored = mask.map_or(0, |mask| u64::from_str_radix(mask.trim(), 16).unwrap_or(0));
    let wanted = [SIGINT, SIGQUIT, SIGTERM].into_iter();
    let wanted = wanted.filter(|signal| ignored & (1 << (signal - 1)) == 0);
    let mut signals = Signals::new(wanted).expect("these signals can be caught");
    thread::spawn(move || signals.forever().for_each(react));
}
