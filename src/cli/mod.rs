//! The command line: the arguments, the settings, and one file for each command, which only wires the other modules up.

mod arguments;
mod check;
mod inject;
mod install;
mod prestop;
mod relay;
mod rerun;
mod run;
mod settings;
mod sidecar;
mod status;
mod sweep;
mod wrap;

use std::io;
use std::os::fd::AsFd;

use arguments::{Cli, Command};
use settings::{Environment, Reading, variables};
use tokio::runtime::Builder;
use tokio::task::LocalSet;
use tracing::{error, warn};

use crate::lifecycle::{EXIT_DONE, EXIT_FAILED, timeouts};
use crate::os::blind_spot::{BlindSpot, Source};
use crate::os::{self, Children, Signals};
use crate::state_dir::{ClaimError, HoldState, Places, StopRequest, wait_while_held};
use crate::supervisor::report::{log, write_termination_log};

pub fn dispatch() -> u8 {
    let environment = &Environment::take();
    let cli = Cli::read();
    log::start(settings::log_style(environment));
    let places = settings::state_places(environment);
    // A wrapped command and a sidecar's are given the secrets anyway, and may log through /proc/1/fd.
    if environment.has_api_credential()
        && cli.wrapped.is_empty()
        && !matches!(cli.command, Some(Command::Sidecar { .. }))
    {
        let _ = nix::sys::prctl::set_dumpable(false);
    }
    let code = match cli.command.unwrap_or(Command::Run) {
        Command::Run if !cli.wrapped.is_empty() => as_init(|init| wrap::run(init, &places, &cli.wrapped, environment)),
        Command::Check { online } => as_init(|init| init.until_signalled(check::run(online, environment))),
        Command::Sweep(options) => as_init(|init| init.until_signalled(sweep::run(options, environment))),
        Command::Rerun(options) => as_init(|init| init.until_signalled(rerun::run(options, environment))),
        Command::Relay { listen } => as_init(|init| relay::run(init, listen, environment)),
        Command::Run => as_init(|init| run::run(init, &places, environment)),
        Command::Sidecar { stay, command } => as_init(|init| sidecar::run(init, places, stay, &command, environment)),
        Command::Prestop { kubelet, within, no_wait } => {
            as_client(|| prestop::run(&places, StopRequest { within, kubelet }, !no_wait))
        }
        Command::Status { json, ready } => as_client(|| status::run(&places, json, ready)),
        Command::Inject(options) => as_client(|| inject::run(options)),
        Command::Install { dir } => as_client(|| install::run(&dir)),
        Command::Settings => as_client(|| {
            print(variables::help().trim_end());
            EXIT_DONE
        }),
        Command::SidecarPrestop => as_client(|| {
            wait_while_held(&places);
            EXIT_DONE
        }),
    };
    log::flush(timeouts::LOG_FLUSH);
    code
}

/// What a command that may be PID 1 is given.
struct Init {
    signals: Signals,
    children: Children,
}

impl Init {
    /// As PID 1 of a Job's pod, a command gets no signal that it does not ask for.
    async fn until_signalled(mut self, work: impl Future<Output = u8>) -> io::Result<u8> {
        Ok(tokio::select! { code = work => code, signal = self.stop_signal() => 128 + signal as u8 })
    }

    async fn stop_signal(&mut self) -> i32 {
        loop {
            if let signal @ (libc::SIGTERM | libc::SIGINT | libc::SIGQUIT | libc::SIGHUP) = self.signals.next().await {
                return signal;
            }
        }
    }
}

/// Logs what a reading has to say, and returns its settings.
fn accept<T>(reading: Reading<T>, environment: &Environment) -> Option<T> {
    reading.warnings.iter().for_each(|warning| warn!("{warning}"));
    reading.problems.iter().for_each(|problem| error!("{problem}"));
    if reading.settings.is_none() {
        let problems: Vec<_> = reading.problems.iter().map(ToString::to_string).collect();
        write_termination_log(&settings::termination_log(environment), &format!("exit 2: {}", problems.join("; ")));
    }
    reading.settings
}

/// Whether this is a second supervisor in a container, with settings of no use. It says so, and must leave the
/// termination log, the state dirs and the mesh to the first.
fn is_stray<T>(places: &Places, read_settings: impl FnOnce() -> Reading<T>) -> bool {
    let Some((dir, HoldState::Held)) = places.find() else { return false };
    let Reading { settings: None, problems, .. } = read_settings() else { return false };
    error!(
        "another supervisor is using {}, so this one starts nothing; `runner-supervisor status` shows it",
        dir.display()
    );
    problems.iter().for_each(|problem| error!("{problem}"));
    true
}

fn blind_spots_at_start(unclaimed: Option<ClaimError>) -> Vec<BlindSpot> {
    let foreign_proc = (!os::proc_is_ours()).then(|| Source::Proc.lost("/proc does not show this PID namespace"));
    foreign_proc.into_iter().chain(unclaimed.map(|error| Source::StateDir.lost(error.cause()))).collect()
}

/// `println!` panics when stdout is closed.
fn print(text: &str) {
    os::write_all(io::stdout().as_fd(), format!("{text}\n").as_bytes());
}

fn as_init<F: Future<Output = io::Result<u8>>>(command: impl FnOnce(Init) -> F) -> u8 {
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

fn as_client(command: impl FnOnce() -> u8) -> u8 {
    os::release_signals();
    command()
}
