//! PID 1 for GitHub Actions runner pods. `docs/architecture.md` describes the modules.

#![deny(unsafe_code)]
#![cfg_attr(
    not(test),
    deny(clippy::unwrap_used, clippy::expect_used, clippy::panic, clippy::print_stdout, clippy::print_stderr)
)]

mod blind_spot;
mod cli;
mod commands;
mod docker;
mod duration;
mod files;
mod fleet;
mod github;
mod handshake;
mod http;
mod kube;
mod lifecycle;
mod manifest;
mod notice;
mod outlets;
mod prepare;
mod process;
mod registration;
mod report;
mod runner;
mod secret;
mod settings;
mod sidecar;
mod supervisor;
mod wait;

use std::process::ExitCode;

fn main() -> ExitCode {
    process::hold_signals();
    process::use_plain_name_lookup();
    commands::dispatch().into()
}

/// Property tests run the same cases every time.
#[cfg(test)]
fn seeded(cases: u32) -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    let config = Config::default();
    // PROPTEST_CASES and PROPTEST_RNG_SEED ask for a longer or another run.
    Config {
        cases: if std::env::var_os("PROPTEST_CASES").is_some() { config.cases } else { cases },
        rng_seed: if config.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { config.rng_seed },
        failure_persistence: None,
        ..config
    }
}
