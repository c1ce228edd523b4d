//! The full description of a job that GitHub sends to a runner: the answer to `acquirejob` in the broker flow, and the
//! job message's body on GHES.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::job::StepKind;
use super::model::Model;
use super::{GitHub, Queue, Step};
use crate::jwt;

/// The `lockedUntil` time of a job that is acquired or renewed now.
pub fn end_of_lease() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(600)).to_string()
}

pub fn job_message(model: &Model, index: usize, queue: Queue) -> Value {
    let (job, base, site) = (&model.record.jobs[index], &model.base_url, &model.site_url);
    let run = job.run_id.to_string();
    let github = dictionary(json!({
        "repository": GitHub::REPO, "repository_owner": "org", "workflow": "rig",
        "run_id": run, "run_number": run, "run_attempt": job.attempt.to_string(),
        "server_url": site, "api_url": format!("{site}/api/v3"),
        "event_name": "push", "event": dictionary(json!({})),
        "ref": "refs/heads/main", "sha": "0".repeat(40),
    }));
    let empty = dictionary(json!({}));
    let mut message = json!({
        "jobId": job.id,
        "jobDisplayName": job.name,
        "jobName": "__default",
        "jobContainer": job.definition.container,
        "lockedUntil": end_of_lease(),
        "timeline": {"id": job.id},
        "resources": {"endpoints": [{
            "name": "SystemVssConnection", "data": {},
            "authorization": {"scheme": "OAuth", "parameters": {"AccessToken": jwt::for_subject(&job.id)}},
        }]},
        "contextData": {
            "github": github, "matrix": null,
            "needs": empty, "strategy": empty, "inputs": empty, "vars": empty,
        },
        "variables": {
            "system.github.job": {"value": "job"},
            // Without this flag, the runner ignores ACTIONS_RUNNER_CONTAINER_HOOKS and looks for docker.
            "DistributedTask.AllowRunnerContainerHooks": {"value": "true"},
            "system.github.token": {"value": "rig-job-token", "isSecret": true},
        },
        "steps": job.definition.steps.iter().enumerate().map(step_message).collect::<Value>(),
    });
    let service = match queue {
        Queue::Broker => {
            message["messageType"] = "RunnerJobRequest".into();
            message["requestId"] = 0.into();
            message["plan"] = json!({"planId": job.id, "planType": "actions", "version": 0});
            message["variables"]["system.github.results_endpoint"] = json!({"value": format!("{base}/results/")});
            "run"
        }
        Queue::Ghes => {
            message["messageType"] = "PipelineAgentJobRequest".into();
            message["requestId"] = (index + 1).into();
            // From plan version 8 on, the Worker reports the job, and the Listener does not finish the job request.
            message["plan"] = json!({"planId": job.id, "scopeIdentifier": job.id, "planType": "Build", "version": 12});
            "pipelines"
        }
    };
    message["resources"]["endpoints"][0]["url"] = format!("{base}/{service}/").into();
    if !job.definition.services.is_empty() {
        let services = job.definition.services.iter().zip(1..);
        let pairs = services.map(|(image, number)| json!({"Key": format!("service{number}"), "Value": image}));
        message["jobServiceContainers"] = json!({"type": 2, "map": pairs.collect::<Value>()});
    }
    if !job.definition.outputs.is_empty() {
        let pairs = job.definition.outputs.iter().map(|(name, value)| json!({"Key": name, "Value": value}));
        message["jobOutputs"] = json!({"type": 2, "map": pairs.collect::<Value>()});
    }
    if model.knobs.composite_annotations {
        message["variables"]["RunService.FixEmbeddedIssues"] = json!({"value": "true"});
    }
    if model.knobs.job_level_annotations {
        message["variables"]["actions_send_job_level_annotations"] = json!({"value": "true"});
    }
    for (secret, number) in job.definition.secrets.iter().zip(1..) {
        message["variables"][format!("SECRET_{number}")] = json!({"value": secret, "isSecret": true});
    }
    message
}

/// Converts a JSON object to the tagged form that the runner's expression contexts use.
fn dictionary(object: Value) -> Value {
    let pairs = object.as_object().into_iter().flatten();
    json!({"t": 2, "d": pairs.map(|(k, v)| json!({"k": k, "v": v})).collect::<Value>()})
}

fn step_message((index, step): (usize, &Step)) -> Value {
    let mut message = match &step.kind {
        StepKind::Script(script) => json!({
            "type": "action",
            "reference": {"type": "script"},
            "inputs": {"type": 2, "map": [{"Key": "script", "Value": script}]},
        }),
        StepKind::LocalAction(path) => json!({
            "type": "action",
            "reference": {"type": "repository", "repositoryType": "self", "path": path},
            "inputs": {"type": 2, "map": []},
        }),
        StepKind::WaitAll => json!({"type": "backgroundStepControl", "controlType": "wait-all"}),
    };
    let reference = format!("__run_{}", index + 1);
    message["id"] = jwt::guid().into();
    message["name"] = reference.as_str().into();
    message["contextName"] = reference.into();
    message["displayNameToken"] = step.name.as_str().into();
    message["condition"] = step.condition.as_str().into();
    // GitHub leaves out what a step does not set.
    if step.continue_on_error {
        // A value from the workflow file is sent as a template token, with its position in the file.
        message["continueOnError"] = json!({"type": 5, "line": index + 1, "col": 1, "bool": true});
    }
    if step.background {
        message["background"] = true.into();
    }
    message
}
