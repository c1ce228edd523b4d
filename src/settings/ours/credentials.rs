//! Credentials.

use crate::github::{App, AppKey, Credential};
use crate::secret::{API_TOKEN_PREFIXES, Secret};
use crate::settings::reader::Reader;
use crate::settings::values::Value;
use crate::settings::variables::*;

pub fn registration_token(reader: &mut Reader) -> Option<Secret> {
    let check = |token: &str| match API_TOKEN_PREFIXES.iter().any(|prefix| token.starts_with(prefix)) {
        true => Err(
            "this is a personal access token or an App's token, not a registration token; put it in GITHUB_PAT instead"
                .into(),
        ),
        false => one_word(token),
    };
    reader
        .secret(RUNNER_TOKEN, check)
        .or_else(|| reader.secret(ACTIONS_RUNNER_INPUT_TOKEN, check))
        .map(|(secret, ())| secret)
}

/// An App comes before a PAT, as in ARC.
pub fn credential(reader: &mut Reader) -> Option<Credential> {
    let problems = reader.problems.len();
    let pat = reader
        .secret(GITHUB_PAT, one_word)
        .or_else(|| reader.secret(ACTIONS_RUNNER_INPUT_PAT, one_word))
        .or_else(|| reader.is_set(GH_ORG).then(|| reader.secret(GH_TOKEN, one_word))?);
    match (reader.get::<AppId>(GITHUB_APP_ID), reader.secret(GITHUB_APP_PRIVATE_KEY, AppKey::parse)) {
        (Some(AppId(id)), Some((key, _))) => {
            return Some(Credential::App(App { id, key, installation: reader.get(GITHUB_APP_INSTALLATION_ID) }));
        }
        _ if reader.problems.len() > problems => {}
        // Only a warning, since a pod may have one of them for its jobs' own use.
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
    reader.secret(GITHUB_TOKEN, one_word).map(|(token, ())| Credential::Pat(token))
}

fn one_word(token: &str) -> Result<(), String> {
    match token.bytes().all(|byte| byte.is_ascii_graphic()) && !token.contains(['"', '\'', ',', ';']) {
        true => Ok(()),
        false => Err("expected the token alone, on one line, with no spaces or punctuation around it".into()),
    }
}
