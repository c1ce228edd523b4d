//! Measures how long stops and starts take. Peers take turns within each round, so that load on the machine slows them
//! alike.

use std::time::{Duration, Instant};

use super::peer::{Credential, Peer};
use super::stage::Stage;
use super::{median, print_figures};
use crate::Spec;

/// The pause before an idle runner is evicted, since a runner that has just begun to listen is still compiling its
/// code.
const SETTLE: Duration = Duration::from_millis(500);

pub fn millis(from: Instant, to: Instant) -> f64 {
    (to.saturating_duration_since(from).as_secs_f64() - from.saturating_duration_since(to).as_secs_f64()) * 1000.0
}

pub struct Timings {
    pub runs: usize,
    /// The latency that is added to each call to GitHub.
    pub distance: Duration,
}

impl Timings {
    /// Calls `run` for each peer in each round, and prints the medians. `run` returns one time for each title. Every
    /// other round takes the peers in reverse order, so that no peer always follows another. Returns the first peer's
    /// times, run by run.
    pub fn measure<'a, const ROWS: usize>(
        &self,
        titles: [&str; ROWS],
        peers: impl IntoIterator<Item = &'a Peer>,
        run: impl Fn(&Peer, Stage) -> [f64; ROWS],
    ) -> Vec<[f64; ROWS]> {
        let mut results = Vec::from_iter(peers.into_iter().map(|peer| (peer, Vec::new())));
        for round in 0..self.runs {
            let mut turns = Vec::from_iter(&mut results);
            if round % 2 == 1 {
                turns.reverse();
            }
            turns.into_iter().for_each(|(peer, figures)| figures.push(run(peer, Stage::at(self.distance))));
        }
        for (row, title) in titles.into_iter().enumerate() {
            let medians =
                results.iter().map(|(peer, runs)| (peer.name(), median(runs.iter().map(|run| run[row]).collect())));
            let title = format!("{title}, GitHub {} ms away, median of {}", self.distance.as_millis(), self.runs);
            print_figures(&title, "ms", &Vec::from_iter(medians));
        }
        results.swap_remove(0).1
    }

    /// Measures the start and the idle stop with a JIT config, which is how ARC's scale sets run a runner.
    pub fn with_jit(&self) {
        let peers = [&Peer::Supervisor, &Peer::SupervisorWithHook, &Peer::RunSh, &Peer::RunShWithHook];
        self.measure(["Start to listening, JIT", "Idle, eviction to exit, JIT"], peers, |peer, stage| {
            start_and_stop(&stage, peer.spec(&stage, Credential::Jit, true))
        });
    }

    pub fn with_registration(&self, peers: &[Peer]) {
        let registering = || peers.iter().filter(|peer| !peer.is_run_sh());
        let titles = [
            "Start to listening, ephemeral, PAT (peers: token)",
            "Idle, eviction to exit, deregistering by PAT (peers: token)",
        ];
        self.measure(titles, registering(), |peer, stage| {
            start_and_stop(&stage, peer.spec(&stage, Credential::Pat, true))
        });
        self.measure(["Idle, eviction to exit, deregistering by token"], registering(), |peer, stage| {
            [start_and_stop(&stage, peer.spec(&stage, Credential::Token, true))[1]]
        });
    }

    pub fn with_a_job(&self, peers: &[Peer]) {
        // The job ends at a random point of a peer's polling interval.
        let drained = |stage: &Stage, spec: Spec| {
            let (runner, step) = stage.busy(spec, |wait| wait);
            runner.exits_by(stage.pod.evict() + Duration::from_millis(fastrand::u64(2500..3500)));
            step.open();
            runner.wait().exited_at
        };
        let draining = peers.iter().filter(|peer| **peer != Peer::RunSh);
        self.measure(["In a drain, job's end to exit, ephemeral"], draining, |peer, stage| {
            let exited = drained(&stage, peer.spec(&stage, Credential::Token, true));
            [millis(stage.reported_at(), exited)]
        });
        let aborting = peers.iter().filter(|peer| **peer != Peer::RunShWithHook);
        let title = "Abort to job reported, for a step that dies of SIGINT";
        self.measure([title], aborting, |peer, stage| {
            let spec = peer.spec(&stage, Credential::Token, true).env("RUNNER_GRACEFUL_STOP_TIMEOUT", "0");
            let _runner = stage.busy_for_ever(spec);
            [millis(stage.pod.evict(), stage.reported_at())]
        });
    }

    /// Measures the time from the kubelet's SIGTERM to the job's report and to the exit. For the supervisor that signal
    /// is the last call, and for `run.sh` it is the start of the stop.
    pub fn last_call(&self) {
        let distance = self.distance;
        let titles = [
            "Out of time to job reported, at the last call",
            "Out of time to exit, deregistering by PAT (run.sh: not at all)",
        ];
        let ours = self.measure(titles, [&Peer::SupervisorWithHook, &Peer::RunSh], |peer, stage| {
            // Latency during registration would only slow the benchmark down.
            stage.set_distance(Duration::ZERO);
            let (runner, _step) = stage.busy_for_ever(peer.spec(&stage, Credential::Pat, false));
            stage.set_distance(distance);
            stage.pod.evict_within(Duration::from_secs(if peer.is_ours() { 1 } else { 30 }));
            let exit = runner.wait();
            assert!(!peer.is_ours() || (exit.code == 0 && stage.github.verdict().left_registered().is_empty()));
            [stage.reported_at(), exit.exited_at].map(|end| millis(exit.sigterm_at.expect("the job never ends"), end))
        });
        let [report, exit] = [0, 1].map(|row| ours.iter().map(|run| run[row]).fold(0.0, f64::max));
        println!("  our slowest report took {report:.0} ms, and our slowest exit {exit:.0} ms");
    }
}

/// Returns two times in ms: from the container's start until the runner listens, and from an eviction until the exit.
fn start_and_stop(stage: &Stage, spec: Spec) -> [f64; 2] {
    let runner = stage.idle(spec);
    let listening = Instant::now();
    assert!(!runner.exits_by(listening + SETTLE), "it exited before the stop");
    let (evicted, exit) = (stage.pod.evict(), runner.wait());
    [millis(exit.started_at, listening), millis(evicted, exit.exited_at)]
}
