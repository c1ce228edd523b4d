//! The routes that the runner's `configure` and `remove` commands call. ARC's controller shares some of them.

use serde_json::{Value, json};

use super::knobs::{Flow, Queue};
use super::model::{Model, NewRunner};
use super::server::{Answer, not_found, refusal};
use super::{ghes, locations, rest, scale_sets};
use crate::http::{Request, Response, items, text};
use crate::jwt;

const TENANT: &str = "tenant";

/// Serves `/api/v3/actions`: the call that picks the registration flow, and the admin flow's registration.
pub fn route_api(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    let body = request.json();
    let base = model.base_url.clone();
    rest::check_token(model, request, body["runner_event"] == "remove")?;
    let answer = match (request.method.as_str(), path) {
        ("POST", ["runner-registration"]) => json!({
            // The runner requires this URL to be on the same host as its `--url`.
            "url": format!("{}/pipelines/", model.site_url),
            "token_schema": "OAuthAccessToken",
            "token": jwt::for_subject(TENANT),
            "use_v2_flow": model.knobs.flow == Flow::Admin,
            // GitHub has no such field. It gives the stand-in an RSA key, since generating one at each `configure`
            // would be slow.
            "rig_key": model.jit_key,
        }),
        ("POST", ["runners", "register"]) => {
            let replaces = body["runner_id"].as_u64().map(|id| id.to_string());
            let id = register(model, &body, body["group_id"].as_u64(), replaces.as_deref())?;
            json!({"id": id, "name": body["name"], "authorization": {
                "authorization_url": format!("{base}/oauth/token"),
                "server_url": format!("{base}/broker/"),
                "client_id": model.runner(id).client_id,
            }})
        }
        _ => return Err(not_found()),
    };
    Ok(Response::with_json(200, answer))
}

/// Serves `/pipelines/_apis`: the location service, the runner groups, and the pipelines flow's registration.
pub fn route_pipelines(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    match (request.method.as_str(), path) {
        ("GET", ["connectionData"]) => Ok(Response::with_json(200, locations::connection_data(&model.site_url))),
        ("OPTIONS", []) => Ok(list(locations::options())),
        ("GET", ["distributedtask", "pools"]) => Ok(list(
            model
                .knobs
                .runner_groups
                .iter()
                .zip(1..)
                .map(|(name, id)| json!({"id": id, "name": name, "isInternal": id == 1, "isHosted": false})),
        )),
        (_, ["distributedtask", "pools", pool, "agents", id @ ..]) => {
            check_tenant(request)?;
            route_agents(model, request, pool, id.first().copied())
        }
        _ => Err(not_found()),
    }
}

/// Checks that the request has the token that `runner-registration` gives out.
pub fn check_tenant(request: &Request) -> Result<(), Response> {
    let is_tenant = jwt::subject(request.authorization().1).as_deref() == Some(TENANT);
    is_tenant.then_some(()).ok_or_else(|| refusal(401, "Unauthorized").header("WWW-Authenticate", "Bearer"))
}

fn route_agents(model: &mut Model, request: &Request, pool: &str, id: Option<&str>) -> Answer {
    match (request.method.as_str(), id) {
        ("GET", None) => {
            let found = request.parameter("agentName").and_then(|n| model.named(n));
            Ok(list(found.map(|runner| scale_sets::describe_runner(model, runner))))
        }
        ("GET", Some(id)) => {
            let runner = rest::find(model, id);
            let runner = runner.map_err(|_| ghes::exception(404, "TaskAgentNotFoundException", "Runner not found"))?;
            Ok(Response::with_json(200, scale_sets::describe_runner(model, runner)))
        }
        ("POST", None) | ("PUT", Some(_)) => {
            let mut agent = request.json();
            let id = register(model, &agent, pool.parse().ok(), id)?;
            let base = &model.base_url;
            agent["id"] = id.into();
            agent["authorization"] = json!({
                "authorizationUrl": format!("{base}/oauth/token"),
                "clientId": model.runner(id).client_id,
            });
            agent["properties"] = match model.knobs.queue {
                Queue::Broker => json!({
                    "UseV2Flow": {"$type": "System.Boolean", "$value": true},
                    "ServerUrlV2": {"$type": "System.String", "$value": format!("{base}/broker/")},
                }),
                Queue::Ghes => json!({}),
            };
            Ok(Response::with_json(200, agent))
        }
        // ARC 0.14.2 removes some runners twice, and would retry a 404 without end. What GitHub answers has not been
        // seen, so a mock without scale sets gives the 404, and the supervisor is tested against that.
        ("DELETE", Some(id)) if !model.scale_sets.is_empty() && rest::find(model, id).is_err() => {
            Ok(Response::empty(204))
        }
        ("DELETE", Some(id)) => {
            let runner = rest::find(model, id)?;
            if model.says_busy(runner) {
                return Err(ghes::exception(400, "TaskAgentJobStillRunningException", &rest::still_busy(runner)));
            }
            model.delete(runner.id, if runner.scale_set.is_some() { "the controller" } else { "its token" });
            Ok(Response::empty(204))
        }
        _ => Err(not_found()),
    }
}

fn register(model: &mut Model, body: &Value, group_id: Option<u64>, replaces: Option<&str>) -> Result<u64, Response> {
    let name = body["name"].as_str();
    let name = name.ok_or_else(|| refusal(422, "name is required"))?;
    let replaces = match replaces {
        Some(id) => Some(rest::find(model, id)?.id),
        None if model.named(name).is_some() => return Err(rest::name_taken(name)),
        None => None,
    };
    let labels = items(&body["labels"]).iter();
    Ok(model.register(NewRunner {
        name: name.into(),
        ephemeral: body["ephemeral"] == true,
        labels: labels.map(|label| text(&label["name"]).into()).collect(),
        group_id: group_id.unwrap_or(1),
        replaces,
        public_key: Some(body["authorization"]["publicKey"].clone()),
    }))
}

pub fn list(values: impl IntoIterator<Item = Value>) -> Response {
    let values: Vec<_> = values.into_iter().collect();
    Response::with_json(200, json!({"count": values.len(), "value": values}))
}
