//! The message flow of GitHub Enterprise Server, in which a message is the job itself and there is no call to acquire.
//!
//! The wire format is what the runner's client code accepts. The server's behaviour is assumed: a job counts as
//! acquired at its first renewal, and as reported by its `JobCompleted` event or by the Listener's record of a crashed
//! Worker.
//!
//! A runner uses this flow when its `.runner` has no `UseV2Flow`. With [`Queue::Ghes`](super::Queue::Ghes), a JIT
//! config leaves out `UseV2Flow` and `ServerUrlV2`, and a registration's answer has empty `properties`.
//!
//! # The pool
//!
//! Below `{ServerUrl}_apis/distributedtask/pools/{PoolId}/`, with the runner's OAuth token:
//!
//! | Call | Body | Answer | Also known as |
//! |---|---|---|---|
//! | `POST sessions` | `ownerName` | `sessionId`, `encryptionKey` | `POST /broker/session` |
//! | `DELETE sessions/{sessionId}` | | 204 | `DELETE /broker/session` |
//! | `GET messages?sessionId&status&lastMessageId` | | 202, or `messageId`, `messageType`, `iv`, `body` | `GET /broker/message` |
//! | `DELETE messages/{messageId}?sessionId` | | 204 | `POST /broker/acknowledge` |
//! | `PATCH jobrequests/{requestId}` | `requestId` | `requestId`, `lockedUntil` | `POST /run/renewjob`; the first also `POST /run/acquirejob` |
//! | `PATCH jobrequests/{requestId}` | `result` | the same | `POST /run/completejob` |
//! | `GET jobrequests/{requestId}` | | the same, and `result` once there is one | |
//!
//! The real runner makes its first call with no token, and is answered 401 with `WWW-Authenticate: Bearer`.
//!
//! Faults, holds and `calls_to` match a call by its own path and by the names in the last column.
//!
//! `encryptionKey` is `{encrypted, value}`, with the value in base64. The value is encrypted with the runner's RSA key,
//! or is in the clear for a runner that has no key, such as the stand-in. [`decrypt_message`] reads a message with a
//! key that is in the clear.
//!
//! A message is sent again until it is deleted, or until a poll's `lastMessageId` reaches its id. The Listener deletes
//! a job's message after it has begun to dispatch the job. A poll with `status=Busy` is given no job.
//!
//! | `messageType` | Body |
//! |---|---|
//! | `PipelineAgentJobRequest` | What `acquirejob` answers, but with `requestId`, `plan.scopeIdentifier` and `plan.planType`, and no results endpoint |
//! | `JobCancellation` | `jobId`, `timeout` |
//! | `AgentRefresh` | `agentId`, `targetVersion`. `GET {ServerUrl}_apis/distributedtask/packages/agent/linux-x64/{targetVersion}` then gives `downloadUrl` |
//!
//! A refusal is `{typeKey, typeName, message, errorCode}`:
//!
//! | Status and `typeKey` | When |
//! |---|---|
//! | 409 `TaskAgentSessionConflictException` | The runner has a session already |
//! | 404 `TaskAgentSessionExpiredException` | The poll's session is not the runner's |
//! | 404 `TaskAgentNotFoundException` | The runner was deleted |
//! | 404 `TaskAgentJobNotFoundException` | The job has ended, or is no longer this runner's |
//! | 403 `AccessDeniedException`, with `errorCode` 1 | The runner's version is too old |
//!
//! # The plan
//!
//! Below `{url}{scopeIdentifier}/_apis/distributedtask/hubs/{planType}/plans/{planId}/`, where `url` is that of the
//! job's `SystemVssConnection`. The plan, the timeline and the job's own record all have the job's id.
//!
//! | Call | Body | Answer |
//! |---|---|---|
//! | `PATCH timelines/{id}/records` | `value`: records, each merged into the one with its `id` | the same |
//! | `GET timelines/{id}` | | `id`, `records` |
//! | `POST timelines/{id}/records/{recordId}/feed` | Live lines, which are dropped | 204 |
//! | `PUT timelines/{id}/records/{recordId}/attachments/Checks.Step.Summary/{name}` | A step's summary | |
//! | `POST logs` | `path`: `logs\{recordId}` | `id` |
//! | `POST logs/{id}` | A page of the log. The job's own repeats its steps', and is dropped | |
//! | `POST events` | `name`: `JobCompleted`, `result` | 204, or 404 `TaskOrchestrationPlanTerminatedException` once the job has ended |
//!
//! A record has `id`, `type` (`Job` or `Task`), `name`, `order`, `state` (`completed` at last), `result` (`succeeded`,
//! `failed`, `canceled` or `skipped`) and `issues`, each `{type: "error" | "warning" | "notice", message, data}`.
//!
//! For a crashed Worker the Listener raises no event. It gets the timeline, and sends the job's record back completed
//! and failed, with an issue whose `data` is `{"_internal_telemetry": "WORKER_CRASH"}`. That update and the
//! `JobCompleted` event are both also known as `POST /run/completejob`.

mod cipher;
pub(super) mod plan;
pub(super) mod pool;
#[cfg(test)]
mod tests;

use serde_json::json;

pub(super) use cipher::SessionKey;
pub use cipher::decrypt_message;

use super::Outcome;
use super::model::Model;
use super::server::segments;
use super::verdict::Alias;
use crate::http::{Request, Response};

const COMPLETE: Alias = ("POST", "/run/completejob");
const RENEW: Alias = ("POST", "/run/renewjob");

/// The calls of the broker flow that correspond to this GHES request.
pub(super) fn aliases(model: &Model, request: &Request) -> &'static [Alias] {
    match (request.method.as_str(), segments(request).as_slice()) {
        ("POST", ["pipelines", .., "pools", _, "sessions"]) => &[("POST", "/broker/session")],
        ("DELETE", ["pipelines", .., "pools", _, "sessions", _]) => &[("DELETE", "/broker/session")],
        ("GET", ["pipelines", .., "pools", _, "messages"]) => &[("GET", "/broker/message")],
        ("DELETE", ["pipelines", .., "pools", _, "messages", _]) => &[("POST", "/broker/acknowledge")],
        ("PATCH", ["pipelines", .., "pools", _, "jobrequests", number]) => match pool::requested_job(model, number) {
            _ if request.json()["result"].is_string() => &[COMPLETE],
            Some(index) if model.record.jobs[index].outcome == Outcome::Queued => &[RENEW, ("POST", "/run/acquirejob")],
            _ => &[RENEW],
        },
        ("POST", ["pipelines", .., "plans", _, "events"]) => &[COMPLETE],
        ("PATCH", ["pipelines", .., "records"]) if plan::reports_a_crash(&request.json()) => &[COMPLETE],
        _ => &[],
    }
}

/// An error response from which the runner's client library rebuilds an exception of type `kind`.
pub(super) fn exception(status: u16, kind: &str, message: &str) -> Response {
    // The runner reads `errorCode` only for this exception. The code 1 means that the runner's version is too old.
    let code = u8::from(kind == "AccessDeniedException");
    let name = format!("GitHub.DistributedTask.WebApi.{kind}, Sdk");
    Response::with_json(status, json!({"typeKey": kind, "typeName": name, "message": message, "errorCode": code}))
}
