//! How long stops and starts take. Peers take turns within each round, so that they share the machine's moods.

use std::time::{Duration, Instant};

use super::peer::{Credential, Peer};
use super::stage::Stage;
use super::targets::Targets;
use super::{median, print_figures};
use crate::Spec;

/// A runner that has just begun to listen is still compiling its code.
const SETTLE: Duration = Duration::from_millis(500);

fn millis(from: Instant, to: Instant) -> f64 {
    (to.saturating_duration_since(from).as_secs_f64() - from.saturating_duration_since(to).as_secs_f64()) * 1000.0
}

/// Each peer's figures, round by round.
struct Series<'a>(Vec<(&'a Peer, Vec<f64>)>);

impl Series<'_> {
    fn of(&self, wanted: impl Fn(&Peer) -> bool) -> Option<(String, &[f64])> {
        self.0.iter().find(|(peer, _)| wanted(peer)).map(|(peer, times)| (peer.name(), &times[..]))
    }
}

/// The most that the supervisor may take of a peer's time.
#[derive(Clone, Copy)]
enum Goal {
    None,
    OfRunSh(f64),
    OfArc(f64),
}

pub struct Timings<'a> {
    pub runs: usize,
    /// Added to each call to GitHub.
    pub distance: Duration,
    pub targets: &'a mut Targets,
}

impl Timings<'_> {
    /// One run gives a figure for each row. Every other round goes backwards, so that no peer always follows another.
    fn measure<'a, const ROWS: usize>(
        &mut self,
        rows: [(&str, Goal); ROWS],
        peers: impl IntoIterator<Item = &'a Peer>,
        run: impl Fn(&Peer, Stage) -> [f64; ROWS],
    ) -> [Series<'a>; ROWS] {
        let mut results = Vec::from_iter(peers.into_iter().map(|peer| (peer, Vec::new())));
        for round in 0..self.runs {
            let mut turns = Vec::from_iter(&mut results);
            if round % 2 == 1 {
                turns.reverse();
            }
            turns.into_iter().for_each(|(peer, figures)| figures.push(run(peer, Stage::at(self.distance))));
        }
        std::array::from_fn(|row| {
            let column = |figures: &[[f64; ROWS]]| figures.iter().map(|run| run[row]).collect();
            let series = Series(results.iter().map(|(peer, figures)| (*peer, column(figures))).collect());
            self.report(rows[row], &series);
            series
        })
    }

    fn report(&mut self, (title, goal): (&str, Goal), series: &Series) {
        let title = format!("{title}, GitHub {} ms away", self.distance.as_millis());
        let medians = Vec::from_iter(series.0.iter().map(|(peer, times)| (peer.name(), median(times.clone()))));
        print_figures(&format!("{title}, median of {}", self.runs), "ms", &medians);
        let against = match goal {
            Goal::None => None,
            Goal::OfRunSh(most) => series.of(|peer| *peer == Peer::RunSh).zip(Some(most)),
            // These were set for a GitHub with no distance, which would add the same to both sides.
            Goal::OfArc(most) => {
                series.of(|peer| matches!(peer, Peer::Arc(_)) && self.distance.is_zero()).zip(Some(most))
            }
        };
        if let Some(((_, ours), ((peer, theirs), most))) = series.of(Peer::is_ours).zip(against) {
            self.targets.add_ratio(&title, ours, (&peer, theirs), most);
        }
    }

    /// The path of ARC's scale sets.
    pub fn with_jit<'a>(&mut self, peers: impl IntoIterator<Item = &'a Peer>) {
        let rows =
            [("Start to listening, JIT", Goal::OfRunSh(1.0)), ("Idle, eviction to exit, JIT", Goal::OfRunSh(1.07))];
        self.measure(rows, peers, |peer, stage| start_and_stop(&stage, peer.spec(&stage, Credential::Jit, true)));
    }

    pub fn with_registration(&mut self, peers: &[Peer]) {
        let registering = || peers.iter().filter(|peer| !peer.is_run_sh());
        let rows = [
            ("Start to listening, ephemeral, PAT (peers: token)", Goal::OfArc(0.6)),
            ("Idle, eviction to exit, deregistering by PAT (peers: token)", Goal::OfArc(0.1)),
        ];
        self.measure(rows, registering(), |peer, stage| {
            start_and_stop(&stage, peer.spec(&stage, Credential::Pat, true))
        });
        self.measure(
            [("Idle, eviction to exit, deregistering by token", Goal::OfArc(1.0))],
            registering(),
            |peer, stage| [start_and_stop(&stage, peer.spec(&stage, Credential::Token, true))[1]],
        );
    }

    pub fn with_a_job(&mut self, peers: &[Peer]) {
        // The job ends at a random point of a peer's polling interval.
        let drained = |stage: &Stage, spec: Spec| {
            let (runner, step) = stage.busy(spec, |wait| wait);
            runner.exits_by(stage.pod.evict() + Duration::from_millis(fastrand::u64(2500..3500)));
            step.open();
            runner.wait().exited_at
        };
        let draining = peers.iter().filter(|peer| **peer != Peer::RunSh);
        self.measure([("In a drain, job's end to exit, ephemeral", Goal::OfArc(0.25))], draining, |peer, stage| {
            let exited = drained(&stage, peer.spec(&stage, Credential::Token, true));
            [millis(stage.reported_at(), exited)]
        });
        let aborting = peers.iter().filter(|peer| **peer != Peer::RunShWithHook);
        let row = ("Abort to job reported, for a step that dies of SIGINT", Goal::OfArc(0.15));
        self.measure([row], aborting, |peer, stage| {
            let spec = peer.spec(&stage, Credential::Token, true).env("RUNNER_GRACEFUL_STOP_TIMEOUT", "0");
            let _runner = stage.busy_for_ever(spec);
            [millis(stage.pod.evict(), stage.reported_at())]
        });
    }

    /// From the kubelet's SIGTERM. For the supervisor that is the last call, and for `run.sh` the start of the stop.
    pub fn last_call(&mut self) {
        let distance = self.distance;
        let rows = [
            ("Out of time to job reported, at the last call", Goal::OfRunSh(0.25)),
            ("Out of time to exit, deregistering by PAT (run.sh: not at all)", Goal::None),
        ];
        let series = self.measure(rows, [&Peer::SupervisorWithHook, &Peer::RunSh], |peer, stage| {
            // Registering over the distance would only take time.
            stage.set_distance(Duration::ZERO);
            let (runner, _step) = stage.busy_for_ever(peer.spec(&stage, Credential::Pat, false));
            stage.set_distance(distance);
            stage.pod.evict_within(Duration::from_secs(if peer.is_ours() { 1 } else { 30 }));
            let exit = runner.wait();
            assert!(!peer.is_ours() || (exit.code == 0 && stage.github.verdict().left_registered().is_empty()));
            [stage.reported_at(), exit.exited_at].map(|end| millis(exit.sigterm_at.expect("the job never ends"), end))
        });
        let [report, exit] = series.map(|series| series.0[0].1.iter().copied().fold(0.0, f64::max));
        println!("  our slowest report took {report:.0} ms, and our slowest exit {exit:.0} ms");
    }
}

/// From the start to listening, and from an eviction to the exit.
fn start_and_stop(stage: &Stage, spec: Spec) -> [f64; 2] {
    let runner = stage.idle(spec);
    let listening = Instant::now();
    assert!(!runner.exits_by(listening + SETTLE), "it exited before the stop");
    let (evicted, exit) = (stage.pod.evict(), runner.wait());
    [millis(exit.started_at, listening), millis(evicted, exit.exited_at)]
}
