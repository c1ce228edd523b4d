//! The `rerun` command: lists or restarts the workflow runs whose jobs were lost.

use tracing::error;

use super::arguments::RerunOptions;
use super::common::{accept, print};
use super::settings::{self, Environment, RerunSettings};
use crate::clients::github::Repository;
use crate::fleet::{Rerun, RerunPolicy};
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};

pub(super) async fn run(options: RerunOptions, environment: &Environment) -> u8 {
    let RerunOptions { workflow, run, max_attempts, every, apply } = options;
    let Some(RerunSettings { api, http }) = accept(settings::rerun(environment, run.is_some()), environment) else {
        return EXIT_BAD_SETUP;
    };
    let one_run = Repository::of(&api.target.scope).zip(run);
    let rerun =
        Rerun { api: api.for_many_calls(), policy: RerunPolicy { workflows: workflow, max_attempts }, apply, print };
    let result = match (one_run, every) {
        (Some((repository, id)), _) => rerun.one_run(&repository, id).await.map_err(|error| error.to_string()),
        (None, Some(interval)) => Err(rerun.every(interval, http).await.to_string()),
        (None, None) => rerun.one_pass().await.map_err(|error| error.to_string()),
    };
    match result {
        Ok(tally) if tally.is_clean() => EXIT_DONE,
        Ok(_) => EXIT_FAILED,
        Err(cause) => {
            error!("{cause}");
            EXIT_FAILED
        }
    }
}
