//! The scale-set service, which ARC's controller and listener call.
//!
//! The wire format is what the client in actions/scaleset 0.4.0 accepts. GitHub does not document what the service does,
//! so that is assumed: a job is assigned to its scale set at once, and counts there until it has a result.

use std::time::Instant;

use serde_json::{Value, json};

use super::model::{Model, NewRunner};
use super::registration::{check_tenant, list};
use super::server::{Answer, not_found, refusal};
use super::{GitHub, JobRecord, Outcome, RunnerRecord, Shared, ghes, jit};
use crate::http::server::Gone;
use crate::http::{Request, Response, text};
use crate::jwt;

/// The path of a scale set's message queue, less the scale set's id.
pub const QUEUE_PATH: &str = "/scale-set-queue/";

pub struct ScaleSet {
    id: u64,
    /// What the controller sent, which the service gives back.
    spec: Value,
    deleted: bool,
    session: Option<String>,
    /// The id and type of each job message that has been put in a batch.
    announced: Vec<(String, &'static str)>,
    /// The batch of job messages that is sent again until the listener deletes it.
    batch: Option<Value>,
}

impl ScaleSet {
    fn name(&self) -> &str {
        text(&self.spec["name"])
    }
}

/// Serves `/pipelines/_apis/runtime`.
pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    check_tenant(request)?;
    match (request.method.as_str(), path) {
        ("GET", ["runnergroups"]) => {
            let groups = model.knobs.runner_groups.iter().zip(1..);
            let found = groups.filter(|(name, _)| request.parameter("groupName") == Some(name));
            Ok(list(found.map(|(name, id)| json!({"id": id, "name": name, "isDefaultGroup": id == 1}))))
        }
        ("GET", ["runnerscalesets"]) => {
            let found = request.parameter("name").and_then(|name| named(model, name));
            Ok(list(found.map(|set| describe(model, set))))
        }
        ("POST", ["runnerscalesets"]) => create(model, request.json()),
        (_, ["runnerscalesets", id, path @ ..]) => match find(model, id) {
            Ok(index) => route_set(model, request, index, path),
            Err(_) if request.method == "DELETE" => Ok(Response::empty(204)),
            Err(refusal) => Err(refusal),
        },
        _ => Err(not_found()),
    }
}

fn route_set(model: &mut Model, request: &Request, index: usize, path: &[&str]) -> Answer {
    let set = &mut model.scale_sets[index];
    let answer = match (request.method.as_str(), path) {
        ("GET", []) => describe(model, &model.scale_sets[index]),
        ("PATCH", []) => {
            for (key, value) in request.json().as_object().into_iter().flatten() {
                set.spec[key] = value.clone();
            }
            describe(model, &model.scale_sets[index])
        }
        ("DELETE", []) => {
            set.deleted = true;
            return Ok(Response::empty(204));
        }
        ("POST", ["generatejitconfig"]) => generate_jit(model, index, &request.json())?,
        // A new session replaces the old one, so that a listener that was killed does not lock its successor out.
        ("POST", ["sessions"]) => {
            set.session = Some(jwt::guid());
            describe_session(model, &model.scale_sets[index])
        }
        ("PATCH", ["sessions", id]) if set.session.as_deref() == Some(id) => {
            describe_session(model, &model.scale_sets[index])
        }
        ("DELETE", ["sessions", id]) => {
            set.session.take_if(|session| session == id);
            return Ok(Response::empty(204));
        }
        _ => return Err(not_found()),
    };
    Ok(Response::with_json(200, answer))
}

fn named<'a>(model: &'a Model, name: &str) -> Option<&'a ScaleSet> {
    model.scale_sets.iter().find(|set| !set.deleted && set.name() == name)
}

fn find(model: &Model, id: &str) -> Result<usize, Response> {
    let found = model.scale_sets.iter().position(|set| !set.deleted && id.parse() == Ok(set.id));
    found.ok_or_else(|| ghes::exception(404, "RunnerScaleSetNotFoundException", "There is no such scale set."))
}

fn create(model: &mut Model, spec: Value) -> Answer {
    let name = spec["name"].as_str().ok_or_else(|| refusal(422, "name is required"))?;
    if named(model, name).is_some() {
        return Err(ghes::exception(400, "RunnerScaleSetExistsException", "A scale set has that name already."));
    }
    let id = model.scale_sets.len() as u64 + 1;
    let set = ScaleSet { id, spec, deleted: false, session: None, announced: Vec::new(), batch: None };
    let answer = describe(model, &set);
    model.scale_sets.push(set);
    Ok(Response::with_json(200, answer))
}

fn generate_jit(model: &mut Model, index: usize, body: &Value) -> Result<Value, Response> {
    let name = text(&body["name"]);
    if model.named(name).is_some() {
        return Err(ghes::exception(409, "TaskAgentExistsException", "A runner has that name already."));
    }
    let id = model.register(NewRunner::named(name, true));
    model.runner_mut(id).scale_set = Some(model.scale_sets[index].name().into());
    let work_folder = body["workFolder"].as_str().filter(|folder| !folder.is_empty()).unwrap_or("_work");
    Ok(json!({
        "runner": describe_runner(model, model.runner(id)),
        "encodedJITConfig": jit::config(model, id, GitHub::REPO, work_folder),
    }))
}

fn describe(model: &Model, set: &ScaleSet) -> Value {
    let mut answer = set.spec.clone();
    answer["id"] = set.id.into();
    answer["runnerGroupName"] = "Default".into();
    answer["statistics"] = statistics(model, set);
    answer
}

fn describe_session(model: &Model, set: &ScaleSet) -> Value {
    json!({
        "sessionId": set.session,
        "runnerScaleSet": describe(model, set),
        "statistics": statistics(model, set),
        "messageQueueUrl": format!("{}{QUEUE_PATH}{}", model.base_url, set.id),
        "messageQueueAccessToken": set.session.as_deref().map(jwt::for_subject),
    })
}

/// A runner as the pipelines service lists it, to the runner's own `configure` and to the controller.
pub fn describe_runner(model: &Model, runner: &RunnerRecord) -> Value {
    let set = runner.scale_set.as_deref().and_then(|name| named(model, name));
    json!({
        "id": runner.id,
        "name": runner.name,
        "status": if runner.is_online() { "online" } else { "offline" },
        "runnerScaleSetId": set.map_or(0, |set| set.id),
    })
}

fn jobs<'a>(model: &'a Model, set: &'a ScaleSet) -> impl Iterator<Item = &'a JobRecord> {
    model.record.jobs.iter().filter(|job| job.definition.scale_set.as_deref() == Some(set.name()))
}

fn statistics(model: &Model, set: &ScaleSet) -> Value {
    let runners = || model.registered().filter(|runner| runner.scale_set.as_deref() == Some(set.name()));
    json!({
        "totalAssignedJobs": jobs(model, set).filter(|job| !job.outcome.is_reported()).count(),
        "totalRunningJobs": jobs(model, set).filter(|job| job.outcome == Outcome::Stranded).count(),
        "totalRegisteredRunners": runners().count(),
        "totalBusyRunners": runners().filter(|runner| model.says_busy(runner)).count(),
        "totalIdleRunners": runners().filter(|runner| runner.is_online() && !model.says_busy(runner)).count(),
    })
}

/// The steps in its jobs' lives that the listener has not been told of, each with the type of its message.
fn news<'a>(model: &'a Model, set: &'a ScaleSet) -> impl Iterator<Item = (&'a JobRecord, &'static str)> {
    let steps = jobs(model, set).flat_map(|job| {
        let started = job.runner_id.is_some() && job.outcome != Outcome::Queued;
        let steps = [("JobAssigned", true), ("JobStarted", started), ("JobCompleted", job.outcome.is_reported())];
        steps.into_iter().filter(|(_, reached)| *reached).map(move |(kind, _)| (job, kind))
    });
    steps.filter(|(job, kind)| !set.announced.iter().any(|(id, told)| *id == job.id && told == kind))
}

fn job_message(model: &Model, job: &JobRecord, kind: &str) -> Value {
    let (owner, repository) = GitHub::REPO.split_once('/').expect("an owner and a name");
    json!({
        "messageType": kind, "runnerRequestId": job.run_id, "jobId": job.id, "jobDisplayName": job.name,
        "ownerName": owner, "repositoryName": repository, "workflowRunId": job.run_id, "eventName": "push",
        "jobWorkflowRef": format!("{}/.github/workflows/rig.yml@refs/heads/main", GitHub::REPO),
        "runnerId": job.runner_id, "runnerName": job.runner_id.map(|id| &model.runner(id).name),
        "result": job.outcome.is_reported().then(|| job.outcome.to_string()),
    })
}

/// The index of the scale set, if the request carries the token of its present session.
fn queue_owner(model: &Model, request: &Request, id: &str) -> Result<usize, Response> {
    let index = find(model, id)?;
    let session = &model.scale_sets[index].session;
    let holds_it = session.is_some() && jwt::subject(request.authorization().1) == *session;
    holds_it.then_some(index).ok_or_else(|| refusal(401, "Unauthorized"))
}

/// Answers the listener's poll when there is a batch for it, or with 202 when the poll times out. ARC scales down only
/// after such an empty poll.
pub fn long_poll(shared: &Shared, request: &Request, id: &str, gone: Gone) -> Answer {
    let deadline = Instant::now() + shared.0.lock().knobs.poll_length;
    shared.0.wait_until(deadline, |model| {
        let set = queue_owner(model, request, id).map(|index| &model.scale_sets[index]);
        model.closed || gone() || set.map_or(true, |set| set.batch.is_some() || news(model, set).next().is_some())
    });
    shared.0.update(|model| {
        let index = queue_owner(model, request, id)?;
        fill_batch(model, index);
        let set = &model.scale_sets[index];
        Ok(set.batch.clone().map_or(Response::empty(202), |mut batch| {
            batch["statistics"] = statistics(model, set);
            Response::with_json(200, batch)
        }))
    })
}

fn fill_batch(model: &mut Model, index: usize) {
    let set = &model.scale_sets[index];
    let (announced, messages): (Vec<_>, Vec<_>) =
        news(model, set).map(|(job, kind)| ((job.id.clone(), kind), job_message(model, job, kind))).unzip();
    if set.batch.is_some() || messages.is_empty() {
        return;
    }
    let (id, body) = (model.next_message_id(), Value::from(messages).to_string());
    let set = &mut model.scale_sets[index];
    set.announced.extend(announced);
    set.batch = Some(json!({"messageId": id, "messageType": "RunnerScaleSetJobMessages", "body": body}));
}

pub fn delete_batch(model: &mut Model, request: &Request, id: &str, batch_id: &str) -> Answer {
    let index = queue_owner(model, request, id)?;
    model.scale_sets[index].batch.take_if(|batch| batch["messageId"].as_u64() == batch_id.parse().ok());
    Ok(Response::empty(204))
}
