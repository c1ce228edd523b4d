//! The runner's calls to github.com about a job: the run service, and the results service for logs and summaries.

use serde_json::{Value, json};

use super::{Assignment, Conclusion, StepResult};
use crate::http::client::{Cancel, NEVER, send};
use crate::http::{Response, text};
use crate::standin::client::Client;
use crate::standin::exception::Exception;

pub const JOB_NOT_FOUND: &str = "TaskOrchestrationJobNotFoundException";
pub const JOB_REFUSED: [&str; 3] =
    [JOB_NOT_FOUND, "TaskOrchestrationJobAlreadyAcquiredException", "TaskOrchestrationJobUnprocessableException"];
const REPORT_REFUSED: [&str; 2] = [JOB_NOT_FOUND, "VssUnauthorizedException"];

const SOURCE: &str = "RunServer";

pub fn acquire(client: &Client, service: &str, id: &str, cancelled: Cancel) -> Result<Value, Exception> {
    let (url, body) = (format!("{service}acquirejob"), json!({"jobMessageId": id}).to_string());
    client.retry(SOURCE, &JOB_REFUSED, cancelled, || {
        let response = client.send("POST", &url, &body, cancelled)?;
        let (name, words, detail) = match own_refusal(&response) {
            Some((404, detail)) => (JOB_REFUSED[0], "Job message not found", detail),
            Some((409, detail)) => (JOB_REFUSED[1], "Job message already acquired", detail),
            Some((422, detail)) => (JOB_REFUSED[2], "Unprocessable job", detail),
            _ => return outcome(&response, "get job message"),
        };
        Err(Exception::refusal(name, format!("{words} '{id}'. {detail}")))
    })
}

pub fn renew(job: &Assignment, cancelled: Cancel) -> Result<Value, Exception> {
    job.client.retry(SOURCE, &[JOB_NOT_FOUND], cancelled, || call(job, "renew", json!({}), cancelled))
}

/// Reports the job's result, in up to five attempts, each of which has the client's own retries.
pub fn report(job: &Assignment, result: Conclusion, steps: &[StepResult]) -> Result<Conclusion, Exception> {
    let log = &job.host.log;
    let step = |step: &StepResult| json!({"name": step.name, "conclusion": step.conclusion.on_the_wire(), "annotations": annotations(&step.errors)});
    let body = json!({"conclusion": result.on_the_wire(), "stepResults": steps.iter().map(step).collect::<Value>()});
    log.info("JobRunner", "Raising job completed against run service");
    let mut failures = Vec::new();
    for _ in 0..5 {
        let Err(exception) = complete(job, &body) else { return Ok(result) };
        let (id, number) = (job.id(), job.request_id());
        log.error(
            "JobRunner",
            &format!("Catch exception while attempting to complete job {id}, job request {number}."),
        );
        log.exception("JobRunner", &exception);
        let is_final = exception.is_any(&REPORT_REFUSED);
        failures.push(exception);
        if is_final {
            break;
        }
        job.host.delay(5.0, NEVER)?;
    }
    Err(Exception::aggregate(failures))
}

pub fn report_crash(job: &Assignment, output: &str) {
    let crash = Some(output.to_owned()).filter(|output| !output.is_empty());
    if let Err(exception) =
        complete(job, &json!({"conclusion": "failed", "annotations": annotations(crash.as_slice())}))
    {
        job.host.log.error("JobDispatcher", "Fail to raise job completion back to service.");
        job.host.log.exception("JobDispatcher", &exception);
    }
}

pub fn upload(job: &Assignment, step: &StepResult) {
    let results = job.variable("system.github.results_endpoint");
    let body = json!({"workflow_job_run_backend_id": job.id()}).to_string();
    for (kind, content) in [("Logs", &step.log), ("Summary", &step.summary)] {
        let url = format!("{results}twirp/results.services.receiver.Receiver/GetStep{kind}SignedBlobURL");
        if !content.is_empty()
            && let Ok(place) = send("POST", &url, "none", &body, NEVER)
        {
            let _ = send("PUT", text(&place.json()[format!("{}_url", kind.to_lowercase())]), "none", content, NEVER);
        }
    }
}

fn complete(job: &Assignment, body: &Value) -> Result<Value, Exception> {
    job.client.retry(SOURCE, &REPORT_REFUSED, NEVER, || call(job, "complete", body.clone(), NEVER))
}

fn call(job: &Assignment, verb: &str, mut body: Value, cancelled: Cancel) -> Result<Value, Exception> {
    body["jobId"] = job.id().into();
    let response = job.client.send("POST", &format!("{}{verb}job", job.service_url()), &body.to_string(), cancelled)?;
    match own_refusal(&response) {
        Some((404, detail)) => Err(Exception::refusal(JOB_NOT_FOUND, format!("Job not found: {}. {detail}", job.id()))),
        _ => outcome(&response, &format!("{verb} job")),
    }
}

/// The status and message of an error response from the run service itself, as opposed to a proxy in front of it.
fn own_refusal(response: &Response) -> Option<(u16, String)> {
    let body = response.json();
    (body["source"] == "actions-run-service").then(|| (response.status, text(&body["errorMessage"]).into()))
}

fn outcome(response: &Response, what: &str) -> Result<Value, Exception> {
    if response.is_success() {
        return Ok(response.json());
    }
    let body = String::from_utf8_lossy(&response.body);
    Err(Exception::plain(format!("Failed to {what}: Error: {}. {body}", response.reason())))
}

fn annotations(errors: &[String]) -> Value {
    errors.iter().map(|message| json!({"level": "failure", "message": message})).collect()
}
