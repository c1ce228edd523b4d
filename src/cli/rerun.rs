//! The `rerun` command: lists or restarts the workflow runs whose jobs were lost.

use std::time::Duration;

use tracing::error;

use super::arguments::RerunOptions;
use super::common::{accept, print};
use super::settings::{self, Environment, RerunSettings};
use crate::clients::github::Repository;
use crate::fleet::{Patterns, Rerun, RerunPolicy};
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};

pub(super) async fn run(options: RerunOptions, environment: &Environment) -> u8 {
    let RerunOptions { workflow, repo, event, ignore_job, run, max_age, max_attempts, max_per_hour, every, apply } =
        options;
    let [workflows, repositories, events, ignored_jobs] = [workflow, repo, event, ignore_job].map(Patterns);
    let policy = RerunPolicy { workflows, repositories, events, ignored_jobs, max_age, max_attempts, max_per_hour };
    if let Some(mistake) = mistake(&policy, every) {
        error!("{mistake}");
        return EXIT_BAD_SETUP;
    }
    let Some(RerunSettings { api, http }) = accept(settings::rerun(environment, run.is_some()), environment) else {
        return EXIT_BAD_SETUP;
    };
    let one_run = Repository::of(&api.target.scope).zip(run);
    let rerun = Rerun::new(api, policy, apply, print);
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

/// Names a mistake that shows only when the options are taken together.
fn mistake(policy: &RerunPolicy, every: Option<Duration>) -> Option<String> {
    let options = [("--workflow", &policy.workflows), ("--ignore-job", &policy.ignored_jobs)];
    if let Some((option, _)) = options.into_iter().find(|(_, patterns)| patterns.only_exclude()) {
        return Some(format!(
            "the patterns of {option} only exclude, so they choose nothing; add one that includes, such as '*'"
        ));
    }
    every.is_some_and(|interval| interval > policy.max_age).then(|| {
        "--every is longer than --max-age, so the rounds would miss lost runs; look more often, or raise --max-age"
            .into()
    })
}
