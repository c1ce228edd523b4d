//! What both message flows share: a Listener's access token, its session, and its long poll for messages.

use std::time::Instant;

use serde_json::{Value, json};

use super::ghes::{self, pool};
use super::knobs::DeletedAnswer;
use super::model::Model;
use super::server::{Answer, refusal};
use super::{Event, Queue, RunnerRecord, Shared, broker};
use crate::http::{Request, Response, parse_form};
use crate::jwt;

/// What a message tells a Listener. A job is identified by its index in the verdict's jobs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notification {
    Update,
    Cancellation(usize),
    Job(usize),
}

/// Serves the OAuth endpoint, which gives a registered runner an access token.
pub fn grant_access(model: &Model, request: &Request) -> Answer {
    let form = parse_form(&request.body);
    let client = form.get("client_assertion").and_then(|a| jwt::subject(a));
    let client = client.unwrap_or_default();
    // A deleted runner with an open session still gets a token, so that it learns of the deletion from its poll.
    let poll_tells = model.knobs.deleted_answer != DeletedAnswer::Unauthorized;
    let known = model
        .record
        .runners
        .iter()
        .any(|runner| runner.client_id == client && (!runner.deleted || (runner.is_online() && poll_tells)));
    if !known {
        let description = format!("Registration {client} was not found.");
        let body = json!({"error": "invalid_client", "error_description": description});
        return Err(Response::with_json(400, body));
    }
    let token = jwt::for_subject(&client);
    let body = json!({"access_token": token, "token_type": "JWT", "expires_in": 3000});
    Ok(Response::with_json(200, body))
}

/// Opens a session for the runner `id`, and returns the session's id.
pub fn open(model: &mut Model, id: u64, queue: Queue) -> Result<String, Response> {
    if model.runner(id).is_online() && !model.knobs.replaces_sessions {
        let message = "A session for this runner already exists.";
        return Err(match queue {
            Queue::Broker => refusal(409, message),
            Queue::Ghes => ghes::exception(409, "TaskAgentSessionConflictException", message),
        });
    }
    model.end_session(id);
    let session = jwt::guid();
    model.runner_mut(id).session = Some(session.clone());
    let runner = model.runner(id).name.clone();
    model.log(Event::SessionCreated { runner });
    Ok(session)
}

/// Waits until there is a message for the Listener or the poll times out, and returns the response. If the client
/// leaves first, returns `None` and uses up no message. `rules_seen` is the number of faults that existed when the poll
/// arrived. A matching fault that is injected later ends the poll early, so that the fault applies to the next poll.
pub fn long_poll(
    shared: &Shared,
    request: &Request,
    queue: Queue,
    rules_seen: usize,
    gone: &dyn Fn() -> bool,
) -> Option<Response> {
    let deadline = shared.0.update(|model| {
        if let Ok(id) = session_holder(model, request, queue) {
            model.runner_mut(id).listening = !model.runner(id).deleted;
        }
        Instant::now() + model.knobs.poll_length
    });
    let has_new_fault = |model: &Model| {
        let aliases = ghes::aliases(model, request);
        model.rules[rules_seen..].iter().any(|rule| rule.applies_to(request, aliases))
    };
    shared.0.wait_until(deadline, |model| {
        let has_answer = session_holder(model, request, queue).map_or(true, |id| {
            pool::missed(model, request, id).is_some() || next_notification(model, request, id).is_some()
        });
        has_answer || model.closed || has_new_fault(model) || gone()
    });
    shared.0.update(|model| {
        (!gone()).then(|| match session_holder(model, request, queue) {
            Ok(_) if has_new_fault(model) => Response::empty(202),
            Ok(id) => next_message(model, request, queue, id),
            Err(refusal) => refusal,
        })
    })
}

fn next_notification(model: &Model, request: &Request, id: u64) -> Option<Notification> {
    let job = model.next_job_for(id).filter(|_| request.parameter("status") != Some("Busy"));
    let cancellation = model.runner(id).cancellations.front().copied();
    model
        .update_due
        .then_some(Notification::Update)
        .or(cancellation.map(Notification::Cancellation))
        .or(job.map(Notification::Job))
}

fn next_message(model: &mut Model, request: &Request, queue: Queue, id: u64) -> Response {
    if let Some(missed) = pool::missed(model, request, id) {
        return pool::message(model, id, missed);
    }
    let Some(notification) = next_notification(model, request, id) else {
        return Response::empty(202);
    };
    match notification {
        Notification::Update => model.update_due = false,
        Notification::Cancellation(_) => _ = model.runner_mut(id).cancellations.pop_front(),
        Notification::Job(index) => model.assign(index, id),
    }
    match queue {
        Queue::Broker => broker::send(model, notification),
        Queue::Ghes => pool::send(model, id, notification),
    }
}

/// The body of a `JobCancellation` message.
pub fn cancellation(model: &Model, index: usize) -> Value {
    json!({"jobId": model.record.jobs[index].id, "timeout": "00:05:00"})
}

/// The runner whose access token the request carries, even if that runner was deleted.
pub fn token_holder<'a>(model: &'a Model, request: &Request) -> Option<&'a RunnerRecord> {
    let client = jwt::subject(request.authorization().1)?;
    model.record.runners.iter().find(|runner| runner.client_id == client)
}

pub fn unauthorized(queue: Queue) -> Response {
    match queue {
        Queue::Broker => refusal(401, "Unauthorized"),
        // The runner's GHES client fetches a token only after this challenge.
        Queue::Ghes => refusal(401, "Unauthorized").header("WWW-Authenticate", "Bearer"),
    }
}

/// The id of the runner that made the request, or the error for an unknown or deleted runner.
pub fn caller(model: &Model, request: &Request, queue: Queue) -> Result<u64, Response> {
    let runner = token_holder(model, request).ok_or_else(|| unauthorized(queue))?;
    match (model.knobs.deleted_answer, queue) {
        _ if !runner.deleted => Ok(runner.id),
        (DeletedAnswer::Silent, _) => Ok(runner.id),
        (DeletedAnswer::Unauthorized, _) => Err(unauthorized(queue)),
        (DeletedAnswer::NotFound, Queue::Broker) => Err(broker::error(404, "RunnerNotFound", "Runner not found")),
        (DeletedAnswer::NotFound, Queue::Ghes) => {
            Err(ghes::exception(404, "TaskAgentNotFoundException", "Runner not found"))
        }
    }
}

/// Like [`caller`], but the request must also name the runner's current session.
fn session_holder(model: &Model, request: &Request, queue: Queue) -> Result<u64, Response> {
    let id = caller(model, request, queue)?;
    match (model.runner(id).session.as_deref(), queue) {
        (Some(session), _) if request.parameter("sessionId") == Some(session) => Ok(id),
        (_, Queue::Broker) => Err(broker::error(400, "RunnerSessionInvalid", "Session is invalid")),
        (_, Queue::Ghes) => Err(ghes::exception(404, "TaskAgentSessionExpiredException", "The session has expired.")),
    }
}
