//! How long stops and starts take. Peers take turns within each round, so that they share the machine's moods.

use std::time::{Duration, Instant};
use std::{fs, io};

use super::peer::{Credential, Peer};
use super::stage::Stage;
use super::{median, print_figures};
use crate::{RunnerHome, Spec};

/// A runner that has just begun to listen is still compiling its code.
const SETTLE: Duration = Duration::from_millis(500);
/// Added to each call to GitHub in the rows on the last call.
const DISTANCE: Duration = Duration::from_millis(150);
const ASSET_BYTES: u64 = 500 << 20;

fn millis(from: Instant, to: Instant) -> f64 {
    (to.saturating_duration_since(from).as_secs_f64() - from.saturating_duration_since(to).as_secs_f64()) * 1000.0
}

fn measure(
    title: &str,
    peers: &[Peer],
    takes_part: impl Fn(&Peer) -> bool,
    runs: usize,
    run: impl Fn(&Peer, Stage) -> f64,
) {
    let peers: Vec<_> = peers.iter().filter(|peer| takes_part(peer)).collect();
    let rounds: Vec<Vec<f64>> = (0..runs).map(|_| peers.iter().map(|peer| run(peer, Stage::new())).collect()).collect();
    let figures = peers
        .iter()
        .enumerate()
        .map(|(index, peer)| (peer.name(), median(rounds.iter().map(|round| round[index]).collect())));
    print_figures(&format!("{title}, median of {runs}"), "ms", &figures.collect::<Vec<_>>());
}

pub fn stops_and_starts(peers: &[Peer], runs: usize) {
    let registers = |peer: &Peer| !peer.is_run_sh();
    let idle_stop = |credential| {
        move |peer: &Peer, stage: Stage| {
            let runner = stage.idle(peer.spec(&stage, credential, true));
            runner.exits_by(Instant::now() + SETTLE);
            millis(stage.pod.evict(), runner.wait().exited_at)
        }
    };
    measure(
        "Idle, eviction to exit, JIT",
        peers,
        |peer| peer.is_run_sh() || *peer == Peer::Supervisor,
        runs,
        idle_stop(Credential::Jit),
    );
    measure("The same, deregistering by PAT (peers: by token)", peers, registers, runs, idle_stop(Credential::Pat));
    measure("The same, deregistering by token", peers, registers, runs, idle_stop(Credential::Token));

    // The job ends at a random point of a peer's polling interval.
    let drained = |stage: &Stage, spec: Spec| {
        let (runner, step) = stage.busy(spec, |wait| wait);
        runner.exits_by(stage.pod.evict() + Duration::from_millis(fastrand::u64(2500..3500)));
        step.open();
        runner.wait().exited_at
    };
    measure(
        "In a drain, job's end to exit, ephemeral",
        peers,
        |peer| *peer != Peer::RunSh,
        runs,
        |peer, stage| {
            let exited = drained(&stage, peer.spec(&stage, Credential::Token, true));
            millis(stage.reported_at(), exited)
        },
    );
    measure(
        "In a drain, runner's exit to its sidecar's",
        peers,
        |peer| matches!(peer, Peer::Supervisor | Peer::Arc(_)),
        runs,
        |peer, stage| {
            let docker = stage
                .pod
                .start(peer.sidecar(&stage, &stage.pod.path("docker.sock").to_string_lossy()).expect("these have one"));
            let exited = drained(&stage, peer.spec(&stage, Credential::Token, true));
            millis(exited, docker.wait().exited_at)
        },
    );
    measure(
        "Abort to job reported, for a step that dies of SIGINT",
        peers,
        |peer| *peer != Peer::RunShWithHook,
        runs,
        |peer, stage| {
            let spec = peer.spec(&stage, Credential::Token, true).env("RUNNER_GRACEFUL_STOP_TIMEOUT", "0");
            let _runner = stage.busy(spec, |wait| format!("{wait}\ntrue"));
            millis(stage.pod.evict(), stage.reported_at())
        },
    );
    measure("Start to listening, ephemeral, PAT (peers: token)", peers, registers, runs, |peer, stage| {
        start(&stage, peer.spec(&stage, Credential::Pat, true))
    });
}

/// From the kubelet's SIGTERM. For the supervisor that is the last call, and for `run.sh` the start of the stop.
pub fn last_call(runs: usize) {
    let peers = [Peer::Supervisor, Peer::RunSh];
    let stop = |peer: &Peer| {
        let stage = Stage::new();
        let (spec, grace) = match peer.spec(&stage, Credential::Pat, false) {
            spec if *peer == Peer::Supervisor => (spec.pre_stop(["runner-supervisor", "prestop", "--kubelet"]), 1),
            spec => (spec, 30),
        };
        let (runner, _step) = stage.busy(spec, |wait| format!("{wait}\ntrue"));
        stage.github.set(|knobs| knobs.latency = DISTANCE);
        stage.pod.evict_within(Duration::from_secs(grace));
        let exit = runner.wait();
        assert!(*peer != Peer::Supervisor || (exit.code == 0 && stage.github.verdict().left_registered().is_empty()));
        [stage.reported_at(), exit.exited_at].map(|end| millis(exit.sigterm_at.expect("the job never ends"), end))
    };
    let rounds: Vec<_> = (0..runs).map(|_| peers.each_ref().map(stop)).collect();
    for (end, title) in ["job reported", "exit, deregistering by PAT (run.sh: not at all)"].into_iter().enumerate() {
        let samples = |peer: usize| rounds.iter().map(move |round| round[peer][end]);
        let figures = [0, 1].map(|peer| (peers[peer].name(), median(samples(peer).collect())));
        print_figures(&format!("Last call to {title}, GitHub {DISTANCE:?} away, median of {runs}"), "ms", &figures);
        println!("  {:<24}{:>10.2} ms", "our slowest", samples(0).fold(0.0, f64::max));
    }
}

pub fn start_with_assets(peers: &[Peer], runs: usize) -> io::Result<()> {
    let image = tempfile::tempdir()?;
    let assets = RunnerHome::at(image.path().join("assets"));
    fs::rename(assets.join("externals"), assets.join("externalstmp"))
        .or_else(|_| fs::create_dir(assets.join("externalstmp")))?;
    // As in the real thing, most bytes are in a few node binaries, and most files in their modules.
    let modules = assets.join("externalstmp/modules");
    fs::create_dir(&modules)?;
    (0..4000).try_for_each(|number| fs::write(modules.join(number.to_string()), [b'x'; 4096]))?;
    let share = ASSET_BYTES.saturating_sub(size(assets.path())?) / 3;
    (0..3).try_for_each(|number| fs::write(modules.join(format!("node{number}")), vec![b'x'; share as usize]))?;
    measure(
        "The same, with 500 MB of assets to copy",
        peers,
        |peer| !peer.is_run_sh(),
        runs,
        |peer, stage| {
            let copy = RunnerHome::linked(assets.path(), stage.pod.path("assets"));
            fs::remove_dir_all(stage.home.path())
                .and_then(|()| fs::create_dir(stage.home.path()))
                .expect("the home is ours");
            let spec =
                peer.spec(&stage, Credential::Pat, true).without_env("UNITTEST").env("RUNNER_ASSETS_DIR", copy.path());
            nix::unistd::sync();
            start(&stage, spec)
        },
    );
    Ok(())
}

fn start(stage: &Stage, spec: Spec) -> f64 {
    let runner = stage.idle(spec);
    let listening = Instant::now();
    runner.signal(crate::Signal::SIGKILL);
    millis(runner.wait().started_at, listening)
}

fn size(path: &std::path::Path) -> io::Result<u64> {
    if path.is_dir() {
        fs::read_dir(path)?.map(|entry| size(&entry?.path())).sum()
    } else {
        Ok(path.symlink_metadata()?.len())
    }
}
