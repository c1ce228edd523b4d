//! Memory, wakeups, and the costs of being an init.

use std::process::{Command, Stdio};
use std::time::Instant;
use std::{fs, io};

use super::gauges::status_field;
use super::peer::{Credential, Peer};
use super::stage::Stage;
use super::{judge_targets, median, print_figures};
use crate::footprint::{self, Cached, Idle, MEBIBYTES_AFTER_TLS, MEBIBYTES_WHILE_IDLE, Setup, resident_mebibytes};
use crate::{GitHub, Job, binaries};

const RELAYED_BYTES: u64 = 1 << 30;

/// Fails if the supervisor needs more memory than it promises, or wakes while its runner is idle.
pub fn beside_the_runner(peers: &[Peer]) -> io::Result<()> {
    let binary = binaries::supervisor();
    let mut setups = vec![(Peer::Supervisor.name(), Setup::Jit), ("ours, with a PAT".into(), Setup::Pat)];
    if crate::pod::namespaces_allowed() {
        setups.push(("ours, asking the API".into(), Setup::JitAskingTheApi));
    }
    let ours = |(name, setup)| (name, footprint::while_idle(&binary, Cached::WrittenAtOnce, setup));
    let mut rows = Vec::from_iter(setups.into_iter().map(ours));
    let after_tls = footprint::after_tls(&binary, Cached::WrittenAtOnce);
    let targets = [
        (rows.iter().any(|(_, idle)| idle.mebibytes > MEBIBYTES_WHILE_IDLE), "too much memory while idle"),
        (rows.iter().any(|(_, idle)| idle.wakeups > 0), "wakeups while idle"),
        (after_tls > MEBIBYTES_AFTER_TLS, "too much memory after TLS"),
    ];
    for peer in peers.iter().filter(|peer| !matches!(peer, Peer::Supervisor | Peer::RunShWithHook)) {
        let stage = Stage::new();
        let credential = if peer.is_run_sh() { Credential::Jit } else { Credential::Pat };
        rows.push((peer.name(), Idle::beside(&stage.idle(peer.spec(&stage, credential, true)))));
    }
    let column =
        |figure: fn(&Idle) -> f64| Vec::from_iter(rows.iter().map(|(name, idle)| (name.clone(), figure(idle))));
    print_figures("Resident memory beside an idle runner", "MiB", &column(|idle| idle.mebibytes));
    print_figures("Wakeups in 10 s beside an idle runner", "", &column(|idle| idle.wakeups as f64));
    print_figures(
        "Resident memory after registering and deregistering over TLS",
        "MiB",
        &[(Peer::Supervisor.name(), after_tls)],
    );
    judge_targets(&targets)
}

pub fn over_many_jobs(jobs: usize) {
    let stage = Stage::new();
    let runner = stage.idle(Peer::Supervisor.spec(&stage, Credential::Pat, false));
    let mut memory = Vec::new();
    for number in 1..=jobs {
        let name = format!("job {number}");
        stage.github.queue(Job::new(&name).run("true"));
        stage.github.wait_for_result(&name);
        if [10, jobs / 2, jobs].contains(&number) {
            memory.push((format!("after {number} jobs"), resident_mebibytes(runner.pid())));
        }
    }
    print_figures("The supervisor's resident memory", "MiB", &memory);
}

pub fn as_an_init(runs: usize) -> io::Result<()> {
    let dir = tempfile::tempdir()?;
    let supervisor = || {
        let mut command = Command::new(binaries::supervisor());
        command
            .env("RUNNER_STATE_DIR", dir.path().join("state"))
            .env("RUNNER_HOME", dir.path())
            .env("GITHUB_URL", GitHub::URL);
        command
    };
    let (mut ours, mut tini) = (supervisor(), Command::new("tini"));
    let mut inits = [ours.args(["--", "/bin/true"]), tini.args(["-s", "--", "/bin/true"])];
    match compare(&mut inits, runs * 100) {
        Ok([ours, tini]) => print_figures(
            &format!("`-- true`, median of {}", runs * 100),
            "ms",
            &[(Peer::Supervisor.name(), ours), ("tini".into(), tini)],
        ),
        Err(error) => crate::say_skipped(&format!("`-- true` needs tini: {error}")),
    }

    // A home whose Listener only prints a file, and then how much memory its parent has needed.
    let (output, peak) = (dir.path().join("output"), dir.path().join("peak"));
    fs::create_dir(dir.path().join("bin"))?;
    let listener = dir.path().join("bin/Runner.Listener");
    fs::write(&listener, format!("#!/bin/sh\ncat {}\ncat /proc/$PPID/status >{}\n", output.display(), peak.display()))?;
    fs::set_permissions(&listener, std::os::unix::fs::PermissionsExt::from_mode(0o755))?;
    fs::write(dir.path().join(".runner"), "{}")?;
    for (shape, line) in [("in lines of 100 bytes", format!("{}\n", "x".repeat(99))), ("as one line", "x".repeat(100))]
    {
        let (block, mut file) = (line.repeat(10_000), fs::File::create(&output)?);
        (0..RELAYED_BYTES / block.len() as u64).try_for_each(|_| io::Write::write_all(&mut file, block.as_bytes()))?;
        file.sync_all()?;
        let (mut ours, mut cat) = (supervisor(), Command::new("sh"));
        ours.env("RUNNER_ALLOW_RUNASROOT", "1").env("RUNNER_LOG_LEVEL", "error");
        let [ours, cat] =
            compare(&mut [&mut ours, cat.args(["-c", &format!("cat {} | cat", output.display())])], runs)?;
        print_figures(
            &format!("Relaying 1 GiB {shape}, median of {runs}"),
            "ms",
            &[(Peer::Supervisor.name(), ours), ("cat".into(), cat)],
        );
        println!(
            "  {:<24}{:>10.2} MiB",
            "its peak memory",
            status_field(&fs::read_to_string(&peak)?, "VmHWM:") / 1024.0
        );
    }
    Ok(())
}

fn compare(commands: &mut [&mut Command; 2], runs: usize) -> io::Result<[f64; 2]> {
    let mut samples = [Vec::new(), Vec::new()];
    for _ in 0..runs {
        for (command, samples) in commands.iter_mut().zip(&mut samples) {
            let start = Instant::now();
            let status = command.stdin(Stdio::null()).stdout(Stdio::null()).status()?;
            samples.push(start.elapsed().as_secs_f64() * 1000.0);
            assert!(status.success(), "{command:?}: {status}");
        }
    }
    Ok(samples.map(median))
}
