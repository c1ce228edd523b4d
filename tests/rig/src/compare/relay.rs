//! Measures what `relay` costs on a full node, and how soon the node's pods learn of their deletions and of a notice.

use std::time::{Duration, SystemTime};
use std::{io, thread};

use super::gauges::{context_switches, cpu_seconds, mebibytes, wait_for_metric};
use super::{judge_targets, median};
use crate::cloud::Cloud;
use crate::footprint::private_mebibytes;
use crate::kube::{KubeApi, realistic_pod};
use crate::{Container, GitHub, Pod, RunnerHome, Spec};

const NODE: &str = "node-1";
/// A pod renews its request every 30 s, so no more than two renewals fall into this many seconds.
const IDLE_SECONDS: usize = 55;
const RENEWALS: usize = 2;
/// Wakeups that are no more than this many seconds apart belong to one renewal. tokio's timer wheel wakes up to 4 s
/// ahead of the request's timeout.
const ONE_RENEWAL: usize = 4;
const DELETIONS: usize = 50;
const MOST_MEBIBYTES: f64 = 16.0;
const SLOWEST_DELETION_MS: f64 = 100.0;

/// Measures a relay with `count` pods, each a real supervisor with an object in the mock API server.
pub fn measure(count: usize) -> io::Result<()> {
    let (github, cloud, api) = (GitHub::start(), Cloud::start(), KubeApi::cluster());
    let uids = Vec::from_iter((0..count).map(|number| api.apply(realistic_pod("ci", &format!("pod{number}"), NODE))));
    let node = Pod::new(&github);
    let spec = Spec::new("relay", ["runner-supervisor", "relay", "--listen", "127.0.0.1:0", "--pods", NODE]);
    let spec = spec.env("RUNNER_STOP_NOTICE", "aws").env("RUNNER_STOP_NOTICE_ENDPOINT", &cloud.url);
    let relay = node.start(api.reachable_from(&node, spec));
    let address = relay.word_after(" at ");
    api.await_watches("pods", 1);
    let pods = Vec::from_iter(uids.iter().map(|uid| start_pod(&github, uid, &address)));
    wait_for_metric(&relay, &address, "relay_pods", count as f64);
    // The peak of memory comes when the relay has to list the pods again while it holds all their requests.
    api.unseen(|| ());
    api.await_watches("pods", 1);

    let cpu_before = cpu_seconds(relay.pid());
    let (wakeups, occasions) = idle_wakeups(pods[0].0.pid());
    let idle_cpu = (cpu_seconds(relay.pid()) - cpu_before) / IDLE_SECONDS as f64;
    let private = private_mebibytes(pods[0].0.pid());
    let deleted = pods.iter().zip(&uids).take(DELETIONS);
    let deletions = Vec::from_iter(deleted.map(|((pod, _), uid)| time_a_deletion(&api, uid, pod)));
    let stops = time_a_notice(&cloud, &pods);

    let slowest = |times: &[f64]| times.iter().copied().fold(0.0, f64::max);
    let (slowest_deletion, last_stop, peak) = (slowest(&deletions), slowest(&stops), mebibytes(relay.pid(), "VmHWM:"));
    println!("\n`relay` with {count} pods of {} bytes", api.get(&uids[0]).unwrap_or_default().to_string().len());
    println!("  from a deletion to its pod: {:.0} ms, and {slowest_deletion:.0} ms at most", median(deletions));
    println!("  from its notice to a pod's stop: {:.0} ms, and {last_stop:.0} ms for the last", median(stops));
    println!("  a pod's wakeups in {IDLE_SECONDS} s: {wakeups}, on {occasions} occasions");
    println!("  a pod's private memory: {private:.2} MiB");
    println!("  the relay's peak memory: {peak:.1} MiB\n  its idle CPU: {:.2}% of a core", idle_cpu * 100.0);
    judge_targets(&[
        (peak >= MOST_MEBIBYTES, "the relay needs 16 MiB or more"),
        (slowest_deletion > SLOWEST_DELETION_MS, "a deletion takes more than 100 ms to reach its pod"),
        (occasions > RENEWALS, "an idle pod wakes for more than the renewals of its request"),
    ])
}

/// Returns a process's context switches while it is left alone, and the number of separate occasions that they fall into.
fn idle_wakeups(pid: i32) -> (f64, usize) {
    let after_a_second = |_| {
        thread::sleep(Duration::from_secs(1));
        context_switches(pid)
    };
    let counts = Vec::from_iter((0..=IDLE_SECONDS).map(after_a_second));
    let awake = Vec::from_iter((0..IDLE_SECONDS).filter(|&second| counts[second + 1] > counts[second]));
    // No occasion is longer than a renewal, or a pod that polls would seem to have only one.
    let starts = awake.iter().fold(Vec::new(), |mut starts: Vec<usize>, &second| {
        starts.extend(starts.last().is_none_or(|start| second - start > ONE_RENEWAL).then_some(second));
        starts
    });
    (counts[IDLE_SECONDS] - counts[0], starts.len())
}

/// Returns the milliseconds from an eviction in the API server until the pod logs its deletion.
fn time_a_deletion(api: &KubeApi, uid: &str, pod: &Container) -> f64 {
    api.disrupt(uid, "EvictionByEvictionAPI");
    let deleted_at = SystemTime::now();
    api.delete_pod(uid, Some(1800));
    milliseconds_until(pod, "is being deleted", deleted_at)
}

/// Returns the milliseconds from the cloud's answer to the relay until each pod logs the stop request.
fn time_a_notice(cloud: &Cloud, pods: &[(Container, Pod)]) -> Vec<f64> {
    cloud.reclaim_in(Duration::from_secs(120));
    pods.iter().for_each(|(pod, _)| pod.wait_for_log("stop requested"));
    let mut calls = cloud.machine().calls.into_iter();
    let (told, ..) = calls.find(|(_, path, status)| path.contains("/spot/") && *status == 200).expect("a notice");
    let told_at = SystemTime::now() - told.elapsed();
    pods.iter().map(|(pod, _)| milliseconds_until(pod, "stop requested", told_at)).collect()
}

/// Starts a pod whose supervisor stays in its start-up delay. No runner starts, so the machine can hold all the pods.
fn start_pod(github: &GitHub, uid: &str, relay: &str) -> (Container, Pod) {
    let pod = Pod::new(github);
    let spec = Spec::new(uid, ["runner-supervisor"])
        .env("RUNNER_STOP_NOTICE", format!("http://{relay}"))
        .env("RUNNER_POD_UID", uid)
        .env("RUNNER_HOME", RunnerHome::new(&pod).path())
        .env("RUNNER_STATE_DIR", pod.path("state"))
        .env("STARTUP_DELAY_IN_SECONDS", "1h")
        .env("RUNNER_ALLOW_RUNASROOT", "1")
        .env("ACTIONS_RUNNER_INPUT_JITCONFIG", github.jit_config(uid));
    (pod.start(spec), pod)
}

/// Returns the milliseconds from `start` to the time of the container's first line with this text.
fn milliseconds_until(container: &Container, text: &str, start: SystemTime) -> f64 {
    container.wait_for_log(text);
    let log = container.log();
    let time = log.lines().find(|line| line.contains(text)).and_then(|line| line.split_whitespace().next());
    let time = humantime::parse_rfc3339(time.expect("it was logged")).expect("a line starts with its time");
    time.duration_since(start).unwrap_or_default().as_secs_f64() * 1000.0
}
