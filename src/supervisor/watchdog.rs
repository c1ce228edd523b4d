//! The watchdog, which makes the process exit before the grace period ends even if the event loop is stuck.
//!
//! It has a thread of its own, which also runs the handlers for the stop signals. If the kernel delivered such a signal
//! to a main thread that is stuck, the handler would not run.

use std::io::{self, Read, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::poll::{PollFd, PollFlags, PollTimeout, poll};
use nix::sys::signal::{SigSet, Signal};
use tokio::sync::Notify;
use tracing::{error, warn};

use super::report::log;
use crate::lifecycle::{WatchdogDeadline, timeouts};
use crate::os::{exit_now, keep_threads, lock, start_thread};

/// The byte that tells the watchdog's thread to read its deadline again. Any other byte on its socket comes from the
/// handler for a stop signal.
const DEADLINE_MOVED: u8 = 0;
const STOP_SIGNALS: [Signal; 3] = [Signal::SIGTERM, Signal::SIGINT, Signal::SIGQUIT];
/// How many `off_loop` threads are started along with the watchdog: one to read the runner's files, and one for
/// whatever else may be stuck meanwhile.
const SPARE_THREADS: usize = 2;

pub struct Watchdog {
    shared: Arc<Shared>,
    /// The socket that wakes the watchdog's thread. None until the first `WatchdogDeadline` is set, so that a
    /// supervisor that is only a plain init does not start the thread.
    wakeup: Option<io::Result<UnixStream>>,
}

struct Shared {
    start: Instant,
    state: Mutex<State>,
    signal_came: Notify,
}

#[derive(Default)]
struct State {
    watchdog_deadline: Option<WatchdogDeadline>,
    /// When a stop signal arrived, if the event loop has not run a step since.
    unanswered_since: Option<Instant>,
}

impl Watchdog {
    pub fn new(start: Instant) -> Self {
        Self { shared: Arc::new(Shared { start, state: Mutex::default(), signal_came: Notify::new() }), wakeup: None }
    }

    /// Sets the deadline. Call this at each step of the lifecycle: the call also proves that the event loop is not
    /// stuck.
    pub fn set(&mut self, watchdog_deadline: Option<WatchdogDeadline>) {
        let earlier =
            std::mem::replace(&mut *lock(&self.shared.state), State { watchdog_deadline, unanswered_since: None });
        let Some(watchdog_deadline) = watchdog_deadline else { return };
        if let Ok(wakeup) = self.wakeup.get_or_insert_with(|| start(self.shared.clone()))
            && earlier.watchdog_deadline.and_then(|earlier| earlier.at) != watchdog_deadline.at
        {
            let _ = wakeup.write(&[DEADLINE_MOVED]);
        }
    }

    /// Returns when a stop signal has arrived. The event loop must then run a step, to prove that it is not stuck.
    pub async fn stop_signal_arrived(&self) {
        self.shared.signal_came.notified().await;
    }
}

fn start(shared: Arc<Shared>) -> io::Result<UnixStream> {
    keep_threads(SPARE_THREADS);
    let started = UnixStream::pair().and_then(|(wakeup, socket)| {
        wakeup.set_nonblocking(true)?;
        for signal in STOP_SIGNALS {
            signal_hook::low_level::pipe::register(signal as libc::c_int, wakeup.try_clone()?)?;
        }
        start_thread("watchdog", move || shared.watch(socket))?;
        SigSet::from_iter(STOP_SIGNALS).thread_block()?;
        Ok(wakeup)
    });
    started.inspect_err(|cause| {
        warn!("cannot start the watchdog: {cause}. A stalled disk could now keep the pod until SIGKILL; raise its pids limit")
    })
}

impl Shared {
    fn watch(&self, mut socket: UnixStream) {
        let _ = SigSet::from_iter(STOP_SIGNALS).thread_unblock();
        loop {
            let deadline = self.deadline().map(|(at, code)| (at.saturating_duration_since(Instant::now()), code));
            if let Some((_, code)) = deadline.filter(|(left, _)| left.is_zero()) {
                error!("the supervisor's loop is stuck, and the grace period is about to end; exiting with {code}");
                log::flush(timeouts::LOG_FLUSH);
                exit_now(code);
            }
            // Wait with `poll`: a socket's own read timeout runs on the kernel's timer wheel, which can add an eighth
            // to a long wait.
            let wait = deadline.map_or(PollTimeout::NONE, |(left, _)| left.try_into().unwrap_or(PollTimeout::MAX));
            let readable = poll(&mut [PollFd::new(socket.as_fd(), PollFlags::POLLIN)], wait) == Ok(1);
            let mut byte = [DEADLINE_MOVED];
            if readable && socket.read(&mut byte).is_ok() && byte != [DEADLINE_MOVED] {
                lock(&self.state).unanswered_since.get_or_insert_with(Instant::now);
                self.signal_came.notify_one();
            }
        }
    }

    fn deadline(&self) -> Option<(Instant, u8)> {
        let state = lock(&self.state);
        let WatchdogDeadline { at, after_stop_signal, exit_code } = state.watchdog_deadline?;
        let unanswered = state.unanswered_since.zip(after_stop_signal).map(|(since, limit)| since + limit);
        Some((at.map(|at| self.start + at).into_iter().chain(unanswered).min()?, exit_code))
    }
}
