//! A job's life on the server: acquired, renewed, logged and completed.

use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::model::Model;
use super::server::{Answer, not_found};
use super::{Annotation, Event, GitHub, Outcome, Step};
use crate::http::{Request, Response, items, text};
use crate::jwt;

const STEP_LOG: &str = "GetStepLogsSignedBlobURL";
const STEP_SUMMARY: &str = "GetStepSummarySignedBlobURL";

pub fn error(status: u16, message: &str) -> Response {
    let body = json!({"source": "actions-run-service", "statusCode": status, "errorMessage": message});
    Response::with_json(status, body)
}

pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    let body = request.json();
    let answer = match (request.method.as_str(), path) {
        ("POST", ["run", "acquirejob"]) => {
            let index = unfinished(model, &body["jobMessageId"])?;
            acquire(model, index)?
        }
        ("POST", ["run", "renewjob"]) => {
            unfinished(model, &body["jobId"])?;
            json!({"lockedUntil": end_of_lease()})
        }
        ("POST", ["run", "completejob"]) => {
            let index = unfinished(model, &body["jobId"])?;
            complete(model, index, &body);
            json!({})
        }
        // One answer has the fields of every call's.
        ("POST", ["results", "twirp", _, call]) => {
            let job = text(&body["workflow_job_run_backend_id"]);
            let url = format!("{}/blob/{call}/{job}", model.base_url);
            json!({
                "ok": true, "logs_url": url, "summary_url": url, "diag_logs_url": url,
                "soft_size_limit": 1 << 20, "blob_storage_type": "BLOB_STORAGE_TYPE_UNSPECIFIED",
            })
        }
        ("PUT", ["blob", call, id]) => {
            let job = model.record.jobs.iter_mut().find(|job| job.id == *id);
            let content = String::from_utf8_lossy(&request.body);
            match (job, *call) {
                (Some(job), STEP_LOG) => job.log += content.trim_start_matches('\u{feff}'),
                (Some(job), STEP_SUMMARY) => job.summary += &content,
                _ => {}
            }
            return Ok(Response::empty(201));
        }
        _ => return Err(not_found()),
    };
    Ok(Response::with_json(200, answer))
}

fn unfinished(model: &Model, id: &Value) -> Result<usize, Response> {
    let mut jobs = model.record.jobs.iter();
    jobs.position(|job| *id == job.id && !job.outcome.is_reported()).ok_or_else(|| error(404, "Job not found"))
}

fn end_of_lease() -> String {
    humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(600)).to_string()
}

fn acquire(model: &mut Model, index: usize) -> Result<Value, Response> {
    let job = &mut model.record.jobs[index];
    if job.runner_id.is_none() || job.outcome != Outcome::Queued {
        return Err(error(409, "Job is not waiting for this runner"));
    }
    job.outcome = Outcome::Stranded;
    let job = job.name.clone();
    model.log(Event::JobAcquired { job });
    Ok(job_message(model, index))
}

fn complete(model: &mut Model, index: usize, body: &Value) {
    let steps = items(&body["stepResults"]);
    let job = &mut model.record.jobs[index];
    job.steps = steps.iter().map(|step| (text(&step["name"]).into(), text(&step["conclusion"]).into())).collect();
    job.annotations = std::iter::once(body)
        .chain(steps)
        .flat_map(|part| items(&part["annotations"]))
        .map(|annotation| Annotation {
            is_error: text(&annotation["level"]).eq_ignore_ascii_case("failure"),
            message: text(&annotation["message"]).into(),
        })
        .collect();
    let lines: Vec<_> = job
        .annotations
        .iter()
        .map(|annotation| format!("job {} is annotated: {}", job.name, annotation.message))
        .collect();
    lines.iter().for_each(|line| model.timeline.note("github", line));
    let outcome = match text(&body["conclusion"]) {
        "succeeded" | "succeededWithIssues" => Outcome::Succeeded,
        "canceled" => Outcome::Cancelled,
        _ => Outcome::Failed,
    };
    model.report(index, outcome);
}

fn job_message(model: &Model, index: usize) -> Value {
    let (job, base, site) = (&model.record.jobs[index], &model.base_url, &model.site_url);
    let run = (index + 1).to_string();
    let github = dictionary(json!({
        "repository": GitHub::REPO, "repository_owner": "org", "workflow": "rig",
        "run_id": run, "run_number": run, "run_attempt": "1",
        "server_url": site, "api_url": format!("{site}/api/v3"),
        "event_name": "push", "event": dictionary(json!({})),
        "ref": "refs/heads/main", "sha": "0".repeat(40),
    }));
    let empty = dictionary(json!({}));
    json!({
        "messageType": "RunnerJobRequest",
        "jobId": job.id,
        "jobDisplayName": job.name,
        "jobName": "__default",
        "jobContainer": job.definition.container,
        "requestId": 0,
        "lockedUntil": end_of_lease(),
        "plan": {"planId": job.id, "planType": "actions", "version": 0},
        "timeline": {"id": job.id},
        "resources": {"endpoints": [{
            "name": "SystemVssConnection", "url": format!("{base}/run/"), "data": {},
            "authorization": {"scheme": "OAuth", "parameters": {"AccessToken": jwt::for_subject(&job.id)}},
        }]},
        "contextData": {
            "github": github, "matrix": null,
            "needs": empty, "strategy": empty, "inputs": empty, "vars": empty,
        },
        "variables": {
            "system.github.job": {"value": "job"},
            // Without this flag from the server, the runner drops every annotation from within a composite action.
            "RunService.FixEmbeddedIssues": {"value": "true"},
            "system.github.token": {"value": "rig-job-token", "isSecret": true},
            "system.github.results_endpoint": {"value": format!("{base}/results/")},
        },
        "steps": job.definition.steps.iter().enumerate().map(step_message).collect::<Value>(),
    })
}

/// An object in the tagged form of the runner's expression contexts.
fn dictionary(object: Value) -> Value {
    let pairs = object.as_object().into_iter().flatten();
    json!({"t": 2, "d": pairs.map(|(k, v)| json!({"k": k, "v": v})).collect::<Value>()})
}

fn step_message((index, step): (usize, &Step)) -> Value {
    let reference = format!("__run_{}", index + 1);
    let mut message = json!({
        "type": "action",
        "id": jwt::guid(),
        "name": reference,
        "contextName": reference,
        "reference": {"type": "script"},
        "displayNameToken": step.name,
        "condition": step.condition,
        "continueOnError": step.continue_on_error,
        "inputs": {"type": 2, "map": [{"Key": "script", "Value": step.script}]},
    });
    if let Some(path) = &step.action {
        message["reference"] = json!({"type": "repository", "repositoryType": "self", "path": path});
        message["inputs"] = json!({"type": 2, "map": []});
    }
    message
}
