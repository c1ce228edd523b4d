//! The credential and the scope of `sweep` and `rerun`.

use std::net::SocketAddr;

use super::reader::Reader;
use super::variables::*;
use super::{access, target};
use crate::github::{Api, Credential, Scope};

pub struct RerunSettings {
    pub api: Api,
    pub http: Option<SocketAddr>,
}

pub fn sweep(reader: &mut Reader) -> Option<Api> {
    let credential = access::credential(reader);
    api(reader, credential, "sweep needs GITHUB_PAT, or GITHUB_APP_ID with GITHUB_APP_PRIVATE_KEY")
}

pub fn rerun(reader: &mut Reader, one_run: bool) -> Option<RerunSettings> {
    let credential = access::credential(reader).or_else(|| access::workflow_token(reader));
    let api = api(
        reader,
        credential,
        "rerun needs GITHUB_PAT, GITHUB_APP_ID with GITHUB_APP_PRIVATE_KEY, or a workflow's GITHUB_TOKEN",
    )?;
    match &api.target.scope {
        Scope::Enterprise(_) => reader.problem(
            "GitHub lists no runs or repositories for an enterprise; run one rerun for each organisation, with RUNNER_ORG",
        ),
        Scope::Organisation(org) if one_run => reader.problem(format!(
            "--run needs a repository, and the scope is all of {org}; put it in GITHUB_URL, or set RUNNER_REPO and unset RUNNER_ORG"
        )),
        Scope::Organisation(_) | Scope::Repository { .. } => {}
    }
    Some(RerunSettings { api, http: reader.get(RUNNER_HTTP_ADDR).flatten() })
}

fn api(reader: &mut Reader, credential: Option<Credential>, without_one: &str) -> Option<Api> {
    let target = target::required(reader);
    if credential.is_none() && reader.problems.is_empty() {
        reader.problem(without_one);
    }
    let route = access::route(reader);
    Some(Api::new(target?, route, credential?))
}
