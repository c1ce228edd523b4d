//! The run service and the results service of github.com, through which a runner acquires, renews and completes a job,
//! and uploads its logs.

use serde_json::{Value, json};

use super::job_message::{end_of_lease, job_message};
use super::model::{Model, Report};
use super::server::{Answer, not_found};
use super::{Annotation, Outcome, Queue};
use crate::http::{Request, Response, items, text};

const STEP_LOG: &str = "GetStepLogsSignedBlobURL";
const STEP_SUMMARY: &str = "GetStepSummarySignedBlobURL";
const STEPS_UPDATE: &str = "WorkflowStepsUpdate";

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
            model.complete(index, report(&body));
            json!({})
        }
        // Every results call gets the same answer, which has all the fields that any of the calls needs.
        ("POST", ["results", "twirp", _, call]) => {
            let job = text(&body["workflow_job_run_backend_id"]);
            if *call == STEPS_UPDATE
                && let Some(job) = model.record.jobs.iter_mut().find(|record| record.id == job)
            {
                job.live_steps.extend(items(&body["steps"]).iter().filter_map(ended_step));
            }
            let url = format!("{}/blob/{call}/{job}", model.base_url);
            json!({
                "ok": true, "logs_url": url, "summary_url": url, "diag_logs_url": url,
                "soft_size_limit": 1 << 20, "blob_storage_type": "BLOB_STORAGE_TYPE_UNSPECIFIED",
            })
        }
        ("PUT", ["blob", call, id]) => {
            let job = model.record.jobs.iter_mut().find(|job| job.id == *id);
            match (job, *call) {
                (Some(job), STEP_LOG) => job.append_log(&request.body),
                (Some(job), STEP_SUMMARY) => job.summary += &String::from_utf8_lossy(&request.body),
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
    let job = &model.record.jobs[index];
    if job.runner_id.is_none() || job.outcome != Outcome::Queued {
        return Err(error(409, "Job is not waiting for this runner"));
    }
    model.acquire(index);
    Ok(job_message(model, index, Queue::Broker))
}

/// The number, name and conclusion of a step that has ended. The results service numbers its conclusions.
fn ended_step(step: &Value) -> Option<(u64, (String, String))> {
    let conclusion = match step["conclusion"].as_u64()? {
        2 => "succeeded",
        3 => "failed",
        4 => "canceled",
        7 => "skipped",
        _ => return None,
    };
    Some((step["number"].as_u64()?, (text(&step["name"]).into(), conclusion.into())))
}

fn report(body: &Value) -> Report<'_> {
    let steps = items(&body["stepResults"]);
    let annotations = std::iter::once(body).chain(steps).flat_map(|part| items(&part["annotations"]));
    Report {
        conclusion: text(&body["conclusion"]),
        outputs: &body["outputs"],
        steps: steps.iter().map(|step| (text(&step["name"]).into(), text(&step["conclusion"]).into())).collect(),
        annotations: annotations
            .map(|annotation| Annotation {
                is_error: text(&annotation["level"]).eq_ignore_ascii_case("failure"),
                message: text(&annotation["message"]).into(),
            })
            .collect(),
    }
}
