//! Tells people of each job that was saved or lost: in a line of JSON on stdout, and in a Kubernetes Event. Each goes
//! through a bounded queue, so neither a reader that stalls nor a slow API server holds up the counting.

use std::io;
use std::os::fd::AsFd;
use std::time::{Duration, SystemTime};

use prometheus::{IntCounter, IntCounterVec};
use reqwest::Method;
use serde::Serialize;
use serde_json::{Value, json};
use tokio::sync::mpsc::{Receiver, Sender, channel};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::sleep;
use tracing::{debug, warn};

use super::metrics::cause_name;
use super::objects::Key;
use super::settlement::Settled;
use crate::clients::kube::{CallError, Session};
use crate::lifecycle::{Cause, Outcome};
use crate::os::duration::human;
use crate::os::{off_loop, write_all};

/// The length of each queue. The loss of a zone can end thousands of jobs at once, and an entry takes under 500 bytes.
const QUEUE: usize = 8192;
/// The pauses between attempts to create an Event, while the API server is unavailable.
const EVENT_RETRIES: [Duration; 3] = [Duration::from_secs(1), Duration::from_secs(5), Duration::from_secs(15)];
/// An object's name has at most 253 characters, and an Event's has a suffix after its pod's.
const POD_NAME_LIMIT: usize = 220;

const COMPONENT: &str = "runner-supervisor-watch";

pub struct Outputs {
    lines: Output<String>,
    events: Output<(Settled, SystemTime)>,
}

struct Output<T> {
    queue: Sender<T>,
    writer: JoinHandle<()>,
    dropped: IntCounter,
}

#[derive(Serialize)]
struct Line<'a> {
    time: String,
    namespace: &'a str,
    pod: Option<&'a str>,
    uid: Option<&'a str>,
    scale_set: &'a str,
    node: Option<&'a str>,
    outcome: Outcome,
    cause: &'a str,
    protected: bool,
    repository: Option<&'a str>,
    run_id: Option<u64>,
    run_attempt: Option<u32>,
    drain_seconds: Option<f64>,
}

impl<T> Output<T> {
    fn start<F: Future<Output = ()> + 'static>(dropped: IntCounter, writer: impl FnOnce(Receiver<T>) -> F) -> Self {
        let (queue, receiver) = channel(QUEUE);
        Self { queue, writer: spawn_local(writer(receiver)), dropped }
    }

    fn send(&self, item: T) {
        self.dropped.inc_by(self.queue.try_send(item).is_err().into());
    }
}

impl Outputs {
    /// `instance` is the name of our own pod.
    pub fn start(session: Session, instance: String, dropped: &IntCounterVec) -> Self {
        let [lines, events] = ["line", "event"].map(|output| dropped.with_label_values(&[output]));
        Self {
            lines: Output::start(lines, print_lines),
            events: Output::start(events.clone(), |queue| create_events(queue, session, instance, events)),
        }
    }

    pub fn report(&self, settled: Settled) {
        let now = SystemTime::now().max(SystemTime::UNIX_EPOCH);
        match settled.job.outcome {
            Outcome::Finished | Outcome::Unknown => debug!("counted {}", line(&settled, now).trim_end()),
            Outcome::Saved | Outcome::Lost | Outcome::Unreported => {
                self.lines.send(line(&settled, now));
                // An Event needs an object, and a pod that only the checkpoint named has no name.
                if !settled.pod.name.is_empty() {
                    self.events.send((settled, now));
                }
            }
        }
    }

    /// Waits until both queues are empty. The caller must set a timeout.
    pub async fn flush(self) {
        drop((self.lines.queue, self.events.queue));
        let _ = tokio::join!(self.lines.writer, self.events.writer);
    }
}

fn line(Settled { scale_set, pod, job, .. }: &Settled, now: SystemTime) -> String {
    let [name, uid, node] =
        [&pod.name, &pod.uid, &pod.node].map(|text| Some(text.as_str()).filter(|it| !it.is_empty()));
    let line = Line {
        time: humantime::format_rfc3339_millis(now).to_string(),
        namespace: &scale_set.namespace,
        pod: name,
        uid,
        scale_set: &scale_set.name,
        node,
        outcome: job.outcome,
        cause: cause_name(job.cause),
        protected: pod.is_protected,
        repository: job.repository.as_deref(),
        run_id: job.run_id,
        run_attempt: job.run_attempt,
        drain_seconds: job.drain_seconds,
    };
    serde_json::to_string(&line).unwrap_or_default() + "\n"
}

async fn print_lines(mut queue: Receiver<String>) {
    let mut lines = Vec::new();
    while queue.recv_many(&mut lines, QUEUE).await > 0 {
        let batch = std::mem::take(&mut lines);
        // Each line has a write of its own, so that no line of the log can land inside it where both share a pipe.
        off_loop(move || batch.iter().for_each(|line| write_all(io::stdout().as_fd(), line.as_bytes()))).await;
    }
}

async fn create_events(
    mut queue: Receiver<(Settled, SystemTime)>,
    mut session: Session,
    instance: String,
    dropped: IntCounter,
) {
    let mut is_failing = false;
    while let Some((settled, time)) = queue.recv().await {
        let (event, namespace) = (event(&settled, time, &instance), &settled.scale_set.namespace);
        let mut pauses = EVENT_RETRIES.into_iter();
        let result = loop {
            let path = |_: &str| format!("/api/v1/namespaces/{namespace}/events");
            match (session.request(Method::POST, path, Some(&event)).await, pauses.next()) {
                (Err(CallError::Unavailable(_)), Some(pause)) => sleep(pause).await,
                // An earlier attempt was stored, though its answer was lost.
                (Ok(_) | Err(CallError::Conflict(_)), _) => break Ok(()),
                (Err(error), _) => break Err(error),
            }
        };
        dropped.inc_by(result.is_err().into());
        if let (false, Err(error)) = (std::mem::replace(&mut is_failing, result.is_err()), result) {
            warn!(
                "cannot create an Event in {namespace}: {error}. Jobs are counted all the same; check that the pod's \
                 service account may create events"
            );
        }
    }
}

/// The Event is about the pod, though that has usually gone. An Event outlives its object, and the pod's name is the
/// runner's name, which the job's log shows.
fn event(settled @ Settled { scale_set, pod, run, job }: &Settled, time: SystemTime, instance: &str) -> Value {
    let (kind, reason) = match job.outcome {
        Outcome::Saved => ("Normal", "JobSaved"),
        Outcome::Unreported => ("Warning", "JobUnreported"),
        _ => ("Warning", "JobLost"),
    };
    let prefix = pod.name[..pod.name.floor_char_boundary(POD_NAME_LIMIT)].trim_end_matches(['.', '-']);
    let digest = String::from_iter(Key::of(&pod.uid).0.map(|byte| format!("{byte:02x}")));
    let time = humantime::format_rfc3339_seconds(time).to_string();
    json!({
        "apiVersion": "v1",
        "kind": "Event",
        "metadata": {"name": format!("{prefix}.{digest}-{run}"), "namespace": scale_set.namespace},
        "involvedObject":
            {"apiVersion": "v1", "kind": "Pod", "namespace": scale_set.namespace, "name": pod.name, "uid": pod.uid},
        "type": kind,
        "reason": reason,
        "message": message(settled),
        "source": {"component": COMPONENT},
        "reportingComponent": COMPONENT,
        "reportingInstance": instance,
        "firstTimestamp": time,
        "lastTimestamp": time,
        "count": 1,
    })
}

fn message(Settled { pod, job, .. }: &Settled) -> String {
    let subject = match (&job.repository, job.run_id, job.run_attempt) {
        (Some(repository), Some(run), Some(attempt)) => {
            format!("The job of {repository} (run {run}, attempt {attempt})")
        }
        (Some(repository), Some(run), None) => format!("The job of {repository} (run {run})"),
        (Some(repository), None, _) => format!("The job of {repository}"),
        (None, ..) => "The runner's job".into(),
    };
    let after = job.drain_seconds.and_then(|seconds| Duration::try_from_secs_f64(seconds).ok());
    let after = after.map(|drain| format!(" {} after the stop began", human(drain))).unwrap_or_default();
    let fate = match job.outcome {
        Outcome::Saved => format!("was saved, and succeeded{after}"),
        Outcome::Unreported => format!("was lost{after}, and GitHub may show it as running for ten more minutes"),
        _ => format!("was lost{after}"),
    };
    let cause = job.cause.map(|cause| format!(" Cause: {}, as {}.", cause.name(), explain(cause))).unwrap_or_default();
    let remark = if pod.is_protected { "" } else { " The runner does not have the supervisor." };
    format!("{subject} {fate}.{cause}{remark}")
}

fn explain(cause: Cause) -> &'static str {
    match cause {
        Cause::Drained => "the pod was evicted from its node",
        Cause::Preempted => "a pod of higher priority needed the room",
        Cause::Deleted => "the pod was deleted",
        Cause::Reclaimed => "the cloud took the machine back",
        Cause::Stopped => "the runner was told to stop",
        Cause::NodePressure => "the node ran short of memory, disk or processes",
        Cause::NodeLost => "the node shut down or stopped answering",
        Cause::DockerLost => "the docker daemon went",
        Cause::RunnerFailed => "the runner died, or lost its registration or its job's pod",
        Cause::OutOfMemory => "the kernel killed for lack of memory",
        Cause::OutOfDisk => "the pod passed its own storage limit or filled a volume",
    }
}
