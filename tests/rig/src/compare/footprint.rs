//! Measures each entrypoint's memory and wakeups beside an idle runner.

use std::io;

use super::peer::{Credential, Peer};
use super::stage::Stage;
use super::{judge_targets, print_figures};
use crate::binaries;
use crate::footprint::{self, Idle, MOST_MEBIBYTES, Setup};

/// Prints the figures, and fails if the supervisor needs more memory than it promises, or wakes while its runner is
/// idle.
pub fn beside_the_runner(peers: &[Peer]) -> io::Result<()> {
    let binary = binaries::supervisor();
    let mut setups = vec![(Peer::Supervisor.name(), Setup::Jit), ("ours, with a PAT".into(), Setup::Pat)];
    if crate::pod::namespaces_allowed() {
        setups.push(("ours, asking the API".into(), Setup::JitAskingTheApi));
    }
    let ours = |(name, setup)| (name, footprint::while_idle(&binary, setup));
    let mut rows = Vec::from_iter(setups.into_iter().map(ours));
    let after_tls = footprint::after_tls(&binary);
    let targets = [
        (rows.iter().any(|(_, idle)| idle.mebibytes > MOST_MEBIBYTES), "too much memory while idle"),
        (rows.iter().any(|(_, idle)| idle.wakeups > 0), "wakeups while idle"),
        (after_tls > MOST_MEBIBYTES, "too much memory after TLS"),
    ];
    for peer in peers.iter().filter(|peer| !matches!(peer, Peer::Supervisor | Peer::RunShWithHook)) {
        let stage = Stage::new();
        let credential = if peer.is_run_sh() { Credential::Jit } else { Credential::Pat };
        rows.push((peer.name(), Idle::beside(&stage.idle(peer.spec(&stage, credential, true)))));
    }
    let column =
        |figure: fn(&Idle) -> f64| Vec::from_iter(rows.iter().map(|(name, idle)| (name.clone(), figure(idle))));
    print_figures("Private memory beside an idle runner", "MiB", &column(|idle| idle.mebibytes));
    print_figures("Wakeups in 10 s beside an idle runner", "", &column(|idle| idle.wakeups as f64));
    print_figures(
        "Private memory after registering and deregistering over TLS",
        "MiB",
        &[(Peer::Supervisor.name(), after_tls)],
    );
    judge_targets(&targets)
}
