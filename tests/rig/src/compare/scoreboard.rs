//! Shows what becomes of the job, the registration and the pod under each entrypoint, in several kinds of eviction.
//! Unless a row says otherwise, every entrypoint has its default settings and a grace period of 30 s.

use std::panic::catch_unwind;
use std::time::{Duration, Instant};

use super::peer::{Credential, Peer};
use super::side_by_side;
use super::stage::{JOB, Stage};
use crate::{Container, Fault, Job};

const SHORTENED_GRACE: Duration = Duration::from_secs(10);

type Scenario = fn(&Peer, &Stage) -> Container;

const SCENARIOS: [(&str, Scenario); 6] = [
    ("Ephemeral: the job needs 5 s more", |peer, stage| needs_five_seconds(peer, stage, true)),
    ("Persistent: the same, with a long job queued", |peer, stage| needs_five_seconds(peer, stage, false)),
    ("Ephemeral: the job never ends, and ignores signals", |peer, stage| {
        let (runner, _step) =
            stage.busy(peer.spec(stage, Credential::Token, true), |wait| format!("trap '' INT TERM; {wait}"));
        stage.pod.evict();
        runner
    }),
    ("Ephemeral: the job is just being acquired", |peer, stage| {
        let gate = stage.github.hold_answer("POST", "/acquirejob");
        let runner = stage.pod.start(peer.spec(stage, Credential::Token, true));
        stage.github.queue(Job::new(JOB).run("true"));
        gate.wait_until_held();
        runner.exits_by(stage.pod.evict() + Duration::from_millis(500));
        gate.open();
        runner
    }),
    ("Persistent: idle, and the registration token has expired", |peer, stage| {
        let runner = stage.idle(peer.spec(stage, Credential::Token, false));
        stage.github.expire_tokens();
        stage.pod.evict();
        runner
    }),
    ("Persistent: registration keeps failing", |peer, stage| {
        let failing = stage.github.inject("POST", "/runner-registration", Fault::status(500));
        let runner = stage.pod.start(peer.spec(stage, Credential::Token, false));
        failing.wait_for_hits(1);
        stage.pod.evict();
        runner
    }),
];

fn needs_five_seconds(peer: &Peer, stage: &Stage, ephemeral: bool) -> Container {
    let (runner, step) = stage.busy(peer.spec(stage, Credential::Token, ephemeral), |wait| wait);
    if !ephemeral {
        stage.github.queue(Job::new("next").run("sleep 600\ntrue"));
    }
    runner.exits_by(stage.pod.evict() + Duration::from_secs(5));
    step.open();
    runner
}

/// Evicts a pod with much less than its grace period of an hour. Each peer is set up for that hour in its own way, and
/// the supervisor as `inject` would set it up.
fn shortened(peer: &Peer, stage: &Stage) -> Container {
    let spec = match peer.is_ours() {
        true => {
            Peer::SupervisorWithHook.spec(stage, Credential::Token, true).env("RUNNER_TERMINATION_GRACE_PERIOD", "3600")
        }
        false => peer.spec(stage, Credential::Token, true).env("RUNNER_GRACEFUL_STOP_TIMEOUT", "3570"),
    };
    let (runner, _step) = stage.busy_for_ever(spec);
    runner.exits_by(stage.pod.evict_within(SHORTENED_GRACE) + 2 * SHORTENED_GRACE);
    runner
}

/// Prints the table. Only the shortened grace period is played at each distance, since latency decides only whether a
/// report fits into the end of that period.
pub fn print(peers: &[Peer], distances: &[Duration]) {
    let names = Vec::from_iter(peers.iter().map(Peer::name));
    println!("\n| Evicted when | {} |\n|---|{}", names.join(" | "), "---|".repeat(peers.len()));
    let print_row = |title: &str, scenario: Scenario, distance| {
        let outcomes = side_by_side(peers, |peer| {
            catch_unwind(|| outcome(peer, scenario, distance)).unwrap_or("the scenario could not be set up".into())
        });
        println!("| {title} | {} |", outcomes.join(" | "));
    };
    SCENARIOS.into_iter().for_each(|(title, scenario)| print_row(title, scenario, Duration::ZERO));
    for &distance in distances {
        let (grace, away) = (SHORTENED_GRACE.as_secs(), distance.as_millis());
        print_row(
            &format!("Ephemeral: an hour's grace period is cut to {grace} s, GitHub {away} ms away"),
            shortened,
            distance,
        );
    }
}

fn outcome(peer: &Peer, scenario: Scenario, distance: Duration) -> String {
    let stage = Stage::at(distance);
    let runner = scenario(peer, &stage);
    runner.exits_by(Instant::now() + Duration::from_secs(40));
    let (exit, verdict) = (runner.wait(), stage.github.verdict());
    let jobs = verdict.jobs.iter().map(|job| format!("{} {}", job.name, job.outcome));
    let faults =
        [(!verdict.left_registered().is_empty(), "runner left registered"), (exit.killed_by_kubelet, "pod killed")];
    let parts: Vec<String> =
        jobs.chain(faults.into_iter().filter(|(found, _)| *found).map(|(_, fault)| fault.into())).collect();
    if parts.is_empty() { "clean exit".into() } else { parts.join(", ") }
}
