//! What is particular to pods: their size, and the API server's rules for deleting one.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use crate::http::text;

/// Returns a running pod of about 11 kB, with an hour's grace period. That is the size of a runner's pod with a docker
/// sidecar, whose `managedFields` repeat the shape of its spec and status.
pub fn realistic_pod(namespace: &str, name: &str, node: &str) -> Value {
    let variables = || (0..16).map(|number| format!("RUNNER_EXAMPLE_VARIABLE_{number}"));
    let env = Vec::from_iter(variables().map(|name| json!({"name": name, "value": "/home/runner/_work/_temp"})));
    let mounts = ["work", "state", "externals"].map(|name| json!({"name": name, "mountPath": format!("/mnt/{name}")}));
    let names = ["runner", "dind", "proxy"];
    let containers = names.map(|name| {
        json!({
            "name": name,
            "image": format!("registry.example/actions/{name}:2.336.0"),
            "env": env,
            "resources": {"limits": {"memory": "8Gi"}, "requests": {"cpu": "2", "memory": "8Gi"}},
            "volumeMounts": mounts,
            "terminationMessagePath": "/dev/termination-log",
        })
    });
    let entry = |name| (format!("k:{}", json!({"name": name})), json!({".": {}, "f:name": {}, "f:value": {}}));
    let owned = Value::from_iter(variables().map(entry));
    let managed = names.map(|name| {
        json!({"manager": name, "operation": "Update", "apiVersion": "v1", "fieldsType": "FieldsV1", "fieldsV1": {"f:env": owned}})
    });
    let started = "2026-01-01T00:00:00Z";
    let statuses = names.map(|name| {
        json!({
            "name": name, "ready": true, "started": true, "restartCount": 0, "lastState": {},
            "state": {"running": {"startedAt": started}},
            "containerID": format!("containerd://{}", "c".repeat(64)),
            "imageID": format!("registry.example/actions/{name}@sha256:{}", "d".repeat(64)),
        })
    });
    let conditions = ["PodReadyToStartContainers", "Initialized", "Ready", "ContainersReady", "PodScheduled"]
        .map(|kind| json!({"type": kind, "status": "True", "lastProbeTime": null, "lastTransitionTime": started}));
    json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"namespace": namespace, "name": name, "labels": {}, "managedFields": managed},
        "spec": {"nodeName": node, "terminationGracePeriodSeconds": 3600, "restartPolicy": "Never", "containers": containers},
        "status": {"phase": "Running", "startTime": started, "conditions": conditions, "containerStatuses": statuses},
    })
}

pub(super) fn evicted_event(pod_uid: &str, source: &str, message: &str) -> Value {
    let name = format!("{pod_uid}.{source}");
    json!({
        "apiVersion": "v1", "kind": "Event", "metadata": {"namespace": "ci", "name": name, "uid": name},
        "involvedObject": {"kind": "Pod", "uid": pod_uid}, "reason": "Evicted", "message": message,
        "source": {"component": source},
    })
}

pub(super) fn timestamp(time: SystemTime) -> Value {
    json!(humantime::format_rfc3339_seconds(time).to_string())
}

/// Applies a deletion to a pod's metadata. Returns the period that is then in force, or `None` if nothing changes.
///
/// A pod that has ended gets no time. A second deletion counts only if it is shorter, and then from the start of the
/// first. If that end has passed, it becomes now, with a period of 1.
pub(super) fn mark_deleted(pod: &mut Value, asked: Option<u64>, now: SystemTime) -> Option<u64> {
    let seconds = Duration::from_secs;
    let has_ended = ["Succeeded", "Failed"].contains(&text(&pod["status"]["phase"]));
    let own = pod["spec"]["terminationGracePeriodSeconds"].as_u64().unwrap_or(30);
    let metadata = &mut pod["metadata"];
    let (end, period) = match metadata["deletionGracePeriodSeconds"].as_u64() {
        None => {
            let period = if has_ended { 0 } else { asked.unwrap_or(own) };
            (now + seconds(period), period)
        }
        Some(before) => {
            let period = asked.filter(|&period| period < before)?;
            let end = humantime::parse_rfc3339(text(&metadata["deletionTimestamp"])).ok()? - seconds(before - period);
            if end < now { (now, period.min(1)) } else { (end, period) }
        }
    };
    metadata["deletionTimestamp"] = timestamp(end);
    metadata["deletionGracePeriodSeconds"] = json!(period);
    Some(period)
}
