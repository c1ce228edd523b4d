//! The command line: the arguments, the settings, and one file for each command. A command's file only connects the
//! other modules.

mod arguments;
mod check;
mod common;
mod inject;
mod install;
mod prestop;
mod relay;
mod rerun;
mod run;
mod settings;
mod sidecar;
mod sidecar_prestop;
mod status;
mod stop_job_pods;
mod sweep;
mod watch;
mod wrap;

use arguments::{Cli, Command};
use common::{as_client, as_init, print};
use settings::{Environment, variables};

use crate::lifecycle::{EXIT_DONE, timeouts};
use crate::state_dir::StopRequest;
use crate::supervisor::report::log;

pub fn dispatch() -> u8 {
    let environment = &Environment::take();
    let cli = Cli::read();
    log::start(settings::log_style(environment));
    let location = settings::state_location(environment);
    // Make the process non-dumpable, so that a job cannot read the credential from its /proc entries. Wrap mode and
    // `sidecar` are exempt: their command is given the secrets anyway, and may log through /proc/1/fd.
    if environment.has_api_credential()
        && cli.wrapped.is_empty()
        && !matches!(cli.command, Some(Command::Sidecar { .. }))
    {
        let _ = nix::sys::prctl::set_dumpable(false);
    }
    let code = match cli.command.unwrap_or(Command::Run) {
        Command::Run if !cli.wrapped.is_empty() => {
            as_init(|init| wrap::run(init, &location, &cli.wrapped, environment))
        }
        Command::Check { online, command } => {
            as_init(|init| init.until_signalled(check::run(online, command, environment)))
        }
        Command::Sweep(options) => as_init(|init| init.until_signalled(sweep::run(options, environment))),
        Command::Rerun(options) => as_init(|init| init.until_signalled(rerun::run(options, environment))),
        Command::Relay { listen, pods, single_process_oom_kill } => {
            as_init(|init| relay::run(init, listen, pods, single_process_oom_kill, environment))
        }
        Command::Watch(options) => as_init(|init| watch::run(init, options, environment)),
        Command::Run => as_init(|init| run::run(init, &location, environment)),
        Command::Sidecar { stay, command } => as_init(|init| sidecar::run(init, location, stay, &command, environment)),
        Command::Prestop { kubelet, within, no_wait, own_hook } => {
            prestop::run(&location, StopRequest { within, kubelet }, !no_wait, own_hook.hook(environment.whole()))
        }
        Command::Status { json, ready } => as_client(|| status::run(&location, json, ready)),
        Command::Inject(options) => as_client(|| inject::run(options)),
        Command::Install { dir } => as_client(|| install::run(&dir)),
        Command::Settings => as_client(|| {
            print(variables::help().trim_end());
            EXIT_DONE
        }),
        Command::SidecarPrestop(own_hook) => {
            sidecar_prestop::run(location, own_hook.hook(environment.whole()), environment)
        }
        Command::StopJobPods { stay } => as_init(|init| stop_job_pods::run(init, location, stay, environment)),
    };
    log::flush(timeouts::LOG_FLUSH);
    code
}
