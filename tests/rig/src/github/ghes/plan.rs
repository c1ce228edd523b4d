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

    fn steps(&self) -> impl Iterator<Item = &Value> {
        self.records.iter().filter(|record| record["type"] == "Task")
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
            job.live_steps = job.plan.steps().filter_map(ended_step).collect();
            if reports_a_crash(&body) && !job.outcome.is_reported() {
                complete(model, index, "failed", &Value::Null);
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
            let owner = job.plan.log_owners.get(id.wrapping_sub(1)).ok_or_else(not_found)?.clone();
            if owner != job.id {
                job.append_log(&request.body);
            }
            json!({"id": id, "path": format!("logs\\{owner}")})
        }
        ("POST", ["events"]) if job.outcome.is_reported() => {
            return Err(exception(404, "TaskOrchestrationPlanTerminatedException", "The plan has ended."));
        }
        ("POST", ["events"]) if body["name"] == "JobCompleted" => {
            complete(model, index, text(&body["result"]), &body["outputs"]);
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

/// The number, name and conclusion of a step that has ended.
fn ended_step(step: &Value) -> Option<(u64, (String, String))> {
    Some((step["order"].as_u64()?, (text(&step["name"]).into(), step["result"].as_str()?.into())))
}

pub fn complete(model: &mut Model, index: usize, result: &str, outputs: &Value) {
    let plan = &model.record.jobs[index].plan;
    let mut steps: Vec<_> = plan.steps().collect();
    steps.sort_by_key(|step| step["order"].as_i64());
    let issues =
        plan.records.first().into_iter().chain(steps.iter().copied()).flat_map(|record| items(&record["issues"]));
    let annotations = issues
        .map(|issue| Annotation { is_error: issue["type"] == "error", message: text(&issue["message"]).into() })
        .collect();
    let steps = steps.into_iter().filter_map(ended_step).map(|(_, step)| step);
    model.complete(index, Report { conclusion: result, steps: steps.collect(), annotations, outputs });
}
