//! What `relay` costs a full node, and how soon its pods hear.

use std::io::{self, Read, Write};
use std::net::TcpStream;
use std::thread;
use std::time::{Duration, Instant, SystemTime};

use super::gauges::{context_switches, mebibytes, wait_for_metric};
use super::{judge_targets, median};
use crate::cloud::Cloud;
use crate::http::client::{NEVER, send};
use crate::http::text;
use crate::{Container, GitHub, Pod, RunnerHome, Spec};

const PODS: usize = 250;
const IDLE_WINDOW: Duration = Duration::from_secs(10);
const MOST_MEBIBYTES: f64 = 10.0;
const MOST_MILLISECONDS: f64 = 100.0;

struct Figures {
    /// For each supervisor: from the cloud's answer to the relay, to the stop request in its log.
    stops: Vec<f64>,
    /// Likewise, to when the last plain client has read its answer.
    last_answer: f64,
    wakeups: f64,
    peak: f64,
}

/// So many supervisors that stop at once keep a small machine busy for longer than the target. So that is judged with
/// ten of them, and plain clients for the rest.
pub fn measure() -> io::Result<()> {
    let mut misses = Vec::new();
    for supervisors in [10, PODS] {
        let Figures { stops, last_answer, wakeups, peak } = play(supervisors)?;
        let slowest = stops.iter().copied().fold(0.0, f64::max);
        println!("\n`relay` with {PODS} pods, of which {supervisors} are supervisors");
        println!("  from its notice to a pod's stop: {:.0} ms, and {slowest:.0} ms for the last", median(stops));
        if supervisors < PODS {
            println!("  to the last plain client's answer: {last_answer:.0} ms");
            misses.push((slowest.max(last_answer) > MOST_MILLISECONDS, "a pod heard more than 100 ms after the relay"));
        }
        println!("  a pod's wakeups in {} s: {wakeups}\n  its peak memory: {peak:.1} MiB", IDLE_WINDOW.as_secs());
        misses.push((peak > MOST_MEBIBYTES, "the relay needs more than 10 MiB"));
    }
    judge_targets(&misses)
}

fn play(supervisors: usize) -> io::Result<Figures> {
    let (github, cloud) = (GitHub::start(), Cloud::start());
    let node = Pod::new(&github);
    let spec = Spec::new("relay", ["runner-supervisor", "relay", "--listen", "127.0.0.1:0"]);
    let relay = node.start(spec.env("RUNNER_STOP_NOTICE", "aws").env("RUNNER_STOP_NOTICE_ENDPOINT", &cloud.url));
    let address = relay.word_after(" at ");
    relay.wait_for_log("answers");
    let pods = Vec::from_iter((0..supervisors).map(|number| start_pod(&github, number, &address)));
    let said = send("GET", &format!("http://{address}/notice"), "none", "", NEVER)?.json();
    let hold_request = |_| {
        let mut stream = TcpStream::connect(&address)?;
        stream.write_all(format!("GET /notice?known={} HTTP/1.1\r\n\r\n", text(&said["tag"])).as_bytes())?;
        Ok(stream)
    };
    let clients = (supervisors..PODS).map(hold_request).collect::<io::Result<Vec<_>>>()?;
    wait_for_metric(&relay, &address, "relay_pods", PODS as f64);
    thread::sleep(Duration::from_secs(1));
    let (newest, before) = (pods[supervisors - 1].0.pid(), context_switches(pods[supervisors - 1].0.pid()));
    thread::sleep(IDLE_WINDOW);
    let wakeups = context_switches(newest) - before;

    cloud.reclaim_in(Duration::from_secs(120));
    for mut client in clients {
        let mut answer = String::new();
        client.read_to_string(&mut answer)?;
        assert!(answer.contains("machine_ends"), "{answer}");
    }
    let all_answered = Instant::now();
    let stopped = Vec::from_iter(pods.iter().map(|(pod, _)| logged_at(pod, "stop requested")));
    let mut calls = cloud.machine().calls.into_iter();
    let (told, ..) = calls.find(|(_, path, status)| path.contains("/spot/") && *status == 200).expect("a notice");
    let told_at = SystemTime::now() - told.elapsed();
    let millis = |time: Duration| time.as_secs_f64() * 1000.0;
    Ok(Figures {
        stops: stopped.into_iter().map(|at| millis(at.duration_since(told_at).unwrap_or_default())).collect(),
        last_answer: millis(all_answered - told),
        wakeups,
        peak: mebibytes(relay.pid(), "VmHWM:"),
    })
}

/// It has yet to start its runner, so that the machine can hold them all.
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
