//! The `sidecar-prestop` command: waits for the release, runs the container's own hook, and has the container ended if
//! it stays for long after that.

use super::common::as_init;
use super::settings::{self, Environment};
use crate::lifecycle::EXIT_DONE;
use crate::os::off_loop;
use crate::state_dir::{Location, wait_while_held};
use crate::supervisor::{KillTimer, OwnHook, until_stopped_alone};

pub(super) fn run(location: Location, own_hook: Option<OwnHook>, environment: &Environment) -> u8 {
    let timer = settings::own_pod(environment).server.and_then(|_| KillTimer::prepare());
    as_init(|init| {
        let children = init.children.clone();
        init.until_signalled(async move {
            let held = location.clone();
            tokio::select! {
                () = off_loop(move || wait_while_held(&held)) => {}
                () = until_stopped_alone(location) => {}
            }
            timer.into_iter().for_each(KillTimer::start);
            match own_hook {
                Some(own_hook) => own_hook.run(&children, async {}).await,
                None => EXIT_DONE,
            }
        })
    })
}
