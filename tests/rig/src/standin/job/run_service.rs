//! The runner's calls to github.com about a job: the run service, and the results service for logs and summaries.

use serde_json::{Value, json};

use super::{Assignment, Conclusion, Issue, Level, StepResult};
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
pub fn report(
    job: &Assignment,
    result: Conclusion,
    steps: &[StepResult],
    issues: &[Issue],
) -> Result<Conclusion, Exception> {
    let log = &job.host.log;
    let step = |step: &StepResult| json!({"name": step.name, "conclusion": step.conclusion.on_the_wire(), "annotations": annotations(&step.issues)});
    let results: Value = steps.iter().map(step).collect();
    let mut body = json!({"conclusion": result.on_the_wire(), "stepResults": results, "outputs": job.outputs(steps)});
    if job.variable("actions_send_job_level_annotations") == "true" {
        body["annotations"] = annotations(issues);
    }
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
    let crash = (!output.is_empty()).then(|| Issue::error(output));
    if let Err(exception) =
        complete(job, &json!({"conclusion": "failed", "annotations": annotations(crash.as_slice())}))
    {
        job.host.log.error("JobDispatcher", "Fail to raise job completion back to service.");
        job.host.log.exception("JobDispatcher", &exception);
    }
}

pub fn publish(job: &Assignment, steps: &[(usize, StepResult)]) {
    let results = |call: &str, mut body: Value| {
        body["workflow_job_run_backend_id"] = job.id().into();
        let url = format!("{}twirp/{call}", job.variable("system.github.results_endpoint"));
        send("POST", &url, "none", &body.to_string(), NEVER)
    };
    for (kind, content) in steps.iter().flat_map(|(_, step)| [("Logs", &step.log), ("Summary", &step.summary)]) {
        if !content.is_empty()
            && let Ok(place) =
                results(&format!("results.services.receiver.Receiver/GetStep{kind}SignedBlobURL"), json!({}))
        {
            let _ = send("PUT", text(&place.json()[format!("{}_url", kind.to_lowercase())]), "none", content, NEVER);
        }
    }
    let update = |(number, step): &(usize, StepResult)| {
        let conclusion = match step.conclusion {
            Conclusion::Succeeded => 2,
            Conclusion::Failed | Conclusion::Abandoned => 3,
            Conclusion::Canceled => 4,
            Conclusion::Skipped => 7,
        };
        json!({"external_id": step.id, "number": number, "name": step.name, "conclusion": conclusion})
    };
    let body = json!({"steps": steps.iter().map(update).collect::<Value>()});
    let _ = results("github.actions.results.api.v1.WorkflowStepUpdateService/WorkflowStepsUpdate", body);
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

fn annotations(issues: &[Issue]) -> Value {
    let level = |issue: &Issue| if issue.level == Level::Error { "failure" } else { "warning" };
    issues.iter().map(|issue| json!({"level": level(issue), "message": issue.message})).collect()
}
