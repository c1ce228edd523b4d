//! The public REST API for runners, and the authentication and paging that the REST routes share. In the
//! admin flow the runner itself calls some of these routes.

use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value, json};

use super::model::{Model, NewRunner};
use super::rate_limits::spend_quota;
use super::server::{Answer, not_found, refusal};
use super::{RunnerRecord, app, jit, rest_runs};
use crate::http::{Request, Response, escape, items, text};

pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    let (scope, path) = match path {
        ["app", ..] | [.., "installation"] => return app::route(model, request, path),
        ["installation", "repositories"]
        | ["orgs", _, "repos"]
        | ["repos", _, _, "check-runs" | "git" | "pulls" | "deployments", ..]
        | ["repos", _, _, "actions", "runs" | "workflows", ..] => return rest_runs::route(model, request, path),
        ["repos", owner, repo, "actions", path @ ..] => (format!("{owner}/{repo}"), path),
        ["orgs", org, "actions", path @ ..] => (org.to_string(), path),
        ["enterprises", slug, "actions", path @ ..] => (format!("enterprises/{slug}"), path),
        _ => return Err(not_found()),
    };
    let method = request.method.as_str();
    let from_runner = request.authorization().0 == "remoteauth";
    if from_runner && method != "POST" {
        check_token(model, request, method == "DELETE")?;
    } else {
        check_pat(model, request, &scope)?;
        spend_quota(model)?;
    }
    match (method, path) {
        ("POST", ["runners", "registration-token"]) => Ok(mint(model, false)),
        ("POST", ["runners", "remove-token"]) => Ok(mint(model, true)),
        ("POST", ["runners", "generate-jitconfig"]) => generate_jit(model, &request.json(), &scope),
        ("GET", ["runners"]) => {
            let wanted = request.parameter("name");
            let runners =
                Vec::from_iter(model.registered().filter(|runner| wanted.is_none_or(|name| name == runner.name)));
            Ok(page(request, Some("runners"), &runners, |runner| describe(model, runner)))
        }
        ("GET", ["runners", id]) => Ok(Response::with_json(200, describe(model, find(model, id)?))),
        ("DELETE", ["runners", id]) => {
            let runner = find(model, id)?;
            if model.says_busy(runner) {
                return Err(refusal(422, &format!("Bad request - {}", still_busy(runner))));
            }
            model.delete(runner.id, if from_runner { "its token" } else { "REST" });
            Ok(Response::empty(204))
        }
        ("GET", ["runner-groups"]) => {
            let groups = model
                .knobs
                .runner_groups
                .iter()
                .zip(1..)
                .map(|(name, id)| json!({"id": id, "name": name, "default": id == 1, "is_hosted": false}));
            let mut response = page(request, Some("runner_groups"), &Vec::from_iter(groups), Value::clone);
            // GitHub's API description has no `Link` header for this call.
            response.headers.remove("link");
            Ok(response)
        }
        _ => Err(not_found()),
    }
}

/// Checks the request's registration or removal token.
pub fn check_token(model: &Model, request: &Request, removing: bool) -> Result<(), Response> {
    let token = model.tokens.get(request.authorization().1);
    match token.ok_or_else(not_found)? {
        token if removing && model.knobs.needs_removal_token && !token.for_removal => Err(not_found()),
        token if token.expired => Err(refusal(401, "Token expired.")),
        _ => Ok(()),
    }
}

/// Checks that the request has the personal token, or an installation token that covers `scope`.
pub fn check_pat(model: &Model, request: &Request, scope: &str) -> Result<(), Response> {
    if let Some((account, made)) = model.installation_tokens.get(request.authorization().1)
        && made.elapsed() >= model.knobs.token_spread
    {
        let covered = scope == account || scope.starts_with(&format!("{account}/"));
        return covered.then_some(()).ok_or_else(|| refusal(403, "Resource not accessible by integration"));
    }
    let pat = &model.knobs.pat;
    let accepted = match request.authorization() {
        // The runner sends its `--pat` as a password.
        (scheme, pair) if scheme == "basic" => {
            STANDARD.decode(pair).is_ok_and(|pair| pair.ends_with(format!(":{pat}").as_bytes()))
        }
        (scheme, token) => ["bearer", "token"].contains(&scheme.as_str()) && token == pat,
    };
    accepted.then_some(()).ok_or_else(|| refusal(401, "Bad credentials"))
}

pub fn find<'a>(model: &'a Model, id: &str) -> Result<&'a RunnerRecord, Response> {
    let found = id.parse::<usize>().ok().and_then(|id| model.record.runners.get(id.checked_sub(1)?));
    found.filter(|runner| !runner.deleted).ok_or_else(not_found)
}

pub fn still_busy(runner: &RunnerRecord) -> String {
    format!("Runner \"{}\" is still running a job", runner.name)
}

pub fn name_taken(name: &str) -> Response {
    refusal(409, &format!("Already exists - A runner with the name {name} already exists."))
}

fn mint(model: &mut Model, for_removal: bool) -> Response {
    let expiry = humantime::format_rfc3339_seconds(SystemTime::now() + Duration::from_secs(3600));
    let token = model.mint_token(for_removal);
    Response::with_json(201, json!({"token": token, "expires_at": expiry.to_string()}))
}

fn generate_jit(model: &mut Model, body: &Value, scope: &str) -> Answer {
    let name = text(&body["name"]);
    let labels = items(&body["labels"]);
    let group_id = body["runner_group_id"].as_u64();
    let Some(group_id) = group_id.filter(|_| !name.is_empty() && !labels.is_empty()) else {
        return Err(refusal(422, "name, runner_group_id and labels are required"));
    };
    if !(1..=model.knobs.runner_groups.len() as u64).contains(&group_id) {
        return Err(not_found());
    }
    if model.named(name).is_some() {
        return Err(name_taken(name));
    }
    let id = model.register(NewRunner {
        labels: labels.iter().map(|label| text(label).into()).collect(),
        group_id,
        ..NewRunner::named(name, true)
    });
    let work_folder = body["work_folder"].as_str().unwrap_or("_work");
    let answer = json!({
        "runner": describe(model, model.runner(id)),
        "encoded_jit_config": jit::config(model, id, scope, work_folder),
    });
    Ok(Response::with_json(201, answer))
}

fn describe(model: &Model, runner: &RunnerRecord) -> Value {
    let label = |(name, id)| json!({"id": id, "name": name, "type": "custom"});
    json!({
        "id": runner.id,
        "name": runner.name,
        "os": "Linux",
        "status": if runner.is_online() { "online" } else { "offline" },
        "busy": model.says_busy(runner),
        "ephemeral": runner.ephemeral,
        "runner_group_id": runner.group_id,
        "labels": runner.labels.iter().zip(1..).map(label).collect::<Value>(),
    })
}

/// The requested page of `all`, with a `Link` header if more pages follow. The body is an object that has the list
/// under `key`, or a bare list if there is no key.
pub fn page<T>(request: &Request, key: Option<&str>, all: &[T], describe: impl Fn(&T) -> Value) -> Response {
    let number = |name| request.parameter(name).and_then(|n| n.parse::<usize>().ok());
    let size = number("per_page").unwrap_or(30).clamp(1, 100);
    let page = number("page").unwrap_or(1).max(1);
    let last = all.len().div_ceil(size);
    let shown: Value = all.chunks(size).nth(page - 1).unwrap_or_default().iter().map(describe).collect();
    let body = match key {
        Some(key) => json!({"total_count": all.len(), key: shown}),
        None => shown,
    };
    let response = Response::with_json(200, body);
    if page >= last {
        return response;
    }
    let host = request.headers.get("host").map_or("", String::as_str);
    let filters = request.query.iter().filter(|(name, _)| !name.ends_with("page"));
    let filters: String = filters.map(|(name, value)| format!("{name}={}&", escape(value))).collect();
    let url = format!("http://{host}{}?{filters}per_page={size}&page=", request.path);
    let next = page + 1;
    response.header("Link", format!("<{url}{next}>; rel=\"next\", <{url}{last}>; rel=\"last\""))
}
