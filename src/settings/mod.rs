//! From the environment to typed, checked settings. Nothing else reads the environment.

mod environment;
mod reader;
mod registration;
mod secret;
mod startup;
mod target;
#[cfg(test)]
mod tests;
mod values;
pub mod variables;

use std::hash::{BuildHasher, RandomState};
use std::path::PathBuf;
use std::time::Duration;

pub use environment::Environment;
pub use reader::Problem;
use reader::Reader;
pub use registration::Source;
pub use secret::Secret;
pub use startup::{DockerWait, Startup};
use tracing::Level;
use values::Limit;
pub use values::Value;
use variables::*;

use crate::handshake::Places;
use crate::lifecycle::{Policy, Timing};
use crate::report::human;
use crate::runner::Home;

const DEFAULT_PICKUP_TIMEOUT: Duration = Duration::from_secs(600);

/// The settings of managed mode.
pub struct Settings {
    pub policy: Policy,
    /// Whether the grace period was given, rather than worked out.
    pub grace_period_known: bool,
    pub home: Home,
    pub perf_dir: PathBuf,
    pub startup: Startup,
    pub source: Source,
    pub warnings: Vec<String>,
}

impl Settings {
    pub fn read(environment: &Environment) -> Result<Self, Vec<Problem>> {
        let mut reader = Reader::new(environment);
        log_level_from(&mut reader);
        state_places_from(&mut reader);
        let policy = policy(&mut reader);
        let home = startup::home(&mut reader);
        let perf_dir =
            reader.get(RUNNER_PERFLOG).map_or_else(|| home.diag().join("perf"), |dir: PathBuf| home.path().join(dir));
        let startup = startup::read(&mut reader);
        let source = registration::read(&mut reader, &home);
        match source {
            Some(source) if reader.problems.is_empty() => Ok(Self {
                policy,
                grace_period_known: reader.is_set(RUNNER_TERMINATION_GRACE_PERIOD),
                home,
                perf_dir,
                startup,
                source,
                warnings: reader.warnings,
            }),
            _ => Err(reader.problems),
        }
    }
}

/// Needed before the other settings are checked, so a bad value gives the default here.
pub fn log_level(environment: &Environment) -> Level {
    log_level_from(&mut Reader::new(environment))
}

/// Likewise: sidecars must be released even when the settings are bad.
pub fn state_places(environment: &Environment) -> Places {
    state_places_from(&mut Reader::new(environment))
}

fn log_level_from(reader: &mut Reader) -> Level {
    reader.get(RUNNER_LOG_LEVEL).unwrap_or(Level::INFO)
}

fn state_places_from(reader: &mut Reader) -> Places {
    match reader.get(RUNNER_STATE_DIR) {
        Some(dir) => Places::Given(dir),
        None => Places::Usual { home: startup::home(&mut reader.without_notes()).path().to_owned() },
    }
}

fn policy(reader: &mut Reader) -> Policy {
    let (timeout, grace_period) =
        (reader.get(RUNNER_GRACEFUL_STOP_TIMEOUT), reader.get(RUNNER_TERMINATION_GRACE_PERIOD));
    let timing = Timing::new(timeout, grace_period);
    if let Some(wanted) = timeout.filter(|&wanted| wanted > timing.timeout) {
        reader.warnings.push(format!(
            "RUNNER_GRACEFUL_STOP_TIMEOUT is {}, but a grace period of {} leaves a job only {}, and the earlier wins; \
             set terminationGracePeriodSeconds and RUNNER_TERMINATION_GRACE_PERIOD to {}",
            human(wanted),
            human(timing.grace_period),
            human(timing.timeout),
            Timing::new(timeout, None).grace_seconds(),
        ));
    }
    Policy {
        timing,
        pickup_timeout: reader.get(RUNNER_PICKUP_TIMEOUT).unwrap_or(Limit(Some(DEFAULT_PICKUP_TIMEOUT))).0,
        // From the kernel. Pods that start together share their pid and nearly their time.
        seed: RandomState::new().hash_one(()),
    }
}
