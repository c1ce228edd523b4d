//! `run`: managed mode.

use std::io;
use std::rc::Rc;

use tracing::{error, warn};

use super::Init;
use crate::handshake::{Control, Places, StateDir};
use crate::lifecycle::{EXIT_BAD_SETUP, Phase};
use crate::process::proc_is_ours;
use crate::report::{Reporter, narrate_start};
use crate::runner::Commands;
use crate::settings::{Environment, Settings};
use crate::supervisor::{Registrar, Runner, Supervisor};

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
    let mut reporter = Reporter::new();
    let settings = match Settings::read(environment) {
        Ok(settings) => settings,
        Err(problems) => {
            problems.iter().for_each(|problem| error!("{problem}"));
            state_dir.inspect(|state_dir| reporter.publish(state_dir, Phase::Stopped, None));
            return Ok(EXIT_BAD_SETUP);
        }
    };
    narrate_start(settings.policy.timing, settings.grace_period_known, state_dir.as_ref().map(StateDir::path));
    settings.warnings.iter().for_each(|warning| warn!("{warning}"));
    if !proc_is_ours() {
        warn!(
            "/proc does not show this PID namespace, so a running job cannot be seen and a stop will end it; mount a proc of its own"
        );
    }
    let commands =
        Commands { home: settings.home, environment: environment.without_secrets(), children: init.children };
    let supervisor = Supervisor {
        signals: init.signals,
        state_dir,
        control,
        startup: settings.startup,
        registrar: Rc::new(Registrar::new(settings.source, commands.clone())),
        runner: Runner::new(commands, settings.perf_dir)?,
        reporter,
    };
    Ok(supervisor.run(settings.policy).await)
}
