//! Decides whether a deployment was made by a job that a re-run would repeat. A deployment names no job and no run, so
//! this goes by the links in its statuses, and otherwise by its commit and its time.

use super::jobs::Jobs;
use crate::clients::github::{Deployment, DeploymentStatus, Job, Run};

const FINAL_STATES: [&str; 4] = ["success", "failure", "error", "inactive"];
/// These Apps deploy each commit by themselves, beside its runs. Any other App may be one whose key a job has.
const HOSTING_APPS: [&str; 5] =
    ["vercel[bot]", "netlify[bot]", "cloudflare-workers-and-pages[bot]", "railway-app[bot]", "render[bot]"];

/// The ids of the run and the job that a link such as `…/actions/runs/7/job/8` leads to.
fn run_and_job(link: &str) -> Option<(u64, Option<u64>)> {
    let mut parts = link.split_once("/actions/runs/")?.1.split(['/', '?', '#']);
    let run = parts.next()?.parse().ok()?;
    Some((run, parts.skip_while(|part| !["job", "jobs"].contains(part)).nth(1).and_then(|job| job.parse().ok())))
}

/// Returns the job that has begun the deployment or may have, if a re-run would repeat that job.
pub fn repeated_deployer<'a>(
    deployment: &Deployment,
    statuses: &[DeploymentStatus],
    run: &Run,
    jobs: &'a Jobs,
) -> Option<&'a Job> {
    let links = statuses.iter().flat_map(|status| [&status.log_url, &status.target_url]).flatten();
    let linked = Vec::from_iter(links.filter_map(|link| run_and_job(link)));
    let is_linked = |job: &Job| linked.contains(&(run.id, Some(job.id)));
    let repeated = jobs.repeated();
    // GitHub links the deployment of a job's `environment` to that job, which settles whose it is.
    if jobs.0.iter().any(|each| is_linked(&each.job)) {
        return repeated.into_iter().find(|job| is_linked(job));
    }
    let may_be_the_runs = match linked.is_empty() {
        true => may_be_made_by(deployment, run),
        false => linked.iter().any(|(id, _)| *id == run.id),
    };
    let is_final = |status: &&DeploymentStatus| FINAL_STATES.contains(&status.state.as_str());
    let finished = statuses.iter().filter(is_final).map(|status| status.created_at).min();
    let overlaps = |job: &&Job| {
        job.completed_at.is_none_or(|end| deployment.created_at <= end)
            && finished.zip(job.started_at).is_none_or(|(finished, start)| finished >= start)
    };
    repeated.into_iter().find(overlaps).filter(|_| may_be_the_runs)
}

/// Whether a deployment that links to no run may be this run's. A job can deploy any commit with its own token, and the
/// run of a pull request works on a merge commit that it does not name.
fn may_be_made_by(deployment: &Deployment, run: &Run) -> bool {
    let creator = deployment.creator.as_ref().map_or("", |creator| &creator.login);
    let name = ["refs/heads/", "refs/tags/"].iter().find_map(|prefix| deployment.git_ref.strip_prefix(prefix));
    let is_of_its_commit = deployment.sha == run.head_sha
        || Some(name.unwrap_or(&deployment.git_ref)) == run.head_branch.as_deref()
        || (run.is_for_a_pull_request() && deployment.git_ref.starts_with("refs/pull/"));
    creator == "github-actions[bot]" || (is_of_its_commit && !HOSTING_APPS.contains(&creator))
}
