//! The broker, which serves a Listener's session and messages on github.com. A job message only names a job, which the
//! Listener then acquires from the run service.

use serde_json::json;

use super::model::Model;
use super::server::{Answer, not_found};
use super::session::{self, Notification};
use super::{GitHub, Queue};
use crate::http::{Request, Response};

pub fn error(status: u16, kind: &str, message: &str) -> Response {
    let body = json!({
        "source": "actions-broker-listener",
        "statusCode": status,
        "errorKind": kind,
        "errorMessage": message,
    });
    Response::with_json(status, body)
}

pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    let id = session::caller(model, request, Queue::Broker)?;
    let answer = match (request.method.as_str(), path) {
        ("POST", ["session"]) => {
            let session = session::open(model, id, Queue::Broker)?;
            json!({"sessionId": session, "ownerName": request.json()["ownerName"]})
        }
        ("DELETE", ["session"]) => {
            model.end_session(id);
            json!({})
        }
        ("POST", ["acknowledge"]) => json!({}),
        _ => return Err(not_found()),
    };
    Ok(Response::with_json(200, answer))
}

pub fn send(model: &mut Model, notification: Notification) -> Response {
    let base = &model.base_url;
    let (kind, body) = match notification {
        Notification::Update => {
            let url = format!("{base}{}", GitHub::PACKAGE_PATH);
            ("RunnerRefresh", json!({"target_version": GitHub::NEXT_VERSION, "download_url": url, "os": "linux-x64"}))
        }
        Notification::Cancellation(index) => ("JobCancellation", session::cancellation(model, index)),
        Notification::Job(index) => {
            let (id, url) = (&model.record.jobs[index].id, format!("{base}/run/"));
            ("RunnerJobRequest", json!({"runner_request_id": id, "run_service_url": url, "should_acknowledge": true}))
        }
    };
    let message = json!({"messageId": model.next_message_id(), "messageType": kind, "body": body.to_string()});
    Response::with_json(200, message)
}
