//! Runs the mock as a standalone server for pods of a real cluster, and serves the HTTP API that controls the mock. The
//! control API has no authentication. In the table, `?` marks an optional field.
//!
//! | `/_control/...` | Body | Answer |
//! |---|---|---|
//! | `POST jobs` | `name`, `runner`?, `scale_set`?, `container`?, `services`?: images, `environment`?, `steps`: scripts, or `{run, name?, if?, continue-on-error?}` | |
//! | `POST cancel`, `POST give-up` | `job` | |
//! | `POST token` | | `token` |
//! | `POST app-key` | | `key` |
//! | `POST expire` | | |
//! | `POST jit` | `name` | `config` |
//! | `POST delete` | `name` | |
//! | `POST knobs` | `flow`, `queue`, `busy_linger` and `latency` (seconds), `denies_busy`, `replaces_sessions` | |
//! | `POST faults` | `method`, `path`, `times`?, and `status`, `delay` (seconds), `silence` or `hold` | `id` |
//! | `POST clear` | `id` | |
//! | `GET verdict` | | `jobs`, `left_registered`, `listening`, `rest_calls`, `fault_hits`, `timeline` |
//!
//! To make `rig latch URL/_latch/NAME/` wait, inject a `hold` fault for the path `/_latch/NAME/`. The timeline says
//! when a client leaves a latch before it opens.

use std::io;
use std::net::{SocketAddr, TcpListener};
use std::time::Duration;

use serde_json::{Value, json};
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;

use super::faults::Effect;
use super::model::{Model, NewRunner};
use super::server::{Answer, not_found, refusal};
use super::{Fault, Flow, GitHub, Injected, Job, Knobs, Queue, Shared, Step, jit};
use crate::RsaKey;
use crate::http::{Request, Response, items, text};

/// Serves the mock at `address` until SIGTERM or SIGINT. Prints the mock's URL, and then each line of its timeline.
pub fn serve_standalone(address: SocketAddr, url: Option<String>) -> io::Result<()> {
    let mut signals = Signals::new([SIGTERM, SIGINT])?;
    let listener = TcpListener::bind(address)?;
    let address = listener.local_addr()?;
    let url = url.unwrap_or_else(|| match address.port() {
        80 => format!("http://{}", address.ip()),
        _ => format!("http://{address}"),
    });
    // The runner drops the port from `--url`, so on any port but 80 it can register only with the mock as its proxy.
    let site = if address.port() == 80 { &url } else { GitHub::URL };
    let model = Model::new(&url, site, jit::throwaway_key());
    model.timeline.follow(|_| true);
    println!("{url}");
    let _github = GitHub::serve(listener, model)?;
    signals.forever().next();
    Ok(())
}

pub(super) fn route(shared: &Shared, request: &Request, command: &str) -> Answer {
    let body = request.json();
    let answer = match (request.method.as_str(), command) {
        ("GET", "verdict") => verdict(&shared.0.lock()),
        ("POST", "faults") => {
            let method = body["method"].as_str().unwrap_or("*");
            let injected = Injected::new(shared, method, text(&body["path"]), fault(&body)?);
            json!({"id": injected.index})
        }
        ("POST", _) => shared.0.update(|model| change(model, command, &body))?,
        _ => return Err(not_found()),
    };
    Ok(Response::with_json(200, answer))
}

fn change(model: &mut Model, command: &str, body: &Value) -> Result<Value, Response> {
    match command {
        "token" => return Ok(json!({"token": model.mint_token(false)})),
        "app-key" => return Ok(json!({"key": RsaKey::shared().pkcs1_pem()})),
        "jit" => {
            let id = model.register(NewRunner::named(text(&body["name"]), true));
            return Ok(json!({"config": jit::config(model, id, GitHub::REPO, "_work")}));
        }
        "jobs" => model.queue(job(body)),
        "cancel" => model.cancel(text(&body["job"])),
        "give-up" => model.end_job(text(&body["job"])),
        "expire" => model.expire_tokens(),
        "delete" => {
            let id = model.named(text(&body["name"])).ok_or_else(not_found)?.id;
            model.delete(id, "the test");
        }
        "knobs" => {
            for (name, value) in body.as_object().into_iter().flatten() {
                set_knob(&mut model.knobs, name, value)
                    .ok_or_else(|| refusal(400, &format!("cannot set {name} to {value}")))?;
            }
        }
        "clear" => {
            let rule = body["id"].as_u64().and_then(|id| model.rules.get_mut(id as usize));
            rule.ok_or_else(not_found)?.cleared = true;
        }
        _ => return Err(not_found()),
    }
    Ok(json!({}))
}

fn job(body: &Value) -> Job {
    let mut job = Job::new(body["name"].as_str().unwrap_or("build"));
    job.runner = body["runner"].as_str().map(String::from);
    job.scale_set = body["scale_set"].as_str().map(String::from);
    job.container = body["container"].as_str().map(String::from);
    job.services = items(&body["services"]).iter().map(|image| text(image).into()).collect();
    job.has_environment = body["environment"].is_string();
    for (step, number) in items(&body["steps"]).iter().zip(1..) {
        let name = step["name"].as_str().map_or(format!("step{number}"), String::from);
        let plain = Step::new(name, step.as_str().unwrap_or(text(&step["run"])));
        job.steps.push(Step {
            condition: step["if"].as_str().unwrap_or("success()").into(),
            continue_on_error: step["continue-on-error"] == true,
            ..plain
        });
    }
    job
}

fn seconds(value: &Value) -> Option<Duration> {
    Duration::try_from_secs_f64(value.as_f64()?).ok()
}

fn set_knob(knobs: &mut Knobs, name: &str, value: &Value) -> Option<()> {
    match (name, text(value)) {
        ("flow", "admin") => knobs.flow = Flow::Admin,
        ("flow", "pipelines") => knobs.flow = Flow::Pipelines,
        ("queue", "broker") => knobs.queue = Queue::Broker,
        ("queue", "ghes") => knobs.queue = Queue::Ghes,
        ("busy_linger", _) => knobs.busy_linger = seconds(value)?,
        ("latency", _) => knobs.latency = seconds(value)?,
        ("denies_busy", _) => knobs.denies_busy = value.as_bool()?,
        ("replaces_sessions", _) => knobs.replaces_sessions = value.as_bool()?,
        _ => return None,
    }
    Some(())
}

fn fault(body: &Value) -> Result<Fault, Response> {
    let fault = match (body["status"].as_u64(), seconds(&body["delay"])) {
        (Some(status @ 200..600), _) => Fault::status(status as u16),
        (_, Some(delay)) => Fault::delay(delay),
        _ if body["silence"] == true => Fault::silence(),
        _ if body["hold"] == true => Effect::HoldRequest.into(),
        _ => return Err(refusal(400, "a fault needs status, delay, silence or hold")),
    };
    Ok(fault.times(body["times"].as_u64().map_or(usize::MAX, |n| n as usize)))
}

fn verdict(model: &Model) -> Value {
    let record = &model.record;
    let jobs = record.jobs.iter().map(|job| {
        json!({
            "name": job.name, "attempt": job.attempt, "outcome": job.outcome.to_string(), "steps": job.steps, "log": job.log,
            "stop_annotations": job.stop_annotations(), "summary": job.summary,
        })
    });
    let listening = record.runners.iter().filter(|runner| runner.listening);
    let rest_calls = record.rest_calls().into_iter();
    json!({
        "jobs": jobs.collect::<Value>(),
        "left_registered": record.left_registered(),
        "listening": listening.map(|runner| runner.name.as_str()).collect::<Value>(),
        "rest_calls": rest_calls.map(|c| format!("{} {}", c.method, c.path)).collect::<Value>(),
        "fault_hits": model.rules.iter().map(|rule| rule.hits).collect::<Value>(),
        "timeline": model.timeline.to_string(),
    })
}
