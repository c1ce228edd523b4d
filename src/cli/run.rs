//! The `run` command, which is the default: builds managed mode's supervisor from the settings, and runs it.

use std::io;
use std::rc::Rc;

use tracing::error;

use super::common::{Init, accept, blind_spots_at_start, is_stray};
use super::settings::{self, Environment, ManagedSettings};
use crate::lifecycle::managed::ManagedMode;
use crate::lifecycle::{EXIT_BAD_SETUP, Lifecycle, Phase};
use crate::os::{FileWatch, Tools};
use crate::runner::PerfLocation;
use crate::runner::home::{Commands, Home, HomeLock};
use crate::state_dir::{Control, Location, StateDir, write_status};
use crate::supervisor::registration::Registrar;
use crate::supervisor::report::status::Status;
use crate::supervisor::report::{Reporter, narrate_start};
use crate::supervisor::startup::Startup;
use crate::supervisor::{ManagedRunner, Notifier, OomSetup, Requests, Supervisor, Witnesses};

pub(super) async fn run(init: Init, location: &Location, environment: &Environment) -> io::Result<u8> {
    let Ok(mut home_lock) = lock_home(&settings::home(environment)) else { return Ok(EXIT_BAD_SETUP) };
    if is_stray(location, || settings::managed(environment)) {
        return Ok(EXIT_BAD_SETUP);
    }
    // The state dir's hold is taken before the settings are checked: a runner that fails on its settings must still
    // release its sidecars.
    let file_watch = FileWatch::start();
    let (state_dir, control, unclaimed) = match (StateDir::claim(location, file_watch.reader()), location) {
        (Ok((state_dir, control)), _) => (Some(state_dir), control, None),
        (Err(cause), Location::Given(_)) => {
            error!("{cause}");
            return Ok(EXIT_BAD_SETUP);
        }
        (Err(cause), Location::Usual { .. }) => (None, Control::none(), Some(cause)),
    };
    let Some(ManagedSettings {
        supervision,
        startup,
        source,
        access,
        runner_environment,
        configure_environment,
        run_arguments,
    }) = accept(settings::managed(environment), environment)
    else {
        state_dir.inspect(|dir| _ = write_status(dir.path(), &Status::bare(Phase::Stopped).json().to_string()));
        settings::mesh(environment).quit().await;
        return Ok(EXIT_BAD_SETUP);
    };
    let home = supervision.home;
    // A home that is filled from the assets may not have existed until now.
    if home_lock.is_none() && std::fs::create_dir_all(home.path()).is_ok() {
        let Ok(lock) = lock_home(&home) else { return Ok(EXIT_BAD_SETUP) };
        home_lock = lock;
    }
    let (limits, state_path) = (supervision.policy.limits, state_dir.as_ref().map(|dir| dir.path().to_owned()));
    narrate_start(limits, state_path.as_deref());

    let is_ours = supervision.perf_dir.is_none();
    let perf = PerfLocation { path: supervision.perf_dir.unwrap_or_else(|| home.diag().join("perf")), is_ours };
    let tools = Tools { children: init.children.clone(), environment: environment.without_secrets() };
    let termination_log = supervision.reports.termination_log.clone();
    let reporter = Reporter::start(supervision.reports, limits.grace_period, state_path, false);
    let witnesses = Rc::new(Witnesses::new(supervision.witnesses, termination_log, &tools));
    let notifier = Notifier::start(supervision.notifier, tools.clone());
    let commands = Commands { home: home.clone(), environment: runner_environment, children: init.children };
    let registrar = Registrar::new(source, access, Commands { environment: configure_environment, ..commands.clone() });
    let mode = ManagedMode::new(registrar.jit_registration());
    let startup = Startup::new(startup, home, tools);
    let oom = OomSetup::new(supervision.notices.as_ref());
    let workload = ManagedRunner::new(commands, run_arguments, perf, file_watch.reader(), oom, startup, registrar);
    let requests = Requests::new(init.signals, control, supervision.notices, supervision.grace_reader);
    let blind_spots = blind_spots_at_start(unclaimed);
    let supervisor = Supervisor { requests, state_dir, workload, reporter, notifier, witnesses, blind_spots };
    let code = supervisor.run(Lifecycle::new(mode, supervision.policy)).await;
    drop(home_lock);
    Ok(code)
}

fn lock_home(home: &Home) -> Result<Option<HomeLock>, ()> {
    HomeLock::take_vacant(home).map_err(|in_use| error!("{in_use}"))
}
