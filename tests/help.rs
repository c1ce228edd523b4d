//! What the binary says of itself.

use std::process::Command;

fn output(argument: &str) -> String {
    let output = Command::new(env!("CARGO_BIN_EXE_runner-supervisor")).arg(argument).output().unwrap();
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap()
}

#[test]
fn the_help_fits_a_screen_and_leads_to_the_settings() {
    let help = output("--help");
    assert!(help.lines().count() < 24 && help.lines().all(|line| line.len() <= 80), "{help}");
    assert!(help.contains("`runner-supervisor settings`"));
    assert!(output("settings").contains("RUNNER_GRACEFUL_STOP_TIMEOUT [default: "));
}

#[test]
fn the_helm_plugin_has_the_binarys_version() {
    let version = concat!("version: ", env!("CARGO_PKG_VERSION"));
    assert!(include_str!("../deploy/helm-plugin/plugin.yaml").lines().any(|line| line == version));
}
