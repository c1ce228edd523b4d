//! The GHES routes for a job's plan, which mainly the Worker calls: the timeline, the logs and the event that completes
//! the job.

use serde_json::{Value, json};

use super::exception;
use crate::github::Annotation;
use crate::github::model::{Model, Report};
use crate::github::server::{Answer, not_found};
use crate::http::{Request, Response, items, text};

#[derive(Clone, Debug)]
pub struct Plan {
    /// The timeline's records. The job's own record comes first.
    records: Vec<Value>,
    /// For each log, the id of the record that it belongs to. Log ids count from 1.
    log_owners: Vec<String>,
}

impl Plan {
    pub fn new(job_id: &str) -> Self {
        Self { records: vec![json!({"id": job_id, "type": "Job", "state": "pending"})], log_owners: Vec::new() }
    }

    /// Merges an update into the record with the same id, or adds it as a new record. A null or an empty list in the
    /// update leaves that field unchanged.
    fn merge(&mut self, update: &Value) {
        let Some(record) = self.records.iter_mut().find(|record| record["id"] == update["id"]) else {
            return self.records.push(update.clone());
        };
        for (field, value) in update.as_object().into_iter().flatten() {
            if !value.is_null() && value.as_array().is_none_or(|list| !list.is_empty()) {
                record[field] = value.clone();
            }
        }
    }
}

pub fn route(model: &mut Model, request: &Request, plan_id: &str, path: &[&str]) -> Answer {
    let index = model.record.jobs.iter().position(|job| job.id == plan_id);
    let index = index.ok_or_else(|| exception(404, "TaskOrchestrationPlanNotFoundException", "No such plan."))?;
    let (job, body) = (&mut model.record.jobs[index], request.json());
    let answer = match (request.method.as_str(), path) {
        ("GET", ["timelines", id]) => json!({"id": id, "records": job.plan.records}),
        ("PATCH", ["timelines", _, "records"]) => {
            items(&body["value"]).iter().for_each(|record| job.plan.merge(record));
            if reports_a_crash(&body) && !job.outcome.is_reported() {
                complete(model, index, "failed");
            }
            body
        }
        ("POST", ["timelines", _, "records", _, "feed"]) => return Ok(Response::empty(204)),
        ("PUT", ["timelines", _, "records", _, "attachments", kind, name]) => {
            if *kind == "Checks.Step.Summary" {
                job.summary += &String::from_utf8_lossy(&request.body);
            }
            json!({"type": kind, "name": name})
        }
        ("POST", ["logs"]) => {
            job.plan.log_owners.push(text(&body["path"]).trim_start_matches("logs\\").into());
            json!({"id": job.plan.log_owners.len(), "path": body["path"]})
        }
        ("POST", ["logs", id]) => {
            let id: usize = id.parse().map_err(|_| not_found())?;
            if *job.plan.log_owners.get(id.wrapping_sub(1)).ok_or_else(not_found)? != job.id {
                job.append_log(&request.body);
            }
            json!({"id": id})
        }
        ("POST", ["events"]) if job.outcome.is_reported() => {
            return Err(exception(404, "TaskOrchestrationPlanTerminatedException", "The plan has ended."));
        }
        ("POST", ["events"]) if body["name"] == "JobCompleted" => {
            complete(model, index, text(&body["result"]));
            return Ok(Response::empty(204));
        }
        _ => return Err(not_found()),
    };
    Ok(Response::with_json(200, answer))
}

/// Whether an update of records is the Listener's report for a Worker that died.
pub fn reports_a_crash(update: &Value) -> bool {
    let completed = items(&update["value"]).iter().filter(|record| record["state"] == "completed");
    let mut issues = completed.flat_map(|record| items(&record["issues"]));
    issues.any(|issue| issue["data"]["_internal_telemetry"] == "WORKER_CRASH")
}

pub fn complete(model: &mut Model, index: usize, result: &str) {
    let records = &model.record.jobs[index].plan.records;
    let mut steps: Vec<_> = records.iter().filter(|record| record["type"] == "Task").collect();
    steps.sort_by_key(|step| step["order"].as_i64());
    let issues = records.first().into_iter().chain(steps.iter().copied()).flat_map(|record| items(&record["issues"]));
    let annotations = issues
        .map(|issue| Annotation { is_error: issue["type"] == "error", message: text(&issue["message"]).into() })
        .collect();
    let steps = steps.iter().filter_map(|step| Some((text(&step["name"]).into(), step["result"].as_str()?.into())));
    model.complete(index, Report { conclusion: result, steps: steps.collect(), annotations });
}
