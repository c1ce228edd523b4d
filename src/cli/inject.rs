//! The `inject` command: adds the supervisor to the manifests on stdin, or with `--check` reviews them.

use std::io::{self, IsTerminal, Write};

use tracing::{error, warn};

use super::arguments::InjectOptions;
use super::settings::{self, variables};
use crate::fleet::manifest::Manifests;
use crate::fleet::{Fleet, Injection, Review};
use crate::lifecycle::{EXIT_BAD_SETUP, EXIT_DONE, EXIT_FAILED};

const NO_RUNNER: &str = "found no runner in the input; if its container is not called runner, name it with --container";

pub(super) fn run(options: InjectOptions) -> u8 {
    let result = read(&options.container).and_then(|fleet| match options.image {
        Some(image) => inject(fleet, &Injection { image, grace_period: options.grace_period }),
        None => check(&fleet),
    });
    let (output, code) = match result {
        Ok(done) => done,
        Err(cause) => {
            error!("{cause}");
            return EXIT_BAD_SETUP;
        }
    };
    let mut stdout = io::stdout();
    match stdout.write_all(output.as_bytes()).and_then(|()| stdout.flush()) {
        Ok(()) => code,
        Err(cause) => {
            error!("cannot write the result, so what was written is not whole: {cause}");
            EXIT_FAILED
        }
    }
}

fn read(container_names: &[String]) -> Result<Fleet, String> {
    if io::stdin().is_terminal() {
        return Err("inject reads manifests on stdin; give it `< FILE`, or a pipe from `helm template`".into());
    }
    let manifests = Manifests::read(io::stdin()).map_err(|error| error.to_string())?;
    let fleet = Fleet::find(manifests, container_names).map_err(|error| error.to_string())?;
    for name in container_names.iter().filter(|name| !fleet.has_runner_named(name)) {
        warn!("--container names {name:?}, but no runner's container in the input is called that");
    }
    Ok(fleet)
}

fn inject(mut fleet: Fleet, injection: &Injection) -> Result<(String, u8), String> {
    let notes = fleet.inject(injection).map_err(|error| error.to_string())?;
    let reviews = review(&fleet);
    notes.into_iter().chain(reviews.iter().flat_map(lines)).for_each(|line| warn!("{line}"));
    if reviews.is_empty() {
        warn!("{NO_RUNNER}");
    }
    Ok((fleet.write(), EXIT_DONE))
}

fn check(fleet: &Fleet) -> Result<(String, u8), String> {
    // An earlier command in a pipeline prints nothing when it fails, and that must not pass for a fleet with no faults.
    if !fleet.has_objects() {
        return Err("the input is empty; give it manifests, or `kubectl get pods -o yaml`".into());
    }
    let reviews = review(fleet);
    let count = |test: fn(&Review) -> bool| reviews.iter().filter(|review| test(review)).count();
    let (faulty, exempt) = (count(|review| !review.faults.is_empty()), count(|review| review.exempt.is_some()));
    let in_doubt = count(|review| review.faults.is_empty() && !review.doubts.is_empty());
    let summary = match reviews.len() {
        0 => NO_RUNNER.into(),
        all => format!(
            "runners: {} protected, {faulty} with faults, {in_doubt} in doubt, {exempt} left out",
            all - faulty - in_doubt - exempt
        ),
    };
    let report = reviews.iter().flat_map(lines).chain([summary]).map(|line| line + "\n").collect();
    Ok((report, if faulty == 0 { EXIT_DONE } else { EXIT_FAILED }))
}

fn review(fleet: &Fleet) -> Vec<Review> {
    fleet.review(settings::misspelt, &Vec::from_iter(variables::credentials()))
}

fn lines(review: &Review) -> impl Iterator<Item = String> {
    let exempt = review.exempt.map(|reason| format!("left out, since {reason}"));
    let remarks = review.faults.iter().chain(&review.doubts).cloned().chain(exempt);
    remarks.map(|remark| format!("{}: {remark}", review.subject))
}
