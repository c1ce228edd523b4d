//! What several commands share: running as an init or as a plain client, accepting the settings, and printing.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsFd;

use tokio::net::TcpListener;
use tokio::runtime::Builder;
use tokio::task::LocalSet;
use tracing::{error, warn};

use super::settings::{self, Environment, Reading};
use crate::clients::http::server;
use crate::lifecycle::EXIT_FAILED;
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::{self, Children, Signals};
use crate::state_dir::{ClaimError, HoldState, Location};
use crate::supervisor::report::write_termination_log;

/// The signal stream and the child reaper, for a command that may run as PID 1.
pub(super) struct Init {
    pub signals: Signals,
    pub children: Children,
}

impl Init {
    /// Runs `work` until it ends or a stop signal arrives, and returns the exit code. The command may be PID 1 of a
    /// Job's pod, and the kernel gives PID 1 only the signals that it handles.
    pub(super) async fn until_signalled(mut self, work: impl Future<Output = u8>) -> io::Result<u8> {
        Ok(tokio::select! { code = work => code, signal = self.stop_signal() => 128 + signal as u8 })
    }

    pub(super) async fn stop_signal(&mut self) -> i32 {
        loop {
            if let signal @ (libc::SIGTERM | libc::SIGINT | libc::SIGQUIT | libc::SIGHUP) = self.signals.next().await {
                return signal;
            }
        }
    }
}

/// Logs the warnings and problems found in the settings, and returns the settings if they are usable. If they are not,
/// the problems also go to the termination log.
pub(super) fn accept<T>(reading: Reading<T>, environment: &Environment) -> Option<T> {
    reading.warnings.iter().for_each(|warning| warn!("{warning}"));
    if reading.settings.is_some() {
        reading.problems.iter().for_each(|problem| warn!("{}", problem.with_fallback()));
    } else {
        reading.problems.iter().for_each(|problem| error!("{problem}"));
        let problems: Vec<_> = reading.problems.iter().map(ToString::to_string).collect();
        write_termination_log(&settings::termination_log(environment), &format!("exit 2: {}", problems.join("; ")));
    }
    reading.settings
}

/// Whether another supervisor holds the state dir and this one's settings are unusable. If so, both facts are logged,
/// and the caller must exit without touching the termination log, the state dirs or the mesh, which belong to the first
/// supervisor.
pub(super) fn is_stray<T>(location: &Location, read_settings: impl FnOnce() -> Reading<T>) -> bool {
    let Some((dir, HoldState::Held)) = location.find() else { return false };
    let Reading { settings: None, problems, .. } = read_settings() else { return false };
    error!(
        "another supervisor is using {}, so this one starts nothing; `runner-supervisor status` shows it",
        dir.display()
    );
    problems.iter().for_each(|problem| error!("{problem}"));
    true
}

pub(super) fn blind_spots_at_start(unclaimed: Option<ClaimError>) -> Vec<BlindSpot> {
    let foreign_proc = (!os::proc_is_ours()).then(|| Source::Proc.lost("/proc does not show this PID namespace"));
    foreign_proc.into_iter().chain(unclaimed.map(|error| Source::StateDir.lost(error.cause()))).collect()
}

/// Binds the address of `--listen`, or logs why it cannot.
pub(super) async fn listen(address: SocketAddr) -> Option<TcpListener> {
    let explain = |cause: &io::Error| {
        error!("cannot listen on {address}: {cause}; give --listen an address of this machine, and a free port");
    };
    server::bind(address).await.inspect_err(explain).ok()
}

/// Prints a line to stdout. Unlike `println!`, this does not panic when stdout is closed.
pub(super) fn print(text: &str) {
    os::write_all(io::stdout().as_fd(), format!("{text}\n").as_bytes());
}

/// Runs an asynchronous command that may be PID 1, and so must handle signals and reap orphans. Returns its exit code.
pub(super) fn as_init<F: Future<Output = io::Result<u8>>>(command: impl FnOnce(Init) -> F) -> u8 {
    let runtime = Builder::new_current_thread().enable_all().build();
    let result = runtime.and_then(|runtime| {
        LocalSet::new().block_on(&runtime, async {
            command(Init { children: Children::adopt()?, signals: Signals::listen()? }).await
        })
    });
    result.unwrap_or_else(|cause| {
        error!("cannot start: {cause}");
        EXIT_FAILED
    })
}

/// Runs a synchronous command that signals should end in the usual way. Returns its exit code.
pub(super) fn as_client(command: impl FnOnce() -> u8) -> u8 {
    os::release_signals();
    command()
}
