//! The credentials for GitHub: a PAT or an App for the REST API, a registration token, or a workflow's token.

use crate::cli::settings::reader::Reader;
use crate::cli::settings::values::Value;
use crate::cli::settings::variables::*;
use crate::clients::github::{App, AppKey, Credential};
use crate::os::secret::{API_TOKEN_PREFIXES, Secret};

pub fn registration_token(reader: &mut Reader) -> Option<Secret> {
    let check = |token: &str| match API_TOKEN_PREFIXES.iter().any(|prefix| token.starts_with(prefix)) {
        true => Err(
            "this is a personal access token or an App's token, not a registration token; put it in GITHUB_PAT instead"
                .into(),
        ),
        false => check_token_format(token),
    };
    reader
        .secret(RUNNER_TOKEN, check)
        .or_else(|| reader.secret(ACTIONS_RUNNER_INPUT_TOKEN, check))
        .map(|(secret, ())| secret)
}

/// The credential for the REST API. If both an App and a PAT are set, the App is used, as in ARC.
pub fn credential(reader: &mut Reader) -> Option<Credential> {
    let problems = reader.problems.len();
    let pat = reader
        .secret(GITHUB_PAT, check_token_format)
        .or_else(|| reader.secret(ACTIONS_RUNNER_INPUT_PAT, check_token_format))
        .or_else(|| reader.is_set(GH_ORG).then(|| reader.secret(GH_TOKEN, check_token_format))?);
    match (reader.get::<AppId>(GITHUB_APP_ID), reader.secret(GITHUB_APP_PRIVATE_KEY, AppKey::parse)) {
        (Some(AppId(id)), Some((key, _))) => {
            return Some(Credential::App(App { id, key, installation: reader.get(GITHUB_APP_INSTALLATION_ID) }));
        }
        _ if reader.problems.len() > problems => {}
        // An App's id without its key, or the reverse, is only a warning: the pod may set one of them for its jobs.
        (Some(_), None) => {
            reader.warnings.push("GITHUB_APP_ID is not used, since GITHUB_APP_PRIVATE_KEY is not set".into())
        }
        (None, Some(_)) => {
            reader.warnings.push("GITHUB_APP_PRIVATE_KEY is not used, since GITHUB_APP_ID is not set".into())
        }
        (None, None) => {}
    }
    pat.map(|(pat, ())| Credential::Pat(pat))
}

struct AppId(String);

impl Value for AppId {
    /// A client id has 20 characters, and the client secret that GitHub shows beside it has 40.
    fn parse(text: &str) -> Result<Self, String> {
        match text.len() < 32 {
            true => String::parse(text).map(Self),
            false => Err("expected the App's id or its client id, and not its client secret".into()),
        }
    }

    fn show(&self) -> String {
        self.0.clone()
    }
}

pub fn workflow_token(reader: &mut Reader) -> Option<Credential> {
    reader.secret(GITHUB_TOKEN, check_token_format).map(|(token, ())| Credential::Pat(token))
}

fn check_token_format(token: &str) -> Result<(), String> {
    match token.bytes().all(|byte| byte.is_ascii_graphic()) && !token.contains(['"', '\'', ',', ';']) {
        true => Ok(()),
        false => Err("expected the token alone, on one line, with no spaces or punctuation around it".into()),
    }
}
