//! Which repository, organisation or enterprise the runner registers with, and where that server's API is. It comes
//! from legacy ARC's `GITHUB_URL`, `RUNNER_ORG`, `RUNNER_REPO` and `RUNNER_ENTERPRISE`, or else from the runner's or
//! the evryfs operator's equivalents.

use url::Url;

use crate::cli::settings::reader::{RUNNER_TRUE_VALUES, Reader};
use crate::cli::settings::values::Value;
use crate::cli::settings::variables::*;
use crate::clients::github::{ApiAddress, Scope, Target, segments};

/// Like `read`, but a missing scope is a problem. Returns `None` only after recording a problem.
pub fn required(reader: &mut Reader) -> Option<Target> {
    let problems = reader.problems.len();
    let target = read(reader);
    if target.is_none() && reader.problems.len() == problems {
        reader.problem(
            "nothing says where the runner belongs; set RUNNER_ORG, RUNNER_REPO (as owner/name) or RUNNER_ENTERPRISE",
        );
    }
    target
}

/// Returns `None` without recording a problem if no variable gives a scope.
pub fn read(reader: &mut Reader) -> Option<Target> {
    Some(from_variables(reader)?.with_api_at(&api_address(reader)))
}

pub fn api_address(reader: &mut Reader) -> ApiAddress {
    match reader.get::<Url>(GITHUB_API_URL) {
        Some(url) => ApiAddress::Given(url),
        None if forces_ghes(reader) => ApiAddress::AsOnGhes,
        None => ApiAddress::Usual,
    }
}

/// Accepts our spellings of true, such as `yes`, as well as the runner's, because `sweep` and `rerun` read this
/// variable too and run without a runner.
fn forces_ghes(reader: &mut Reader) -> bool {
    let variable = GITHUB_ACTIONS_RUNNER_FORCE_GHES;
    match reader.raw(variable.name).map(bool::parse) {
        Some(Ok(_)) => reader.flag(variable),
        _ => reader.runner_flag(variable, RUNNER_TRUE_VALUES),
    }
}

/// The server from `GH_API_ENDPOINT`. Versions of the evryfs image have used that variable for the web address and for
/// the API's, so both are accepted.
fn evryfs_server(reader: &mut Reader) -> Option<Url> {
    let url: Url = reader.is_set(GH_ORG).then(|| reader.get(GH_API_ENDPOINT))??;
    Url::parse(&url.origin().ascii_serialization().replacen("://api.", "://", 1)).ok()
}

fn from_variables(reader: &mut Reader) -> Option<Target> {
    let by_input = reader.raw(GITHUB_URL.name).is_none() && reader.raw(ACTIONS_RUNNER_INPUT_URL.name).is_some();
    let url_variable = if by_input { ACTIONS_RUNNER_INPUT_URL } else { GITHUB_URL };
    let url = match reader.get::<Url>(url_variable).or_else(|| evryfs_server(reader)) {
        Some(url) if !url.username().is_empty() || url.password().is_some() => {
            reader.reject(url_variable, "expected a URL without a user or password");
            return None;
        }
        Some(url) => url,
        None => Url::parse("https://github.com").ok()?,
    };
    let in_url = segments(url.path());
    if in_url.first().is_some_and(|first| first == "api") || url.host_str() == Some("api.github.com") {
        reader.reject(url_variable, "expected the address that a browser shows, not that of the API");
        return None;
    }
    let (source, path) = match scope_variables(reader) {
        None if in_url.is_empty() => return None,
        None => (url_variable, in_url),
        Some((_, given)) if starts_with(&in_url, &given) => (url_variable, in_url),
        Some((variable, given)) if starts_with(&given, &in_url) => (variable, given),
        // ARC's `startup.sh` appends `RUNNER_REPO` to the URL, so an owner in the URL and a bare repository name are
        // valid.
        Some((variable, given)) if variable.name == RUNNER_REPO.name && in_url.len() + given.len() == 2 => {
            (variable, [in_url, given].concat())
        }
        Some((variable, _)) => {
            reader.reject(
                variable,
                format!("{} names {} instead; give the scope in one of the two", url_variable.name, in_url.join("/")),
            );
            return None;
        }
    };
    let Some(scope) = Scope::from_path(&path) else {
        reader.reject(source, "expected a scope such as my-org, my-org/my-repo or enterprises/my-enterprise, in letters, digits, '-', '_' and '.'");
        return None;
    };
    if source.name == RUNNER_REPO.name && matches!(scope, Scope::Organisation(_)) {
        reader.warnings.push(format!("RUNNER_REPO has no owner, so {scope} is taken for an organisation, as ARC's scripts do; for a repository write owner/name"));
    }
    Some(Target::new(&url, scope))
}

/// The variable that gives the scope, and the scope's path segments. If several are set, the precedence is that of
/// ARC's `startup.sh`.
fn scope_variables(reader: &mut Reader) -> Option<(&'static Variable, Vec<String>)> {
    let [org, repo, enterprise] = [RUNNER_ORG, RUNNER_REPO, RUNNER_ENTERPRISE]
        .map(|variable| reader.get::<String>(variable).map(|text| segments(&text)));
    match (org, repo, enterprise) {
        (Some(_), Some(repo), Some(_)) if repo.len() > 1 => Some((RUNNER_REPO, repo)),
        (Some(org), Some(repo), Some(_)) => Some((RUNNER_REPO, [org, repo].concat())),
        (Some(org), repo, _) => {
            if repo.is_some() {
                reader.warnings.push("RUNNER_ORG and RUNNER_REPO are both set, so the runner serves the whole organisation, as with ARC's scripts; for one repository unset RUNNER_ORG".into());
            }
            Some((RUNNER_ORG, org))
        }
        (None, Some(repo), _) => Some((RUNNER_REPO, repo)),
        (None, None, Some(enterprise)) if enterprise.len() > 1 => Some((RUNNER_ENTERPRISE, enterprise)),
        (None, None, Some(enterprise)) => Some((RUNNER_ENTERPRISE, [vec!["enterprises".into()], enterprise].concat())),
        (None, None, None) => {
            let org = segments(&reader.get::<String>(GH_ORG)?);
            Some(match reader.get::<String>(GH_REPO).map(|repo| segments(&repo)) {
                Some(repo) if repo.len() > 1 => (GH_REPO, repo),
                Some(repo) => (GH_REPO, [org, repo].concat()),
                None => (GH_ORG, org),
            })
        }
    }
}

fn starts_with(path: &[String], start: &[String]) -> bool {
    path.len() >= start.len() && path.iter().zip(start).all(|(one, other)| one.eq_ignore_ascii_case(other))
}
