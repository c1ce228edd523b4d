//! A stand-in for actions/runner 2.336.0: its protocol, files, output and reactions to signals. It has none of the real
//! runner's start-up time unless a test asks for that. Any other difference in behaviour is a bug in the stand-in.

mod arguments;
mod client;
mod configure;
mod exception;
mod host;
mod job;
mod listener;
mod log;
mod process;
mod registration;
mod script;
mod service;
mod signals;
mod worker;

use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::time::Duration;
use std::{fs, io, thread};

pub(crate) use log::log_name;
pub use script::Launch;
pub(crate) use script::{Before, Script, launches};
pub use service::service_main;

use crate::binaries::link_or_copy;
use arguments::Arguments;
use host::Host;

pub const VERSION: &str = "2.336.0";
/// How long .NET takes on an idle core to reach the real Listener's first line of code.
const RUNTIME_START: Duration = Duration::from_millis(180);

/// Creates a runner's home at `root`, whose programs are links to, or copies of, the `rig` binary.
pub fn install(rig: &Path, root: &Path) -> io::Result<()> {
    fs::create_dir_all(root.join("bin"))?;
    let listener = root.join("bin/Runner.Listener");
    link_or_copy(rig, &listener)?;
    link_or_copy(&listener, &root.join("bin/Runner.Worker"))?;
    link_or_copy(&listener, &root.join("bin/RunnerService"))?;
    fs::create_dir_all(root.join("externals"))?;
    for (name, text) in [
        ("config.sh", include_str!("scripts/config.sh")),
        ("run.sh", include_str!("scripts/run.sh")),
        ("run-helper.sh", include_str!("scripts/run-helper.sh")),
        ("bin/runsvc.sh", include_str!("scripts/runsvc.sh")),
    ] {
        fs::write(root.join(name), text)?;
        fs::set_permissions(root.join(name), fs::Permissions::from_mode(0o755))?;
    }
    Ok(())
}

pub fn listener_main() -> ! {
    host::load_dot_env();
    let arguments = Arguments::take();
    let listens = arguments.command() == "run" && !arguments.flag("version");
    if listens && Script::load(&host::root()).starts_slowly() {
        thread::sleep(RUNTIME_START);
    }
    let host = Host::open("Runner").unwrap_or_else(|exception| exception.crash());
    host.perf("RunnerProcessStarted");
    // The real Listener also begins to catch SIGINT between its first line in the perf file and its version line.
    if listens {
        signals::while_listening(host);
    }
    host.log.info("Listener", &format!("Version: {VERSION}"));
    arguments.warn_of_unknown(host);
    let result = match arguments.command() {
        _ if arguments.flag("version") => {
            host.print_line(VERSION);
            Ok(())
        }
        "configure" => configure::configure(host, &arguments),
        "remove" => configure::remove(host, &arguments),
        _ => signals::exit(listener::run(host, &arguments)),
    };
    if let Err(message) = &result {
        host.print_error(message);
    }
    std::process::exit(result.is_err().into())
}

pub fn worker_main() -> ! {
    signals::exit(worker::run())
}
