//! The public REST API for a repository's refs, pull requests and deployments.

use std::cmp::Reverse;

use serde_json::{Value, json};

use super::model::Model;
use super::rest::page;
use super::rest_runs::{describe_repository, find_job, number, numbered_jobs, sha, time};
use super::server::{Answer, not_found};
use super::{Deployer, Run, RunJob};
use crate::http::{Request, Response, parse_form};

pub fn read(model: &Model, request: &Request, repository: &str, path: &[&str]) -> Answer {
    match path {
        ["git", "ref", name @ ..] => {
            // In a path a plus sign stands for itself, and not for a space as in a form.
            let name = parse_form(name.join("/").replace('+', "%2B").as_bytes()).into_keys().next().unwrap_or_default();
            let (_, commit) = model.runs.refs.get(&(repository.into(), name.clone())).ok_or_else(not_found)?;
            let object = json!({"type": "commit", "sha": sha(*commit)});
            Ok(Response::with_json(200, json!({"ref": format!("refs/{name}"), "object": object})))
        }
        ["pulls"] => Ok(page(request, None, &open_pull_requests(model, request, repository), Value::clone)),
        ["deployments"] => {
            let mut deploying = Vec::new();
            for run in model.runs.of(repository).ok_or_else(not_found)? {
                for attempt in 1..=run.attempt.into() {
                    let jobs = numbered_jobs(run, attempt)?.into_iter().filter(|(job, _)| job.deployer.is_some());
                    deploying.extend(jobs.map(|(job, id)| (run, job, id)));
                }
            }
            deploying.sort_by_key(|(_, job, _)| Reverse(deployed_at(job)));
            Ok(page(request, None, &deploying, |(run, job, id)| describe_deployment(run, job, *id)))
        }
        ["deployments", id, "statuses"] => {
            let (run, job) = find_job(model, repository, id)?;
            Ok(page(request, None, &describe_statuses(model, run, job, id), Value::clone))
        }
        _ => Err(not_found()),
    }
}

fn open_pull_requests(model: &Model, request: &Request, repository: &str) -> Vec<Value> {
    let describe = |(base, head, branch): &(String, String, String)| {
        let label = format!("{}:{branch}", head.split('/').next()?);
        let (_, commit) = model.runs.refs.get(&(head.clone(), format!("heads/{branch}")))?;
        (base == repository && request.parameter("head").is_none_or(|wanted| wanted == label)).then(|| {
            let head = json!({"label": label, "ref": branch, "sha": sha(*commit), "repo": describe_repository(head)});
            json!({"number": number(branch), "state": "open", "head": head})
        })
    };
    model.runs.pull_requests.iter().filter_map(describe).collect()
}

fn deployed_at(job: &RunJob) -> std::time::SystemTime {
    if job.deployer == Some(Deployer::Environment) { job.queued } else { job.started }
}

/// A deployment has the id of its job.
fn describe_deployment(run: &Run, job: &RunJob, id: u64) -> Value {
    let creator = match job.deployer {
        Some(Deployer::Action | Deployer::Script) => "github-actions[bot]",
        Some(Deployer::OwnApp) => "our-deployer[bot]",
        Some(Deployer::OutsideApp) => "vercel[bot]",
        _ => "octocat",
    };
    let (commit, git_ref) =
        if job.deployer == Some(Deployer::Script) { (0, "stable") } else { (run.commit, &*run.branch) };
    json!({
        "id": id,
        "sha": sha(commit),
        "ref": git_ref,
        "environment": "production",
        "creator": {"login": creator},
        "created_at": time(deployed_at(job)),
    })
}

/// The statuses, from the newest to the oldest. Only GitHub itself closes the deployment of a job that has failed.
fn describe_statuses(model: &Model, run: &Run, job: &RunJob, id: &str) -> Vec<Value> {
    let run_url = format!("{}/{}/actions/runs/{}", model.site_url, run.repository, run.id);
    let link = match job.deployer {
        Some(Deployer::Environment) => format!("{run_url}/job/{id}"),
        Some(Deployer::Action) => run_url,
        Some(Deployer::OutsideApp | Deployer::OwnApp) => "https://hosting.test/builds/1".into(),
        _ => String::new(),
    };
    let last = match (job.conclusion, job.deployer) {
        (Some("success"), _) | (_, Some(Deployer::OutsideApp)) => Some("success"),
        (Some(_), Some(Deployer::Environment)) => Some("failure"),
        _ => None,
    };
    let states = last.map(|state| (state, job.ended)).into_iter().chain([("in_progress", job.started)]);
    states
        .map(|(state, at)| json!({"state": state, "log_url": link, "target_url": link, "created_at": time(at)}))
        .collect()
}
