//! The `sweep` command: lists or removes the runners that dead nodes left offline.

use tracing::error;

use super::arguments::SweepOptions;
use super::common::{accept, print};
use super::settings::{self, Environment};
use crate::fleet::Sweep;
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};

pub(super) async fn run(options: SweepOptions, environment: &Environment) -> u8 {
    let Some(api) = accept(settings::sweep(environment), environment) else { return EXIT_BAD_SETUP };
    let SweepOptions { prefix, label, interval, delete } = options;
    let sweep = Sweep { api, prefixes: prefix, labels: label, interval, delete };
    match sweep.run(|verdict, runner| print(&format!("{verdict}\t{}\t{}", runner.id, runner.name.escape_debug()))).await
    {
        Ok(0) => EXIT_DONE,
        Ok(_refused) => EXIT_FAILED,
        Err(cause) => {
            error!("{cause}");
            EXIT_FAILED
        }
    }
}
