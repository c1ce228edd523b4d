//! The GHES routes for a runner pool, which the Listener calls: its session, its messages, the job request by which it
//! holds a job, and update packages.

use serde_json::{Value, json};

use super::{SessionKey, exception};
use crate::github::job_message::{end_of_lease, job_message};
use crate::github::model::Model;
use crate::github::server::{Answer, not_found};
use crate::github::session::{self, Notification};
use crate::github::{GitHub, Outcome, Queue};
use crate::http::{Request, Response};

/// A message that was sent and not yet deleted.
#[derive(Clone, Debug)]
pub struct SentMessage {
    id: u64,
    pub notification: Notification,
}

pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    let caller = |model: &Model| session::caller(model, request, Queue::Ghes);
    match (request.method.as_str(), path) {
        ("POST", ["sessions"]) => {
            let id = caller(model)?;
            let session = session::open(model, id, Queue::Ghes)?;
            let key = SessionKey::random();
            let wrapped = key.for_runner(&model.runner(id).public_key);
            model.runner_mut(id).session_key = key;
            let body = json!({
                "sessionId": session, "ownerName": request.json()["ownerName"],
                "encryptionKey": wrapped, "useFipsEncryption": true,
            });
            Ok(Response::with_json(200, body))
        }
        ("DELETE", ["sessions", _]) => {
            model.end_session(caller(model)?);
            Ok(Response::empty(204))
        }
        ("DELETE", ["messages", number]) => {
            model.runner_mut(caller(model)?).undeleted.retain(|sent| sent.id.to_string() != *number);
            Ok(Response::empty(204))
        }
        (_, ["jobrequests", number]) => route_job_request(model, request, number),
        _ => Err(not_found()),
    }
}

fn route_job_request(model: &mut Model, request: &Request, number: &str) -> Answer {
    let runner = session::token_holder(model, request).ok_or_else(|| session::unauthorized(Queue::Ghes))?.id;
    let index = requested_job(model, number).filter(|index| model.record.jobs[*index].runner_id == Some(runner));
    let index = index.ok_or_else(job_not_found)?;
    match (request.method.as_str(), model.record.jobs[index].outcome, request.json()["result"].as_str()) {
        ("GET", ..) | ("PATCH", Outcome::Stranded, None) => {}
        ("PATCH", Outcome::Queued, None) => model.acquire(index),
        ("PATCH", Outcome::Queued | Outcome::Stranded, Some(result)) => {
            super::plan::complete(model, index, result, &Value::Null)
        }
        _ => return Err(job_not_found()),
    }
    let result = match model.record.jobs[index].outcome {
        Outcome::Queued | Outcome::Stranded => None,
        Outcome::Succeeded => Some("succeeded"),
        Outcome::Failed => Some("failed"),
        Outcome::Cancelled => Some("canceled"),
    };
    Ok(Response::with_json(200, json!({"requestId": index + 1, "lockedUntil": end_of_lease(), "result": result})))
}

/// The index of the job with this request id. Request ids count the jobs from 1.
pub fn requested_job(model: &Model, number: &str) -> Option<usize> {
    number.parse::<usize>().ok()?.checked_sub(1).filter(|index| *index < model.record.jobs.len())
}

pub fn job_not_found() -> Response {
    exception(404, "TaskAgentJobNotFoundException", "The job request was not found.")
}

/// The first undeleted message that was sent to an earlier poll and is newer than this poll's `lastMessageId`.
pub fn missed<'a>(model: &'a Model, request: &Request, runner: u64) -> Option<&'a SentMessage> {
    let last = request.parameter("lastMessageId").and_then(|id| id.parse().ok()).unwrap_or(0);
    model.runner(runner).undeleted.iter().find(|sent| sent.id > last)
}

pub fn send(model: &mut Model, runner: u64, notification: Notification) -> Response {
    let sent = SentMessage { id: model.next_message_id(), notification };
    model.runner_mut(runner).undeleted.push(sent.clone());
    message(model, runner, &sent)
}

pub fn message(model: &Model, runner: u64, sent: &SentMessage) -> Response {
    let (kind, body) = match sent.notification {
        Notification::Update => ("AgentRefresh", json!({"agentId": runner, "targetVersion": GitHub::NEXT_VERSION})),
        Notification::Cancellation(index) => ("JobCancellation", session::cancellation(model, index)),
        Notification::Job(index) => ("PipelineAgentJobRequest", job_message(model, index, Queue::Ghes)),
    };
    Response::with_json(200, model.runner(runner).session_key.message(sent.id, kind, &body))
}

/// Serves the routes below `packages`. The list of packages is empty, so that no runner warns that it is out of date.
pub fn route_packages(model: &Model, path: &[&str]) -> Response {
    let [kind, platform, version] = path else {
        return Response::with_json(200, json!({"count": 0, "value": []}));
    };
    let parts: Vec<Value> = version.split('.').map(|part| part.parse::<u32>().ok().into()).collect();
    let package = json!({
        "type": kind, "platform": platform,
        "version": {"major": parts.first(), "minor": parts.get(1), "patch": parts.get(2)},
        "downloadUrl": format!("{}{}", model.base_url, GitHub::PACKAGE_PATH),
    });
    Response::with_json(200, package)
}
