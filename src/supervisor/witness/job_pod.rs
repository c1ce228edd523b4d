//! Tells whether a step failed because of what happened to the job's own pod, in ARC's kubernetes mode.
//!
//! The container hooks delete a pod that does not come up before their step ends, and their account may not watch pods.
//! So the pod is polled until it runs. After that the API is asked only when a step fails.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::rc::Rc;
use std::time::{Duration, Instant, SystemTime};

use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;
use tokio::time::sleep;
use tracing::debug;

use super::job_key::JobKey;
use crate::clients::kube::{Api, CallError, Freshness};
use crate::lifecycle::{Cause, Eviction, JobPodLoss, Loss, bytes_of, kubelets_cause};
use crate::os::{Process, off_loop, wait};
use crate::runner::container_hooks::{
    JOB_CONTAINER, is_failed_pod, is_kill_of_a_step, is_refusal_by_quota, job_pod_name,
};
use crate::runner::home::Home;
use crate::runner::{RunnerSnapshot, StepLogs};
use crate::supervisor::job_pods::JobPods;

/// The shortest and the longest pause between two polls. The hooks themselves pause for 1 s at first, and for 20 s in
/// the end.
const POLL: [Duration; 2] = [Duration::from_millis(500), Duration::from_secs(10)];
/// For this long, the polls for a pod that has not been seen are less than a second apart.
const CLOSE_POLLS: Duration = Duration::from_secs(16);
/// How often the pod is read while its container is dead, and the kubelet has not yet said why.
const STATUS_POLL: Duration = Duration::from_millis(250);

pub struct JobPodWitness {
    pods: Rc<JobPods>,
    /// The path of the hooks' script.
    hooks: OsString,
    job: RefCell<Option<Rc<WatchedJob>>>,
}

struct WatchedJob {
    key: JobKey,
    steps: watch::Sender<Vec<Process>>,
    start: watch::Receiver<Start>,
    /// When the job's container was last found to be alive after a failure.
    seen_alive: Cell<Option<Instant>>,
    _task: JoinSet<()>,
}

/// How far the hooks have got with starting the job's pod.
#[derive(Clone)]
enum Start {
    /// No step has run the hooks, as in a job with no container.
    NotBegun,
    UnderWay,
    /// The logs may say why the pod could not be made. `polled_closely` says that no pod can have lasted a second.
    NoPodSeen {
        logs: StepLogs,
        polled_closely: bool,
    },
    /// The pod did not come up, for this reason if that is the cluster's.
    Failed(Option<JobPodLoss>),
    Done,
}

impl JobPodWitness {
    pub fn new(pods: JobPods, hooks: OsString) -> Self {
        Self { pods: Rc::new(pods), hooks, job: RefCell::default() }
    }

    /// The hooks name a job's pod after the runner's, so a pod has only one such job at a time.
    pub fn observe(&self, runners: &[RunnerSnapshot]) {
        let mut job = self.job.borrow_mut();
        let Some((key, runner)) = runners.iter().find_map(|runner| Some((JobKey::of(runner)?, runner))) else {
            return *job = None;
        };
        job.take_if(|job| job.key != key);
        let job = job.get_or_insert_with(|| {
            let (steps, (progress, start)) = (watch::Sender::default(), watch::channel(Start::NotBegun));
            let mut task = JoinSet::new();
            let hook = first_to_run(self.hooks.clone(), steps.subscribe());
            task.spawn_local(follow(self.pods.clone(), runner.home.clone(), hook, progress));
            Rc::new(WatchedJob { key, steps, start, seen_alive: Cell::default(), _task: task })
        });
        job.steps.send_if_modified(|steps| std::mem::replace(steps, runner.steps.clone()) != runner.steps);
    }

    pub async fn loss(&self, runner: &RunnerSnapshot, since: Instant) -> Option<Loss> {
        let job = self.job.borrow().clone()?;
        let start = job.start.clone().wait_for(|start| !matches!(start, Start::UnderWay)).await.ok()?.clone();
        let loss = match start {
            Start::NotBegun | Start::UnderWay => None,
            Start::NoPodSeen { .. } if runner.evidence.job.failed_at.is_none() => None,
            // No container starts and fails in under a second, but a node refuses a pod in milliseconds.
            Start::NoPodSeen { logs, polled_closely: true } if logs.show(since, is_failed_pod).await => {
                Some(JobPodLoss::RefusedByNode)
            }
            Start::NoPodSeen { logs, .. } => {
                logs.show(since, is_refusal_by_quota).await.then_some(JobPodLoss::OverQuota)
            }
            Start::Failed(loss) => loss,
            Start::Done => self.look(&job, runner, since).await,
        };
        loss.map(Loss::JobPod)
    }

    /// A pod's status is seconds behind its containers, so it is read again while there is a sign that they are dead.
    /// Meanwhile the job's last step may delete the pod, so a plain deletion counts only if the first reading shows it.
    async fn look(&self, job: &WatchedJob, runner: &RunnerSnapshot, since: Instant) -> Option<JobPodLoss> {
        let logs = StepLogs::open(&runner.home).await;
        let (api, name) = connect(&self.pods).await?;
        let mut is_dead = false;
        if job.seen_alive.get() < Some(since) {
            let pod = match api.pod(&name, Freshness::Latest).await {
                Err(CallError::NotFound(_)) => return Some(JobPodLoss::Removed(Cause::Deleted)),
                pod => pod.ok()?,
            };
            let deleted = is_being_deleted(&pod).then_some(Cause::Deleted);
            if let Some(loss) = why_it_stopped(&pod, is_overdue(&pod), deleted) {
                return Some(loss);
            }
            // The runtime refuses to exec in a container whose end it has noticed.
            is_dead = !matches!(api.exec(&name, JOB_CONTAINER, &["true"]).await, Ok(_) | Err(CallError::Forbidden));
            if let Some(loss) = why_it_stopped(&pod, is_dead, deleted) {
                return Some(loss);
            }
            job.seen_alive.set((!is_dead).then(Instant::now));
        }
        let is_logged = runner.evidence.job.failed_at.is_some();
        if !(is_dead || is_logged && logs.show(since, is_kill_of_a_step).await) {
            return None;
        }
        loop {
            sleep(STATUS_POLL).await;
            if let Some(loss) = why_it_stopped(&api.pod(&name, Freshness::Latest).await.ok()?, is_dead, None) {
                return Some(loss);
            }
        }
    }
}

async fn connect(pods: &JobPods) -> Option<(Api, String)> {
    let api = pods.own_pod.api(pods.namespace.as_deref()).await.ok()?;
    let name = job_pod_name(pods.runner_pod.as_ref().unwrap_or(&api.own_name));
    Some((api, name))
}

/// Follows the first step that runs the hooks, which is the one that starts the job's pod.
async fn follow(pods: Rc<JobPods>, home: Home, hook: impl Future<Output = Process>, progress: watch::Sender<Start>) {
    let hook = hook.await;
    progress.send_replace(Start::UnderWay);
    // The step's log is deleted soon after the step's end.
    let logs = StepLogs::open(&home).await;
    debug!("the container hooks have begun to start the job's pod");
    let Some((api, name)) = connect(&pods).await else { return };
    let (began, mut last_seen) = (Instant::now(), None);
    tokio::select! {
        () = hook.exited() => {}
        () = async {
            poll_until_running(&api, &name, &mut last_seen).await;
            std::future::pending().await
        } => {}
    }
    let pod = api.pod(&name, Freshness::Latest).await;
    let polled_closely = began.elapsed() < CLOSE_POLLS && matches!(pod, Err(CallError::NotFound(_)));
    let pod = pod.ok();
    let is_up = pod.as_ref().is_some_and(|pod| pod["status"]["phase"] == "Running" && !is_being_deleted(pod));
    debug!("the job's pod is {}", if is_up { "up" } else { "not up" });
    progress.send_replace(match pod.or(last_seen) {
        _ if is_up => Start::Done,
        Some(pod) => Start::Failed(why_it_did_not_start(&pod)),
        None => Start::NoPodSeen { logs, polled_closely },
    });
}

async fn first_to_run(script: OsString, mut steps: watch::Receiver<Vec<Process>>) -> Process {
    loop {
        let (running, script) = (steps.borrow_and_update().clone(), script.clone());
        let (found, is_starting) = off_loop(move || {
            // A new process has its parent's arguments until its `execve`, and none during that call.
            let is_starting = |step: &Process| {
                let own = step.arguments();
                step.alive() && (own.is_empty() || step.parent().is_some_and(|parent| parent.arguments() == own))
            };
            let is_starting = running.iter().any(is_starting);
            (running.into_iter().find(|step| step.arguments().contains(&script)), is_starting)
        })
        .await;
        match found {
            Some(step) => return step,
            None if is_starting => sleep(wait::LONGEST_POLL).await,
            None => wait::changed(&mut steps).await,
        }
    }
}

async fn poll_until_running(api: &Api, name: &str, last_seen: &mut Option<Value>) {
    let mut since = Instant::now();
    loop {
        match api.pod(name, Freshness::Cached).await {
            Ok(pod) if pod["status"]["phase"] == "Running" => return *last_seen = Some(pod),
            Ok(pod) if last_seen.is_none() => (since, *last_seen) = (Instant::now(), Some(pod)),
            Ok(pod) => *last_seen = Some(pod),
            Err(CallError::Forbidden) => return,
            Err(_) => {}
        }
        // Up to version 0.7 the hooks first copy the runner's externals, which can take a minute.
        let slowing = if last_seen.is_some() { 2 } else { 20 };
        sleep((since.elapsed() / slowing).clamp(POLL[0], POLL[1])).await;
    }
}

/// The hooks delete such a pod themselves, so a deletion alone says nothing. A wrong image name or a container that
/// fails shows in none of the fields that are read here.
fn why_it_did_not_start(pod: &Value) -> Option<JobPodLoss> {
    let status = &pod["status"];
    if condition(pod, "PodScheduled", "False").is_some_and(|scheduled| scheduled["reason"] == "Unschedulable") {
        return Some(JobPodLoss::Unschedulable);
    }
    // The kubelet gives a failed pod a reason of its own only if it has refused or stopped that pod.
    let is_refused = status["phase"] == "Failed" && !["", "DeadlineExceeded"].contains(&text(&status["reason"]));
    (over_own_limit(pod))
        .or(is_refused.then_some(JobPodLoss::RefusedByNode))
        .or(disruption(pod).map(JobPodLoss::Removed))
}

/// `is_dead` says that the job's container is known to have ended, whatever the status says.
fn why_it_stopped(pod: &Value, is_dead: bool, deleted: Option<Cause>) -> Option<JobPodLoss> {
    let status = &pod["status"];
    let by_kubelet = kubelets_cause(text(&status["reason"]), text(&status["message"]));
    let cause = by_kubelet.or(disruption(pod)).or(deleted);
    // The job's container ignores SIGTERM and runs steps until the grace period is over. Its services stop at once.
    let has_services = items(&pod["spec"]["containers"]).len() > 1;
    let is_evicted = is_being_deleted(pod) && disruption(pod).is_some();
    let is_affected = is_dead || status["phase"] == "Failed" || (is_evicted && has_services);
    // `Stopped` is the end of the pod's own `activeDeadlineSeconds`, which another try would meet too.
    over_own_limit(pod).or(cause.filter(|&cause| is_affected && cause != Cause::Stopped).map(JobPodLoss::Removed))
}

fn over_own_limit(pod: &Value) -> Option<JobPodLoss> {
    let status = &pod["status"];
    if let Some(Eviction::StorageLimit(_, limit)) = Eviction::of_message(text(&status["message"])) {
        return Some(JobPodLoss::OutOfDisk { limit });
    }
    let was_killed = |container: &&Value| container["state"]["terminated"]["reason"] == "OOMKilled";
    let killed = items(&status["containerStatuses"]).iter().find(was_killed)?;
    let spec = items(&pod["spec"]["containers"]).iter().find(|container| container["name"] == killed["name"]);
    let limit = spec.and_then(|spec| bytes_of(text(&spec["resources"]["limits"]["memory"])));
    Some(JobPodLoss::OutOfMemory { limit, of_service: killed["name"] != JOB_CONTAINER })
}

fn disruption(pod: &Value) -> Option<Cause> {
    let target = condition(pod, "DisruptionTarget", "True")?;
    let reason = text(&target["reason"]);
    Some(kubelets_cause(reason, text(&target["message"])).unwrap_or(Cause::of_deletion(Some(reason))))
}

/// Whether the pod's grace period is over, so that the kubelet has killed its containers.
fn is_overdue(pod: &Value) -> bool {
    humantime::parse_rfc3339(text(&pod["metadata"]["deletionTimestamp"])).is_ok_and(|end| end <= SystemTime::now())
}

fn is_being_deleted(pod: &Value) -> bool {
    !pod["metadata"]["deletionTimestamp"].is_null()
}

fn condition<'a>(pod: &'a Value, kind: &str, status: &str) -> Option<&'a Value> {
    items(&pod["status"]["conditions"]).iter().find(|found| found["type"] == kind && found["status"] == status)
}

fn items(list: &Value) -> &[Value] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
