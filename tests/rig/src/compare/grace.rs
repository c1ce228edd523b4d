//! Measures how much of a grace period a job can use, and still be reported if it overruns.
//!
//! The job never ends. Its time is up once its step is gone or its Listener has begun to shut down.

use std::io;
use std::path::Path;
use std::sync::RwLock;
use std::time::{Duration, Instant};

use super::peer::{Credential, Peer};
use super::stage::{JOB, Stage};
use super::{judge_targets, side_by_side};
use crate::{Container, Latch, Spec};

const GRACE: Duration = Duration::from_secs(30);
const LEAST_AS_INJECTED: f64 = 85.0;
const LEAST_WITH_ONLY_THE_HOOK: f64 = 97.0;
/// What the step prints before it waits. GitHub has it only if the step's log was uploaded.
const LAST_WORDS: &str = "last-words";
const POLL: Duration = Duration::from_millis(50);
const SHUTTING_DOWN: &str = "Runner will be shutdown for";

#[derive(Clone, Copy)]
enum Setup {
    Default,
    /// The supervisor wraps `run.sh` and has a copy of the grace period, so it reserves time for the ordinary abort.
    AsInjected,
    /// The peer waits for the job only as long as still leaves time for the report.
    Tuned,
}

struct Share {
    name: String,
    percent: f64,
    reported: bool,
    log_kept: bool,
}

/// Prints each entrypoint's share of the grace period. A missed target is a failure only on the real runner, since the
/// stand-in's timing says nothing about the real one's.
pub fn measure(peers: &[Peer], distance: Duration) -> io::Result<()> {
    let ours = [Setup::AsInjected, Setup::Default].map(|setup| (&Peer::SupervisorWithHook, setup));
    let tunable = peers.iter().filter(|peer| matches!(peer, Peer::RunShWithHook | Peer::Arc(_)));
    let entries = (ours.into_iter())
        .chain(peers.iter().map(|peer| (peer, Setup::Default)))
        .chain(tunable.map(|peer| (peer, Setup::Tuned)));
    let shares = side_by_side(entries, |(peer, setup)| share(peer, setup, distance));
    let title = format!(
        "Share of a {} s grace period that a job can use, GitHub {} ms away",
        GRACE.as_secs(),
        distance.as_millis()
    );
    println!(
        "\n{title}\n\n| Entrypoint | The job is left alone for | If it overruns | Its step's log |\n|---|---|---|---|"
    );
    for Share { name, percent, reported, log_kept } in &shares {
        let (report, log) =
            (if *reported { "Reported" } else { "Never reported" }, if *log_kept { "Kept" } else { "Lost" });
        println!("| {name} | {percent:.1}% | {report} | {log} |");
    }
    let misses = |share: &Share, least| crate::real_runner() && !(share.reported && share.percent >= least);
    judge_targets(&[
        (
            misses(&shares[0], LEAST_AS_INJECTED),
            "as injected, a job gets less than 85% of the grace period, or is not reported",
        ),
        (crate::real_runner() && !shares[0].log_kept, "as injected, the step's log is lost"),
        (
            misses(&shares[1], LEAST_WITH_ONLY_THE_HOOK),
            "with only the hook, a job gets less than 97% of the grace period, or is not reported",
        ),
    ])
}

fn share(peer: &Peer, setup: Setup, distance: Duration) -> Share {
    let limit = matches!(setup, Setup::Tuned).then(|| longest_wait(peer, distance));
    let stage = Stage::new();
    let spec = || spec(peer, &stage);
    let (name, spec) = match (setup, limit) {
        (_, Some(limit)) => (format!("{}, waiting {limit} s", peer.name()), waiting(peer, spec(), limit)),
        (Setup::AsInjected, _) => ("runner-supervisor, as `inject` sets it up".into(), injected(&stage)),
        _ => (peer.name(), spec()),
    };
    let (runner, _step) = begin_job(&stage, spec, distance);
    let step = format!("/proc/{}/exe", runner.process("rig").pid);
    let (evicted, mut used) = (stage.pod.evict_within(GRACE), Duration::ZERO);
    while Path::new(&step).exists() && !stage.home.diag("Runner").contains(SHUTTING_DOWN) {
        used = evicted.elapsed();
        runner.exits_by(Instant::now() + POLL);
    }
    runner.wait();
    let verdict = stage.github.verdict();
    let (reported, log_kept) = (verdict.outcome(JOB).is_reported(), verdict.job(JOB).printed(LAST_WORDS));
    Share { name, percent: 100.0 * used.min(GRACE).div_duration_f64(GRACE), reported, log_kept }
}

fn injected(stage: &Stage) -> Spec {
    let wrapper = Peer::Command { name: String::new(), command: "runner-supervisor -- ./run.sh".into() };
    let spec = wrapper.spec(stage, Credential::Jit, true).pre_stop(["runner-supervisor", "prestop", "--kubelet"]);
    spec.env("RUNNER_MANUALLY_TRAP_SIG", "1").env("RUNNER_TERMINATION_GRACE_PERIOD", GRACE.as_secs().to_string())
}

/// Returns the longest wait, in whole seconds, after which the peer still gets the job reported. That is the grace
/// period, less the time that the report takes when the peer does not wait at all, and less one second for the peer's
/// own polling.
fn longest_wait(peer: &Peer, distance: Duration) -> u64 {
    let stage = Stage::new();
    let _runner = begin_job(&stage, waiting(peer, spec(peer, &stage), 0), distance);
    let evicted = stage.pod.evict_within(2 * GRACE);
    GRACE.saturating_sub(stage.reported_at() - evicted).as_secs().saturating_sub(1)
}

fn spec(peer: &Peer, stage: &Stage) -> Spec {
    peer.spec(stage, if peer.is_ours() || peer.is_run_sh() { Credential::Jit } else { Credential::Token }, true)
}

/// Starts a job that never ends. Returns only when no runner of a parallel run is starting, since a starting runner
/// would take CPU time from the stop that follows.
fn begin_job(stage: &Stage, spec: Spec, distance: Duration) -> (Container, Latch) {
    static STARTING: RwLock<()> = RwLock::new(());
    let starting = STARTING.read();
    let job = stage.busy(spec, |wait| format!("echo {LAST_WORDS}\n{wait}\ntrue"));
    drop(starting);
    drop(STARTING.write());
    stage.set_distance(distance);
    job
}

fn waiting(peer: &Peer, spec: Spec, seconds: u64) -> Spec {
    match peer {
        Peer::RunShWithHook => spec.pre_stop(Peer::waiting_hook(&format!("((SECONDS < {seconds}))"))),
        _ => spec.env("RUNNER_GRACEFUL_STOP_TIMEOUT", seconds.to_string()),
    }
}
