//! Measures what `relay` costs on a full node, and how soon the node's pods learn of a notice.

use std::time::{Duration, SystemTime};
use std::{io, thread};

use super::gauges::{context_switches, mebibytes, wait_for_metric};
use super::{judge_targets, median};
use crate::cloud::Cloud;
use crate::{Container, GitHub, Pod, RunnerHome, Spec};

const IDLE_WINDOW: Duration = Duration::from_secs(10);
const MOST_MEBIBYTES: f64 = 10.0;

/// Measures a relay with `count` pods. Each time runs from the cloud's answer to the relay until a pod logs the stop
/// request.
pub fn measure(count: usize) -> io::Result<()> {
    let (github, cloud) = (GitHub::start(), Cloud::start());
    let node = Pod::new(&github);
    let spec = Spec::new("relay", ["runner-supervisor", "relay", "--listen", "127.0.0.1:0"]);
    let relay = node.start(spec.env("RUNNER_STOP_NOTICE", "aws").env("RUNNER_STOP_NOTICE_ENDPOINT", &cloud.url));
    let address = relay.word_after(" at ");
    relay.wait_for_log("answers");
    let pods = Vec::from_iter((0..count).map(|number| start_pod(&github, number, &address)));
    wait_for_metric(&relay, &address, "relay_pods", count as f64);
    thread::sleep(Duration::from_secs(1));
    let (newest, before) = (pods[count - 1].0.pid(), context_switches(pods[count - 1].0.pid()));
    thread::sleep(IDLE_WINDOW);
    let wakeups = context_switches(newest) - before;

    cloud.reclaim_in(Duration::from_secs(120));
    let stopped = Vec::from_iter(pods.iter().map(|(pod, _)| logged_at(pod, "stop requested")));
    let mut calls = cloud.machine().calls.into_iter();
    let (told, ..) = calls.find(|(_, path, status)| path.contains("/spot/") && *status == 200).expect("a notice");
    let told_at = SystemTime::now() - told.elapsed();
    let stops =
        Vec::from_iter(stopped.iter().map(|at| at.duration_since(told_at).unwrap_or_default().as_secs_f64() * 1000.0));
    let (slowest, peak) = (stops.iter().copied().fold(0.0, f64::max), mebibytes(relay.pid(), "VmHWM:"));
    println!("\n`relay` with {count} pods");
    println!("  from its notice to a pod's stop: {:.0} ms, and {slowest:.0} ms for the last", median(stops));
    println!("  a pod's wakeups in {} s: {wakeups}\n  its peak memory: {peak:.1} MiB", IDLE_WINDOW.as_secs());
    judge_targets(&[(peak > MOST_MEBIBYTES, "the relay needs more than 10 MiB")])
}

/// Starts a pod whose supervisor stays in its start-up delay. No runner starts, so the machine can hold all the pods.
fn start_pod(github: &GitHub, number: usize, relay: &str) -> (Container, Pod) {
    let (name, pod) = (format!("pod{number}"), Pod::new(github));
    let spec = Spec::new(&name, ["runner-supervisor"])
        .env("RUNNER_STOP_NOTICE", format!("http://{relay}"))
        .env("RUNNER_HOME", RunnerHome::new(&pod).path())
        .env("RUNNER_STATE_DIR", pod.path("state"))
        .env("STARTUP_DELAY_IN_SECONDS", "1h")
        .env("RUNNER_ALLOW_RUNASROOT", "1")
        .env("ACTIONS_RUNNER_INPUT_JITCONFIG", github.jit_config(&name));
    (pod.start(spec), pod)
}

fn logged_at(container: &Container, text: &str) -> SystemTime {
    container.wait_for_log(text);
    let log = container.log();
    let time = log.lines().find(|line| line.contains(text)).and_then(|line| line.split_whitespace().next());
    humantime::parse_rfc3339(time.expect("it was logged")).expect("a line starts with its time")
}
