//! PID 1 for GitHub Actions runner pods. `docs/architecture.md` describes the modules.

#![deny(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)
)]

mod cli;
mod clients;
mod fleet;
mod lifecycle;
mod os;
mod runner;
mod state_dir;
mod supervisor;

use std::process::ExitCode;

fn main() -> ExitCode {
    os::hold_signals();
    os::use_plain_name_lookup();
    cli::dispatch().into()
}

/// The configuration for property tests, with a fixed seed so that they run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config::default();
    // PROPTEST_CASES and PROPTEST_RNG_SEED override the number of cases and the seed.
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { cases },
        rng_seed: if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed },
        failure_persistence: None,
        ..config
    }
}
