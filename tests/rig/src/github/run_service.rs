//! A job's life on the server: acquired, renewed, logged and completed.

use serde_json::{Value, json};

use super::job_message::{end_of_lease, job_message};
use super::model::Model;
use super::server::{Answer, not_found};
use super::{Annotation, Event, Outcome};
use crate::http::{Request, Response, items, text};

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
