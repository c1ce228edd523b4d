//! What becomes of the job, the registration and the pod. Everyone is on default settings, and gets 30 s.

use std::thread;
use std::time::{Duration, Instant};

use super::peer::{Credential, Peer};
use super::stage::{JOB, Stage};
use crate::{Container, Fault, Job};

type Scenario = fn(&Peer, &Stage) -> Container;

const SCENARIOS: [(&str, Scenario); 6] = [
    ("An ephemeral runner's job needs 5 s more", |peer, stage| needs_five_seconds(peer, stage, true)),
    ("The same on a persistent runner, with a long job queued", |peer, stage| needs_five_seconds(peer, stage, false)),
    ("The job never ends, and ignores signals", |peer, stage| {
        let (runner, _step) =
            stage.busy(peer.spec(stage, Credential::Token, true), |wait| format!("trap '' INT TERM; {wait}"));
        stage.pod.evict();
        runner
    }),
    ("The job is just being acquired", |peer, stage| {
        let gate = stage.github.hold_answer("POST", "/acquirejob");
        let runner = stage.pod.start(peer.spec(stage, Credential::Token, true));
        stage.github.queue(Job::new(JOB).run("true"));
        gate.wait_until_held();
        runner.exits_by(stage.pod.evict() + Duration::from_millis(500));
        gate.open();
        runner
    }),
    ("Idle, and the registration token has expired", |peer, stage| {
        let runner = stage.idle(peer.spec(stage, Credential::Token, false));
        stage.github.expire_tokens();
        stage.pod.evict();
        runner
    }),
    ("Registration keeps failing", |peer, stage| {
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

pub fn print(peers: &[Peer]) {
    for (title, scenario) in SCENARIOS {
        println!("\n{title}");
        thread::scope(|scope| {
            let runs: Vec<_> = peers.iter().map(|peer| scope.spawn(move || outcome(peer, scenario))).collect();
            for (peer, run) in peers.iter().zip(runs) {
                println!("  {:<24}{}", peer.name(), run.join().unwrap_or("the scenario could not be set up".into()));
            }
        });
    }
}

fn outcome(peer: &Peer, scenario: Scenario) -> String {
    let stage = Stage::new();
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
