//! `run`: managed mode.

use std::io;

use tracing::{error, warn};

use super::{Init, accept};
use crate::handshake::{Control, Places, StateDir};
use crate::lifecycle::{EXIT_BAD_SETUP, Lifecycle, Phase};
use crate::prepare::Surroundings;
use crate::process::Tools;
use crate::report::status::Status;
use crate::report::{Reporter, narrate_start};
use crate::runner::Commands;
use crate::settings::{self, Environment, ManagedSettings};
use crate::supervisor::{Managed, Registrar, Requests, Supervisor};

pub(super) async fn run(init: Init, places: &Places, environment: &Environment) -> io::Result<u8> {
    // Before the settings are checked: a runner that fails on them must still release its sidecars.
    let (state_dir, control) = match (StateDir::claim(places), places) {
        (Ok((state_dir, control)), _) => (Some(state_dir), control),
        (Err(cause), Places::Given(_)) => {
            error!("{cause}");
            return Ok(EXIT_BAD_SETUP);
        }
        (Err(cause), Places::Usual { .. }) => {
            warn!("sidecars and hooks will not wait for this runner: {cause}");
            (None, Control::none())
        }
    };
    let Some(ManagedSettings { supervision, startup, source, access, runner_environment, run_arguments }) =
        accept(settings::managed(environment), environment)
    else {
        state_dir.inspect(|state_dir| {
            _ = state_dir.write_status(Status::bare(Phase::Stopped).json().to_string().as_bytes())
        });
        settings::mesh(environment).quit().await;
        return Ok(EXIT_BAD_SETUP);
    };
    narrate_start(supervision.policy.limits, state_dir.as_ref().map(StateDir::path));

    let home = supervision.home;
    let perf_dir = supervision.perf_dir.unwrap_or_else(|| home.diag().join("perf"));
    let tools = Tools { children: init.children.clone(), environment: environment.without_secrets() };
    let reporter = Reporter::start(supervision.outlets, supervision.policy.limits.grace_period, tools.clone(), false);
    let commands = Commands { home: home.clone(), environment: runner_environment, children: init.children };
    let registrar = Registrar::new(source, access, commands.clone());
    let workload = Managed::new(commands, run_arguments, perf_dir, Surroundings::new(startup, home, tools), registrar)?;
    let requests = Requests::new(init.signals, control, supervision.notices, supervision.grace_reader);
    Ok(Supervisor { requests, state_dir, workload, reporter }.run(Lifecycle::managed(supervision.policy)).await)
}
