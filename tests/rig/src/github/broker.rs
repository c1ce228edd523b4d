//! A Listener's access token, session and messages.

use std::time::Instant;

use serde_json::{Value, json};

use super::model::{DeletedAnswer, Model};
use super::server::{Answer, not_found, refusal};
use super::{Event, GitHub, Shared};
use crate::http::{Request, Response, parse_form};
use crate::jwt;

pub fn error(status: u16, kind: &str, message: &str) -> Response {
    let body = json!({
        "source": "actions-broker-listener",
        "statusCode": status,
        "errorKind": kind,
        "errorMessage": message,
    });
    Response::with_json(status, body)
}

pub fn grant_access(model: &Model, request: &Request) -> Answer {
    let form = parse_form(&request.body);
    let client = form.get("client_assertion").and_then(|a| jwt::subject(a));
    let client = client.unwrap_or_default();
    // A deleted runner with an open session is left to hear the news from the broker.
    let broker_tells = model.knobs.deleted_answer != DeletedAnswer::Unauthorized;
    let known = model
        .record
        .runners
        .iter()
        .any(|runner| runner.client_id == client && (!runner.deleted || (runner.is_online() && broker_tells)));
    if !known {
        let description = format!("Registration {client} was not found.");
        let body = json!({"error": "invalid_client", "error_description": description});
        return Err(Response::with_json(400, body));
    }
    let token = jwt::for_subject(&client);
    let body = json!({"access_token": token, "token_type": "JWT", "expires_in": 3000});
    Ok(Response::with_json(200, body))
}

pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    let id = caller(model, request)?;
    let answer = match (request.method.as_str(), path) {
        ("POST", ["session"]) => {
            if model.runner(id).is_online() && !model.knobs.replaces_sessions {
                return Err(refusal(409, "A session for this runner already exists."));
            }
            model.end_session(id);
            let session = jwt::guid();
            model.runner_mut(id).session = Some(session.clone());
            let runner = model.runner(id).name.clone();
            model.log(Event::SessionCreated { runner });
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

/// None if the client left first; it is then given nothing. A fault injected after the first
/// `rules_seen` ends the poll early, so that it meets the next one.
pub fn long_poll(shared: &Shared, request: &Request, rules_seen: usize, gone: &dyn Fn() -> bool) -> Option<Response> {
    let deadline = shared.0.update(|model| {
        if let Ok(id) = session_holder(model, request) {
            model.runner_mut(id).listening = !model.runner(id).deleted;
        }
        Instant::now() + model.knobs.poll_length
    });
    let job_for = |model: &Model, id| {
        let wants_job = request.parameter("status") == Some("Online");
        model.next_job_for(id).filter(|_| wants_job)
    };
    let overtaken = |model: &Model| model.rules[rules_seen..].iter().any(|r| r.applies_to(request));
    shared.0.wait_until(deadline, |model| {
        let has_news = session_holder(model, request)
            .map_or(true, |id| !model.runner(id).inbox.is_empty() || job_for(model, id).is_some());
        has_news || model.update_due || model.closed || overtaken(model) || gone()
    });
    shared.0.update(|model| {
        if gone() {
            return None;
        }
        let id = match session_holder(model, request) {
            Ok(_) if overtaken(model) => return Some(Response::empty(202)),
            Ok(id) => id,
            Err(refusal) => return Some(refusal),
        };
        if std::mem::take(&mut model.update_due) {
            let url = format!("{}{}", model.base_url, GitHub::PACKAGE_PATH);
            let body = json!({"target_version": GitHub::NEXT_VERSION, "download_url": url, "os": "linux-x64"});
            return Some(message(model, "RunnerRefresh", &body));
        }
        if let Some((kind, body)) = model.runner_mut(id).inbox.pop_front() {
            return Some(message(model, kind, &body));
        }
        let Some(index) = job_for(model, id) else {
            return Some(Response::empty(202));
        };
        model.assign(index, id);
        let body = json!({
            "runner_request_id": model.record.jobs[index].id,
            "run_service_url": format!("{}/run/", model.base_url),
            "should_acknowledge": true,
        });
        Some(message(model, "RunnerJobRequest", &body))
    })
}

fn message(model: &Model, kind: &str, body: &Value) -> Response {
    let id = model.record.calls.len();
    let message = json!({"messageId": id, "messageType": kind, "body": body.to_string()});
    Response::with_json(200, message)
}

fn caller(model: &Model, request: &Request) -> Result<u64, Response> {
    let client = jwt::subject(request.authorization().1).unwrap_or_default();
    let runner = model.record.runners.iter().find(|r| r.client_id == client);
    match (runner, model.knobs.deleted_answer) {
        (Some(runner), _) if !runner.deleted => Ok(runner.id),
        (Some(runner), DeletedAnswer::Silent) => Ok(runner.id),
        (Some(_), DeletedAnswer::NotFound) => Err(error(404, "RunnerNotFound", "Runner not found")),
        (Some(_), DeletedAnswer::Unauthorized) | (None, _) => Err(refusal(401, "Unauthorized")),
    }
}

fn session_holder(model: &Model, request: &Request) -> Result<u64, Response> {
    let id = caller(model, request)?;
    match model.runner(id).session.as_deref() {
        Some(session) if request.parameter("sessionId") == Some(session) => Ok(id),
        _ => Err(error(400, "RunnerSessionInvalid", "Session is invalid")),
    }
}
