//! Ends the pods that the container hooks made for a job in kubernetes mode. The hooks do that in a job's last step,
//! which an aborted job or a killed runner never reaches. A step runs in those pods, and would go on there.

use std::time::Duration;

use futures_util::future::join_all;
use serde_json::Value;
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use crate::clients::kube::{Api, CallError, Kind, OwnPod};
use crate::os::off_loop;
use crate::state_dir::{HoldState, Location};

/// The attempts end after this long, well before a sidecar's time is up.
const PATIENCE: Duration = Duration::from_secs(20);
const RETRY: Duration = Duration::from_millis(500);
/// Kills every process that a shell can reach. PID 1 gets only the signals that it handles, so it is asked to stop.
const END_PROCESSES: [&str; 3] = ["sh", "-c", "kill -9 -1; kill 1"];

pub struct JobPods {
    pub own_pod: OwnPod,
    /// The name by which the hooks know the runner's pod, and the namespace that they use. None means the pod's own.
    pub runner_pod: Option<String>,
    pub namespace: Option<String>,
}

pub async fn stop_job_pods(job_pods: &JobPods, location: &Location) {
    let mut problem = None;
    let attempts = async {
        loop {
            problem = attempt(job_pods).await.err();
            if !matches!(problem, Some(CallError::Unavailable(_))) {
                return;
            }
            sleep(RETRY).await;
            // A restarted runner gives its next job's pods the same label, and its hooks remove the earlier ones.
            let location = location.clone();
            if let Some((_, HoldState::Held)) = off_loop(move || location.find()).await {
                return;
            }
        }
    };
    let in_time = timeout(PATIENCE, attempts).await.is_ok();
    let cause = match problem {
        None if in_time => return,
        None => "the API server is too slow".into(),
        Some(error @ CallError::Forbidden) => {
            format!("{error}; the pod's service account needs the permissions that the container hooks need")
        }
        Some(error) => error.to_string(),
    };
    warn!("cannot stop the job's pods, so a step may still be running there: {cause}");
}

async fn attempt(job_pods: &JobPods) -> Result<(), CallError> {
    let api = job_pods.own_pod.api(job_pods.namespace.as_deref()).await?;
    let selector = format!("runner-pod={}", job_pods.runner_pod.as_ref().unwrap_or(&api.own_name));
    let (pods, steps) = tokio::join!(stop_pods(&api, &selector), stop_container_steps(&api, &selector));
    pods.and(steps)
}

/// Up to version 0.7 the hooks run a container step as a Job, whose pod does not have the label.
async fn stop_container_steps(api: &Api, selector: &str) -> Result<(), CallError> {
    let jobs = match api.list(Kind::Job, selector).await {
        // Later versions make no Jobs, and their account has no right to any.
        Err(CallError::Forbidden) => return Ok(()),
        jobs => jobs?,
    };
    let unfinished =
        jobs.iter().filter(|job| job["status"]["succeeded"].is_null() && job["status"]["failed"].is_null());
    let stop = async |job| {
        // The pod goes first, since deleting its Job would give it its whole grace period.
        stop_pods(api, &format!("job-name={}", name(job))).await?;
        api.delete_now(Kind::Job, name(job)).await
    };
    join_all(unfinished.map(stop)).await.into_iter().collect()
}

async fn stop_pods(api: &Api, selector: &str) -> Result<(), CallError> {
    let pods = api.list(Kind::Pod, selector).await?;
    join_all(pods.iter().map(|pod| stop_pod(api, pod))).await.into_iter().collect()
}

async fn stop_pod(api: &Api, pod: &Value) -> Result<(), CallError> {
    // The kubelet does not shorten a stop that it has begun, so such a pod's processes are ended from inside. That
    // must begin while the API still has the pod. With `hostPID` the command would reach the node's processes.
    let is_stopping = !pod["metadata"]["deletionTimestamp"].is_null();
    let mut containers = pod["spec"]["containers"].as_array().filter(|_| is_stopping).map_or(&[][..], Vec::as_slice);
    if pod["spec"]["hostPID"] == true && !std::mem::take(&mut containers).is_empty() {
        warn!("the pod {} has hostPID and was already stopping, so its processes are left to run", name(pod));
    }
    let containers = containers.iter().filter_map(|container| container["name"].as_str());
    let execs = join_all(containers.map(async |container| {
        let exec = api.exec(name(pod), container, &END_PROCESSES).await;
        exec.inspect_err(|cause| warn!("cannot end the processes of {container} in the pod {}: {cause}", name(pod)))
    }))
    .await;
    let deleted = api.delete_now(Kind::Pod, name(pod)).await;
    if deleted.is_ok() {
        info!("the runner has ended, so its job's pod {} was deleted", name(pod));
    }
    join_all(execs.into_iter().flatten().map(|exec| exec.ended())).await;
    deleted
}

fn name(object: &Value) -> &str {
    object["metadata"]["name"].as_str().unwrap_or_default()
}
