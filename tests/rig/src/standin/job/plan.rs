//! The runner's calls to GHES about a job: the timeline, logs and events of the job's plan.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::{Assignment, Conclusion, StepResult};
use crate::http::client::NEVER;
use crate::http::text;
use crate::jwt;
use crate::standin::exception::Exception;

const PLAN_IS_GONE: [&str; 3] = [
    "TaskOrchestrationPlanNotFoundException",
    "TaskOrchestrationPlanSecurityException",
    "TaskOrchestrationPlanTerminatedException",
];

pub fn publish(job: &Assignment, step: &StepResult, order: usize) -> Result<(), Exception> {
    let id = jwt::guid();
    if !step.log.is_empty() {
        let log = call(job, "POST", "logs", &json!({"path": format!("logs\\{id}")}).to_string())?;
        call(job, "POST", &format!("logs/{}", log["id"]), &step.log)?;
    }
    if !step.summary.is_empty() {
        call(
            job,
            "PUT",
            &format!("{}/records/{id}/attachments/Checks.Step.Summary/{id}", timeline(job)),
            &step.summary,
        )?;
    }
    let issues: Value = step.errors.iter().map(|message| json!({"type": "error", "message": message})).collect();
    let record = json!({
        "id": id, "type": "Task", "name": step.name, "order": order + 1,
        "state": "completed", "result": step.conclusion.on_the_wire(), "issues": issues,
    });
    update(job, &record)
}

pub fn report(job: &Assignment, result: Conclusion) -> Result<Conclusion, Exception> {
    let (log, id) = (&job.host.log, job.id());
    log.info("JobRunner", "Raising job completed event");
    let mut failures = Vec::new();
    for _ in 0..5 {
        let Err(exception) = raise_completed(job, result) else { return Ok(result) };
        let attempt = format!("while attempting to raise JobCompletedEvent for job {id}");
        if let Some(name) = PLAN_IS_GONE.iter().find(|name| exception.is(name)) {
            log.error("JobRunner", &format!("{name} received, {attempt}."));
            log.exception("JobRunner", &exception);
            return Ok(Conclusion::Failed);
        }
        log.error("JobRunner", &format!("Catch exception {attempt}, job request {}.", job.request_id()));
        log.exception("JobRunner", &exception);
        failures.push(exception);
        job.host.delay(5.0, NEVER)?;
    }
    Err(Exception::aggregate(failures))
}

pub fn report_crash(job: &Assignment, output: &str) {
    let log = &job.host.log;
    let give_up = |what: &str, exception| {
        log.error("JobDispatcher", &format!("Fail to {what}"));
        log.exception("JobDispatcher", &exception);
    };
    cache_routes();
    let marked = call(job, "GET", &timeline(job), "").and_then(|_| {
        log.info("JobDispatcher", "Mark the job as failed since the worker crashed");
        let issue = json!({"type": "error", "message": output, "data": {"_internal_telemetry": "WORKER_CRASH"}});
        update(job, &json!({"id": job.id(), "state": "completed", "result": "failed", "issues": [issue]}))
    });
    if let Err(exception) = marked {
        give_up("report unhandled exception from Runner.Worker process", exception);
    }
    if output.contains("System.IO.IOException") {
        log.info("JobDispatcher", "Finish job with result 'Failed' due to IOException.");
        if let Err(exception) = raise_completed(job, Conclusion::Failed) {
            give_up("raise JobCompletedEvent back to service.", exception);
        }
    }
}

/// Imitates the caching of routes that the real runner does for every new connection. If it has no directory for the
/// cache, the real runner sleeps ten times, for 75 ms on average.
fn cache_routes() {
    let variable = |name| env::var_os(name).map(PathBuf::from);
    match variable("XDG_CONFIG_HOME").or_else(|| Some(variable("HOME")?.join(".config"))).filter(|dir| dir.is_dir()) {
        Some(dir) if fs::create_dir_all(dir.join("GitHub/ActionsService")).is_ok() => {}
        Some(_) | None => thread::sleep(Duration::from_millis(750)),
    }
}

fn raise_completed(job: &Assignment, result: Conclusion) -> Result<Value, Exception> {
    let event = json!({"name": "JobCompleted", "jobId": job.id(), "result": result.on_the_wire()});
    call(job, "POST", "events", &event.to_string())
}

fn update(job: &Assignment, record: &Value) -> Result<(), Exception> {
    call(job, "PATCH", &format!("{}/records", timeline(job)), &json!({"value": [record]}).to_string()).map(drop)
}

fn timeline(job: &Assignment) -> String {
    format!("timelines/{}", text(&job.message["timeline"]["id"]))
}

fn call(job: &Assignment, method: &str, path: &str, body: &str) -> Result<Value, Exception> {
    let plan = &job.message["plan"];
    let (scope, hub) = (text(&plan["scopeIdentifier"]), text(&plan["planType"]));
    let url = format!("{}{scope}/_apis/distributedtask/hubs/{hub}/plans/{}/{path}", job.service_url(), job.plan_id());
    job.client.call_pipelines(method, &url, body, NEVER)
}
