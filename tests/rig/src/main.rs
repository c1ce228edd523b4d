//! The rig's only binary. When it is invoked as `Runner.Listener`, `Runner.Worker` or `RunnerService`, it acts as the
//! stand-in runner.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::{env, io};

use clap::Parser;
use rig::{cloud, compare, docker, github, pod, recordings, rehearse, soak, standin};

/// A mock GitHub, a stand-in runner and a pod driver.
#[derive(Parser)]
enum Command {
    /// Evict a pod in mid-job and show what happens
    Rehearse(rehearse::Options),
    /// Stop many pods at random moments, and check every promise
    Soak(soak::Options),
    /// Measure the release binary beside other entrypoints
    Compare(compare::Options),
    /// Record what the runner in RIG_RUNNER_DIR writes, in tests/data/recordings
    Record(recordings::Options),
    /// Serve the mock GitHub, with a JSON control API under /_control
    Github {
        #[arg(long, value_name = "ADDR")]
        listen: SocketAddr,
        /// How runners reach this server, if not at the address it listens on
        #[arg(long)]
        url: Option<String>,
    },
    /// Serve the mock of the clouds' metadata services
    Cloud {
        #[arg(long, value_name = "ADDR")]
        listen: SocketAddr,
    },
    /// Lay out a stand-in runner's home
    InstallRunner { dir: PathBuf },
    /// Serve the mock docker daemon on a unix socket until SIGTERM
    Dockerd { socket: PathBuf },
    /// Succeed if a docker daemon answers on a unix socket
    DockerPing {
        socket: PathBuf,
        /// Post to this path in place of the ping
        path: Option<String>,
    },
    /// Run CMD as tini does, or with --group as dumb-init does
    Init {
        #[arg(long)]
        group: bool,
        #[arg(value_name = "CMD", required = true, trailing_var_arg = true)]
        command: Vec<std::ffi::OsString>,
    },
    /// Print "up" and then the name of each signal that comes, and exit 3 at the one named LAST
    Signals { last: rig::Signal },
    /// Tell the mock GitHub that a step has reached this latch, and wait until the latch opens
    Latch { url: String },
    /// Start SIZE idle processes, and then exec CMD, or without CMD leave them as orphans
    Crowd {
        /// Stop at the first fork that is refused instead of failing, and kill the processes when CMD ends
        #[arg(long)]
        until_refused: bool,
        size: usize,
        #[arg(value_name = "CMD", trailing_var_arg = true)]
        command: Vec<String>,
    },
    /// Take MEBIBYTES of memory in each process, and exit 137 if one is killed
    Hog {
        mebibytes: usize,
        #[arg(long, default_value_t = 1)]
        processes: usize,
    },
    /// The pod driver's container runtime
    #[command(hide = true)]
    Shim {
        #[arg(long)]
        probe: bool,
    },
}

fn main() -> ExitCode {
    let invoked_as = env::args_os().next().unwrap_or_default();
    match Path::new(&invoked_as).file_name().and_then(|n| n.to_str()) {
        Some("Runner.Listener") => standin::listener_main(),
        Some("Runner.Worker") => standin::worker_main(),
        Some("RunnerService") => standin::service_main(),
        _ => {}
    }
    match run(Command::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("rig: {error}");
            ExitCode::FAILURE
        }
    }
}

fn run(command: Command) -> io::Result<()> {
    match command {
        Command::Rehearse(options) => rehearse::run(&options),
        Command::Soak(options) => soak::run(&options),
        Command::Compare(options) => compare::run(&options),
        Command::Record(options) => recordings::run(&options),
        Command::Github { listen, url } => github::serve_standalone(listen, url),
        Command::Cloud { listen } => cloud::serve_standalone(listen),
        Command::InstallRunner { dir } => standin::install(&env::current_exe()?, &dir),
        Command::Dockerd { socket } => docker::serve(&socket),
        Command::DockerPing { socket, path } => docker::call(&socket, path.as_deref()),
        Command::Init { group, command } => std::process::exit(rig::init::run(group, &command)?),
        Command::Signals { last } => rig::init::name_signals(last).map(|()| std::process::exit(3)),
        Command::Latch { url } => github::wait_at_latch(&url),
        Command::Crowd { size, until_refused, command } => rig::hazards::start_crowd(size, until_refused, &command),
        Command::Hog { mebibytes, processes } => std::process::exit(rig::hazards::hog(mebibytes, processes)?),
        Command::Shim { probe: true } => pod::shim::probe(),
        Command::Shim { probe: false } => pod::shim::run(),
    }
}
