//! The public REST API for repositories, workflow runs, jobs and annotations.

use std::cmp::Ordering;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};

use super::model::Model;
use super::rate_limits::{spend_points, spend_quota};
use super::rest::{check_pat, page};
use super::runs::pull_request_of;
use super::server::{Answer, not_found, refusal};
use super::{Run, RunJob, rest_repository};
use crate::http::{Request, Response};

/// The most runs that a filtered list returns.
const LONGEST_LIST: usize = 1000;
/// A job's id, which is also its check run's id, is `(run * ATTEMPTS_PER_RUN + attempt) * JOBS_PER_ATTEMPT + index`,
/// where `index` is the job's position in that attempt.
const JOBS_PER_ATTEMPT: u64 = 1000;
const ATTEMPTS_PER_RUN: u64 = 100;
/// A placeholder for a repository's links. It is expanded only in a body that is sent, so that a 304 is cheap for the
/// mock too.
const LINKS: &str = "<the links>";

/// Serves these routes with ETags. A 304 does not count against the rate limit. An ETag is valid for one URL and one
/// token.
pub fn route(model: &mut Model, request: &Request, path: &[&str]) -> Answer {
    let scope = match path {
        ["repos", owner, name, ..] => format!("{owner}/{name}"),
        ["orgs", org, ..] => org.to_string(),
        _ => model
            .installation_tokens
            .get(request.authorization().1)
            .ok_or_else(|| refusal(401, "Bad credentials"))?
            .0
            .clone(),
    };
    check_pat(model, request, &scope)?;
    spend_points(model, request)?;
    if request.method != "GET" {
        spend_quota(model)?;
        return restart(model, request, &scope, path);
    }
    let answer = read(model, request, &scope, path).map(|response| {
        let about = (&request.path, &request.query, request.authorization(), &response.body);
        let etag = format!("W/\"{:x}\"", BuildHasherDefault::<DefaultHasher>::default().hash_one(about));
        let is_known = request.headers.get("if-none-match") == Some(&etag);
        if is_known { Response::empty(304) } else { pad_to_real_size(response) }.header("ETag", etag)
    });
    if !answer.as_ref().is_ok_and(|response| response.status == 304) {
        spend_quota(model)?;
    }
    answer
}

fn not_accessible(model: &Model, request: &Request) -> Response {
    let is_pat = request.authorization().1 == model.knobs.pat;
    refusal(
        403,
        &format!("Resource not accessible by {}", if is_pat { "personal access token" } else { "integration" }),
    )
}

fn permitted(model: &Model, request: &Request, permission: &'static str) -> Result<(), Response> {
    match model.knobs.missing_permissions.contains(&permission) {
        true => Err(not_accessible(model, request).header("X-Accepted-GitHub-Permissions", permission)),
        false => Ok(()),
    }
}

fn find<'a>(model: &'a Model, repository: &str, id: Option<u64>) -> Result<&'a Run, Response> {
    id.and_then(|id| model.runs.get(id)).filter(|run| run.repository == repository).ok_or_else(not_found)
}

fn restart(model: &mut Model, request: &Request, repository: &str, path: &[&str]) -> Answer {
    let ("POST", ["repos", _, _, "actions", "runs", id, "rerun-failed-jobs"]) = (request.method.as_str(), path) else {
        return Err(not_found());
    };
    permitted(model, request, "actions=write")?;
    let id = find(model, repository, id.parse().ok())?.id;
    model.rerun_failed_jobs(id).map_err(|message| refusal(403, message))?;
    Ok(Response::with_json(201, json!({})))
}

fn read(model: &Model, request: &Request, scope: &str, path: &[&str]) -> Answer {
    let ["repos", _, _, path @ ..] = path else {
        let prefix = format!("{scope}/");
        let names = Vec::from_iter(model.runs.repositories.keys().filter(|name| name.starts_with(&prefix)));
        let key = (path[0] == "installation").then_some("repositories");
        return Ok(page(request, key, &names, |name| describe_repository(name)));
    };
    let permission = match path[0] {
        "check-runs" => "checks=read",
        "git" => "contents=read",
        "pulls" => "pull_requests=read",
        "deployments" => "deployments=read",
        _ => "actions=read",
    };
    permitted(model, request, permission)?;
    match path {
        ["actions", "runs"] => list(model, request, scope, None),
        ["actions", "workflows", workflow, "runs"] => list(model, request, scope, Some(workflow)),
        ["actions", "runs", id] => {
            Ok(Response::with_json(200, describe_run(model, find(model, scope, id.parse().ok())?)))
        }
        ["actions", "runs", id, "attempts", attempt, "jobs"] => {
            let run = find(model, scope, id.parse().ok())?;
            let jobs = numbered_jobs(run, attempt.parse().map_err(|_| not_found())?)?;
            Ok(page(request, Some("jobs"), &jobs, |(job, id)| describe_job(model, run, job, *id)))
        }
        ["check-runs", id, "annotations"] => {
            Ok(page(request, None, &describe_annotations(find_job(model, scope, id)?.1), Value::clone))
        }
        _ => rest_repository::read(model, request, scope, path),
    }
}

fn jobs_of(run: &Run, attempt: u64) -> Result<&[RunJob], Response> {
    match attempt.cmp(&run.attempt.into()) {
        Ordering::Equal => Ok(&run.jobs),
        Ordering::Less if attempt > 0 => Ok(run.earlier_attempts.get(attempt as usize - 1).map_or(&[], Vec::as_slice)),
        _ => Err(not_found()),
    }
}

/// The jobs of an attempt, each with its id.
pub(super) fn numbered_jobs(run: &Run, attempt: u64) -> Result<Vec<(&RunJob, u64)>, Response> {
    Ok(jobs_of(run, attempt)?.iter().zip((run.id * ATTEMPTS_PER_RUN + attempt) * JOBS_PER_ATTEMPT..).collect())
}

/// The run and the job that have this job id.
pub(super) fn find_job<'a>(model: &'a Model, repository: &str, id: &str) -> Result<(&'a Run, &'a RunJob), Response> {
    let id: u64 = id.parse().map_err(|_| not_found())?;
    let run = find(model, repository, Some(id / JOBS_PER_ATTEMPT / ATTEMPTS_PER_RUN))?;
    let jobs = jobs_of(run, id / JOBS_PER_ATTEMPT % ATTEMPTS_PER_RUN)?;
    Ok((run, jobs.get((id % JOBS_PER_ATTEMPT) as usize).ok_or_else(not_found)?))
}

fn list(model: &Model, request: &Request, repository: &str, workflow: Option<&str>) -> Answer {
    // RFC 3339 times sort correctly as strings, between "" and "9".
    let (from, until) = match request.parameter("created") {
        None => ("", "9"),
        Some(range) => (range.strip_prefix(">=").map(|from| (from, "9")).or_else(|| range.split_once("..")))
            .ok_or_else(|| refusal(422, "The mock knows only >=TIME and TIME..TIME"))?,
    };
    let is_filtered = ["branch", "status", "created"].iter().any(|filter| request.parameter(filter).is_some());
    let passes_filters = |run: &Run| {
        run.is_indexed
            && request.parameter("branch").is_none_or(|branch| branch == run.branch)
            && request
                .parameter("status")
                .is_none_or(|wanted| wanted == status(run.ended.is_some()) || Some(wanted) == run.conclusion())
            && (from..=until).contains(&time(run.created).as_str())
    };
    let wanted = |run: &&Run| {
        workflow.is_none_or(|workflow| workflow.parse() == Ok(number(&run.workflow)))
            && (!is_filtered || passes_filters(run))
    };
    let runs = model.runs.of(repository).ok_or_else(not_found)?.filter(wanted);
    let runs = Vec::from_iter(runs.take(if is_filtered { LONGEST_LIST } else { usize::MAX }));
    Ok(page(request, Some("workflow_runs"), &runs, |run| describe_run(model, run)))
}

pub(super) fn time(time: SystemTime) -> String {
    humantime::format_rfc3339_seconds(time).to_string()
}

/// A stable numeric id for the workflow or repository of this name.
pub(super) fn number(name: &str) -> u64 {
    BuildHasherDefault::<DefaultHasher>::default().hash_one(name) >> 32
}

pub(super) fn sha(commit: u64) -> String {
    format!("{commit:040x}")
}

fn status(has_ended: bool) -> &'static str {
    if has_ended { "completed" } else { "in_progress" }
}

/// Pads a response to a realistic size. A real repository object has many links, which make a run about 12 kB.
fn pad_to_real_size(response: Response) -> Response {
    let body = String::from_utf8_lossy(&response.body).replace(LINKS, &"x".repeat(5500));
    Response { body: body.into(), ..response }
}

pub(super) fn describe_repository(name: &str) -> Value {
    json!({"id": number(name), "full_name": name, "archived": name.ends_with("-archived"), "description": LINKS})
}

fn describe_run(model: &Model, run: &Run) -> Value {
    // A run lists only open pull requests, and none from a fork.
    let is_listed = run.fork.is_none() && model.runs.pull_requests.contains(&pull_request_of(run));
    json!({
        "id": run.id,
        "workflow_id": number(&run.workflow),
        "path": format!(".github/workflows/{}", run.workflow),
        "event": run.event,
        "status": status(run.ended.is_some()),
        "conclusion": run.conclusion(),
        "run_attempt": run.attempt,
        "head_branch": run.branch,
        "head_sha": sha(run.commit),
        "head_commit": {"message": run.commit_message},
        "repository": describe_repository(&run.repository),
        "head_repository": describe_repository(run.head_repository()),
        "pull_requests": Vec::from_iter(is_listed.then(|| json!({"number": number(&run.branch)}))),
        "created_at": time(run.created),
        "run_started_at": time(run.restarted.unwrap_or(run.created)),
        "updated_at": time(run.ended.or(run.restarted).unwrap_or(run.created)),
    })
}

fn describe_job(model: &Model, run: &Run, job: &RunJob, id: u64) -> Value {
    json!({
        "id": id,
        "run_id": run.id,
        "name": job.name,
        "status": status(job.conclusion.is_some()),
        "conclusion": job.conclusion,
        "created_at": time(job.queued),
        "started_at": time(job.started),
        "completed_at": job.conclusion.map(|_| time(job.ended)),
        "steps": Vec::from_iter(job.steps.iter().zip(1..).map(|(step, number)| describe_step(job, step, number))),
        "check_run_url": format!("{}/api/v3/repos/{}/check-runs/{id}", model.site_url, run.repository),
    })
}

/// The steps share their job's time evenly. The mock keeps no times for the steps of a job that a runner has run, and
/// shows each of those with the times of the job.
fn describe_step(job: &RunJob, conclusion: &str, number: u32) -> Value {
    let share = job.ended.duration_since(job.started).unwrap_or_default() / job.steps.len() as u32;
    let (started, ended) = match job.queued_as {
        None => (job.started + share * (number - 1), job.started + share * number),
        Some(_) => (job.started, job.ended),
    };
    // GitHub has been seen to give the times of steps, and only those, in a zone other than UTC.
    let with_an_offset = |at| time(at - Duration::from_secs(5 * 3600)).replace('Z', ".000-05:00");
    let conclusion = Some(conclusion).filter(|conclusion| *conclusion != "in_progress");
    json!({
        "name": format!("step {number}"),
        "number": number,
        "status": status(conclusion.is_some()),
        "conclusion": conclusion,
        "started_at": with_an_offset(started),
        "completed_at": conclusion.map(|_| with_an_offset(ended)),
    })
}

/// An annotation that names no file has the path `.github`.
fn describe_annotations(job: &RunJob) -> Vec<Value> {
    let describe = |path, is_error, message| {
        let level = if is_error { "failure" } else { "warning" };
        json!({"path": path, "annotation_level": level, "title": null, "message": message})
    };
    let of_the_job = job.annotations.iter().map(|each| describe(".github", each.is_error, &each.message));
    of_the_job
        .chain(job.test_errors.iter().map(|message| describe(".github/scripts/test_runner.py", true, message)))
        .collect()
}
