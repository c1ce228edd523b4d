//! Measures what watching costs a healthy job: the entrypoint's CPU time, and the job's own time. Each pod has a docker
//! daemon, which the supervisor watches.

use std::io;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use super::gauges::cpu_seconds;
use super::peer::{Credential, Peer};
use super::stage::{JOB, Stage};
use super::timings::{Timings, millis};
use super::{judge_targets, print_figures, side_by_side};
use crate::footprint::Idle;
use crate::{Container, Event, Job, Outcome, Spec};

/// The most of one core that the supervisor may use during the ordinary job, in percent.
const MOST_CPU: f64 = 0.1;
/// An ordinary job is taken to have this many steps of [`ORDINARY_STEP`]. Most jobs' steps are longer, and so cheaper.
const ORDINARY_STEPS: usize = 12;
/// Runs for 5 s, and prints a hundred lines.
const ORDINARY_STEP: &str = "for round in {1..10}; do seq 10; sleep 0.5; done";
const SHORT_STEPS: usize = 200;

pub fn measure(baseline: Option<PathBuf>, runs: usize) -> io::Result<()> {
    let peers = Vec::from_iter([Peer::Supervisor, Peer::RunSh].into_iter().chain(baseline.map(Peer::Baseline)));
    let ordinary = side_by_side(&peers, |peer| {
        let stage = Stage::new();
        let (runner, _docker) = start(peer, &stage);
        let wakeups = Idle::beside(&runner).wakeups as f64;
        let (cpu, time) = cost_of_steps(&stage, &runner, ORDINARY_STEP, ORDINARY_STEPS);
        [wakeups, 100.0 * cpu / time]
    });
    let column = |at: usize| Vec::from_iter(peers.iter().zip(&ordinary).map(|(peer, row)| (peer.name(), row[at])));
    print_figures("Wakeups in 10 s beside an idle runner that has docker", "", &column(0));
    print_figures(&format!("CPU time during {ORDINARY_STEPS} steps of 5 s"), "% of a core", &column(1));

    let timings = Timings { runs, distance: Duration::ZERO };
    let titles = ["One empty step among many", "The entrypoint's CPU time for that step"];
    timings.measure(titles, &peers, |peer, stage| {
        let (runner, _docker) = start(peer, &stage);
        let (cpu, time) = cost_of_steps(&stage, &runner, "true", SHORT_STEPS);
        [time, cpu].map(|seconds| 1000.0 * seconds / SHORT_STEPS as f64)
    });
    let titles = ["A job of ten empty steps, acquired to reported", "The same job, acquired to the pod's exit"];
    timings.measure(titles, &peers, |peer, stage| {
        let (runner, _docker) = start(peer, &stage);
        stage.github.queue((0..10).fold(Job::new(JOB), |job, _| job.run("true")));
        let ends = [stage.reported_at(), runner.wait().exited_at];
        let acquired = stage.github.verdict().time_of(|event| matches!(event, Event::JobAcquired { .. }));
        ends.map(|end| millis(acquired.expect("it was reported"), end))
    });
    let [wakeups, share] = ordinary[0];
    judge_targets(&[(wakeups > 0.0, "wakeups while idle"), (share >= MOST_CPU, "too much CPU time during a job")])
}

/// Starts a docker daemon and an ephemeral runner that needs it, and returns them once the runner listens.
fn start(peer: &Peer, stage: &Stage) -> (Container, Container) {
    let socket = stage.pod.path("docker.sock").display().to_string();
    let docker = stage.pod.start(Spec::new("docker", ["rig", "dockerd", &socket]));
    docker.wait_for_log("dockerd: listening");
    let spec = peer.spec(stage, Credential::Jit, true).env("DOCKER_HOST", format!("unix://{socket}"));
    (stage.idle(spec.env("DOCKER_ENABLED", "true")), docker)
}

/// Runs the script as `count` steps of one job. Returns the entrypoint's CPU time and the time by the clock, in seconds.
fn cost_of_steps(stage: &Stage, runner: &Container, script: &str, count: usize) -> (f64, f64) {
    let [first, last] = ["first", "last"].map(|name| stage.github.latch(name));
    let steps = (0..count).fold(Job::new(JOB).run(first.command()), |job, _| job.run(script));
    stage.github.queue(steps.run(last.command()));
    first.wait_until_held();
    let (began, cpu_before) = (Instant::now(), cpu_seconds(runner.pid()));
    first.open();
    last.wait_until_held();
    let cost = (cpu_seconds(runner.pid()) - cpu_before, began.elapsed().as_secs_f64());
    last.open();
    assert_eq!(stage.github.wait_for_result(JOB), Outcome::Succeeded);
    cost
}
