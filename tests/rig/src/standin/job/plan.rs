//! The runner's calls to GHES about a job: the timeline, logs and events of the job's plan.

use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs, thread};

use serde_json::{Value, json};

use super::{Assignment, Conclusion, Issue, Level, StepResult};
use crate::http::client::NEVER;
use crate::http::text;
use crate::standin::exception::Exception;

const PLAN_IS_GONE: [&str; 3] = [
    "TaskOrchestrationPlanNotFoundException",
    "TaskOrchestrationPlanSecurityException",
    "TaskOrchestrationPlanTerminatedException",
];

pub fn publish(job: &Assignment, steps: &[(usize, StepResult)]) {
    let record = |(number, step): &(usize, StepResult)| {
        json!({
            "id": step.id, "type": "Task", "name": step.name, "order": number, "state": "completed",
            "result": step.conclusion.on_the_wire(), "issues": on_the_wire(&step.issues),
        })
    };
    steps.iter().for_each(|(_, step)| _ = upload(job, step));
    let _ = update(job, &Vec::from_iter(steps.iter().map(record)));
}

fn upload(job: &Assignment, step: &StepResult) -> Result<(), Exception> {
    let id = &step.id;
    if !step.log.is_empty() {
        let log = call(job, "POST", "logs", &json!({"path": format!("logs\\{id}")}).to_string())?;
        call(job, "POST", &format!("logs/{}", log["id"]), &step.log)?;
    }
    if !step.summary.is_empty() {
        let path = format!("{}/records/{id}/attachments/Checks.Step.Summary/{id}", timeline(job));
        call(job, "PUT", &path, &step.summary)?;
    }
    Ok(())
}

pub fn report(
    job: &Assignment,
    result: Conclusion,
    steps: &[StepResult],
    issues: &[Issue],
) -> Result<Conclusion, Exception> {
    let (log, id) = (&job.host.log, job.id());
    if !issues.is_empty() {
        let _ = update(job, &[json!({"id": id, "issues": on_the_wire(issues)})]);
    }
    log.info("JobRunner", "Raising job completed event");
    let mut failures = Vec::new();
    for _ in 0..5 {
        let Err(exception) = raise_completed(job, result, &job.outputs(steps)) else { return Ok(result) };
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
        update(job, &[json!({"id": job.id(), "state": "completed", "result": "failed", "issues": [issue]})])
    });
    if let Err(exception) = marked {
        give_up("report unhandled exception from Runner.Worker process", exception);
    }
    if output.contains("System.IO.IOException") {
        log.info("JobDispatcher", "Finish job with result 'Failed' due to IOException.");
        if let Err(exception) = raise_completed(job, Conclusion::Failed, &Value::Null) {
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

fn raise_completed(job: &Assignment, result: Conclusion, outputs: &Value) -> Result<Value, Exception> {
    let event = json!({"name": "JobCompleted", "jobId": job.id(), "result": result.on_the_wire(), "outputs": outputs});
    call(job, "POST", "events", &event.to_string())
}

fn update(job: &Assignment, records: &[Value]) -> Result<(), Exception> {
    call(job, "PATCH", &format!("{}/records", timeline(job)), &json!({"value": records}).to_string()).map(drop)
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

fn on_the_wire(issues: &[Issue]) -> Value {
    let kind = |issue: &Issue| if issue.level == Level::Error { "error" } else { "warning" };
    issues.iter().map(|issue| json!({"type": kind(issue), "message": issue.message})).collect()
}
