//! The mock's HTTP server: it records each request, applies the injected faults, and passes the request to its route.

use std::net::TcpListener;
use std::thread;
use std::time::{Duration, Instant};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::json;

use super::faults::{self, Effect, LATCH_PATH};
use super::model::Model;
use super::verdict::{self, Alias};
use super::{
    Call, GitHub, Queue, Shared, broker, control, ghes, rate_limits, registration, rest, run_service, scale_sets,
    session,
};
use crate::http::server::{Gone, Reply, accepted, serve};
use crate::http::{Request, Response, split_url};

/// How often the mock's timers are applied. Each tick wakes every waiting thread, which is also how a long poll notices
/// that its client has left.
const TICK: Duration = Duration::from_millis(50);

/// A route's response. An error response is an `Err`, so that `?` ends a route early.
pub type Answer = Result<Response, Response>;

pub fn refusal(status: u16, message: &str) -> Response {
    Response::with_json(status, json!({"message": message, "status": status.to_string()}))
}

pub fn not_found() -> Response {
    refusal(404, "Not Found")
}

pub fn segments(request: &Request) -> Vec<&str> {
    request.path.split('/').filter(|segment| !segment.is_empty()).collect()
}

pub fn start(listener: TcpListener, shared: &Shared) {
    let clock = shared.clone();
    thread::spawn(move || {
        while !clock.0.wait_until(Instant::now() + TICK, |m| m.closed) {
            clock.0.update(Model::tick);
        }
    });
    let (accepting, serving) = (shared.clone(), shared.clone());
    let sockets = accepted(listener).take_while(move |_| !accepting.0.lock().closed);
    serve(sockets, None, move |request, gone| reply(&serving, request, gone));
}

fn reply(shared: &Shared, mut request: Request, gone: Gone) -> Reply {
    let tls = (request.method == "CONNECT").then(|| shared.0.lock().knobs.tls.clone()).flatten();
    if let Some(tls) = tls {
        let login = shared.0.lock().knobs.proxy_login.clone();
        let wanted = login.map(|login| format!("Basic {}", STANDARD.encode(login)));
        if wanted.is_some() && wanted.as_ref() != request.headers.get("proxy-authorization") {
            return Reply::Answer(Response::empty(407).header("Connection", "close"));
        }
        return Reply::Tunnel(tls);
    }
    // github.com and ghe.com serve the REST API on an `api.` host, whereas GHES serves it under this path.
    if request.headers.get("host").is_some_and(|host| host.starts_with("api.")) {
        request.path.insert_str(0, "/api/v3");
    }
    handle(shared, &request, gone)
        .map_or(Reply::HangUp, |response| Reply::Answer(response.header("X-GitHub-Request-Id", "RIG")))
}

/// Records the call and produces its response. `None` means that the connection is closed with no response.
fn handle(shared: &Shared, request: &Request, gone: Gone) -> Option<Response> {
    if let Some(command) = request.path.strip_prefix("/_control/") {
        return Some(control::route(shared, request, command).unwrap_or_else(|refusal| refusal));
    }
    if request.path.starts_with(LATCH_PATH) {
        return answer_through_faults(shared, request, &[], gone);
    }
    let aliases = ghes::aliases(&shared.0.lock(), request);
    let index = shared.0.update(|model| {
        model.record.calls.push(Call {
            at: Instant::now(),
            method: request.method.clone(),
            path: request.path.clone(),
            query: request.query.clone(),
            headers: request.headers.clone(),
            status: None,
            aliases,
        });
        model.record.calls.len() - 1
    });
    let latency = shared.0.lock().knobs.latency;
    thread::sleep(latency);
    let response = answer_through_faults(shared, request, aliases, gone)?;
    shared.0.update(|model| {
        model.record.calls[index].status = Some(response.status);
        let line = format!("{} {} {}", request.method, request.path, response.status);
        model.timeline.note("http", line);
    });
    let return_latency = shared.0.lock().knobs.return_latency;
    thread::sleep(return_latency);
    Some(response)
}

fn answer_through_faults(shared: &Shared, request: &Request, aliases: &[Alias], gone: Gone) -> Option<Response> {
    let queue = if request.path.starts_with("/pipelines/") { Queue::Ghes } else { Queue::Broker };
    let is_poll = verdict::matches("GET", "/broker/message", (&request.method, &request.path), aliases);
    let (claimed, rules_seen) =
        shared.0.update(|model| (faults::claim(&mut model.rules, request, aliases), model.rules.len()));
    let hit = |rule: usize, doing: &str| {
        shared.0.update(|model| {
            model.rules[rule].hits += 1;
            let line = format!("{} {}: {doing}", request.method, request.path);
            model.timeline.note("http", line);
        });
    };
    let wait_at_gate = |rule: usize| shared.0.wait(|m| m.closed || m.rules[rule].cleared);

    let mut injected = None;
    let mut answer_gates = Vec::new();
    for (rule, effect) in claimed {
        match effect {
            Effect::Answer(response) => {
                hit(rule, "injecting an answer");
                injected = Some(response);
            }
            Effect::Refusal { broker, ghes } => {
                hit(rule, "injecting a refusal");
                injected = Some(if queue == Queue::Ghes { ghes } else { broker });
            }
            Effect::Delay(delay) => {
                hit(rule, "delaying");
                shared.0.wait_until(Instant::now() + delay, |m| m.closed);
            }
            Effect::Silence => {
                hit(rule, "never answering");
                shared.0.wait(|model| model.closed || gone());
                return None;
            }
            Effect::HoldRequest => {
                hit(rule, "holding the request");
                shared.0.wait(|model| model.closed || model.rules[rule].cleared || gone());
                if gone() {
                    shared.timeline().note("http", format!("{} {}: the client has left", request.method, request.path));
                }
                wait_at_gate(rule);
            }
            Effect::HoldAnswer => answer_gates.push(rule),
            Effect::Change(change) => {
                shared.0.update(|model| change.0(&mut model.runs));
                hit(rule, "changing the runs");
            }
        }
    }
    let response = match injected {
        Some(response) => response,
        None if is_poll => session::long_poll(shared, request, queue, rules_seen, gone)?,
        None => match request.path.strip_prefix(scale_sets::QUEUE_PATH).filter(|_| request.method == "GET") {
            Some(id) => scale_sets::long_poll(shared, request, id, gone),
            None => shared.0.update(|model| route(model, request)),
        }
        .unwrap_or_else(|refusal| refusal),
    };
    for rule in answer_gates {
        hit(rule, "holding the answer");
        wait_at_gate(rule);
    }
    (!shared.0.lock().closed).then_some(response)
}

fn route(model: &mut Model, request: &Request) -> Answer {
    if let Some(host) = &request.proxied_host
        && ![&model.site_url, &model.base_url].iter().any(|url| split_url(url).is_some_and(|(ours, _)| ours == host))
    {
        return Err(refusal(502, "The mock is a proxy for itself only"));
    }
    let path = segments(request);
    match path.as_slice() {
        ["api", "v3", "actions", path @ ..] => registration::route_api(model, request, path),
        ["api", "v3", path @ ..] => {
            let response = rest::route(model, request, path).unwrap_or_else(|refusal| refusal);
            Ok(rate_limits::with_headers(model, response))
        }
        ["pipelines", "_apis", "distributedtask", "pools", _, "sessions" | "messages" | "jobrequests", ..] => {
            ghes::pool::route(model, request, &path[5..])
        }
        ["pipelines", "_apis", "distributedtask", "packages", path @ ..] => Ok(ghes::pool::route_packages(model, path)),
        ["pipelines", _, "_apis", "distributedtask", "hubs", _, "plans", plan, path @ ..] => {
            ghes::plan::route(model, request, plan, path)
        }
        ["pipelines", "_apis", "runtime", path @ ..] => scale_sets::route(model, request, path),
        ["scale-set-queue", id, batch] => scale_sets::delete_batch(model, request, id, batch),
        ["pipelines", "_apis", path @ ..] => registration::route_pipelines(model, request, path),
        ["oauth", "token"] => session::grant_access(model, request),
        ["broker", path @ ..] => broker::route(model, request, path),
        ["run" | "results" | "blob", ..] => run_service::route(model, request, &path),
        ["_latch", _] => Ok(Response::empty(204)),
        _ if request.path == GitHub::PACKAGE_PATH => {
            Ok(Response { body: model.package.clone(), ..Response::empty(200) })
        }
        _ => Err(not_found()),
    }
}
