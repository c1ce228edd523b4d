//! Credentials, and the way to GitHub.

use std::path::PathBuf;

use url::Url;

use super::reader::Reader;
use super::target;
use super::values::Value;
use super::variables::*;
use crate::github::{App, AppKey, Credential, Route};
use crate::http::{Proxies, Tls, Trust};
use crate::secret::{self, API_TOKEN_PREFIXES, Secret};

/// What the runner takes for yes in the variables that change its connections.
pub const RUNNERS_YES: &[&str] = &["1", "true", "$true"];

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

pub fn route(reader: &mut Reader) -> Route {
    let proxies = Proxies {
        http: proxy(reader, HTTP_PROXY),
        https: proxy(reader, HTTPS_PROXY),
        exceptions: reader.either_case(NO_PROXY).unwrap_or_default().to_owned(),
    };
    let dirs = reader.get::<String>(SSL_CERT_DIR).unwrap_or_default();
    let dirs = Vec::from_iter(dirs.split(':').filter(|dir| !dir.is_empty()).map(PathBuf::from));
    let file = reader.get::<PathBuf>(SSL_CERT_FILE);
    for missing in file.iter().chain(&dirs).filter(|path| !path.exists()) {
        reader.warnings.push(format!(
            "{} does not exist, so no certificate from it is trusted; check SSL_CERT_FILE and SSL_CERT_DIR",
            missing.display()
        ));
    }
    let unverified = reader.runner_flag(GITHUB_ACTIONS_RUNNER_TLS_NO_VERIFY, RUNNERS_YES);
    let trust = if unverified { Trust::Anybody } else { Trust::System { file, dirs } };
    Route::new(proxies, Tls { trust, identity: None })
}

/// The runner passes over one that it cannot read, so that is no reason to refuse the start.
fn proxy(reader: &mut Reader, variable: &Variable) -> Option<Url> {
    let text = reader.either_case(variable)?;
    let url = Url::parse(&if text.contains("://") { text.to_owned() } else { format!("http://{text}") })
        .ok()
        .filter(|url| matches!(url.scheme(), "http" | "https") && !target::has_a_broken_login(url))
        .filter(|_| !secret::looks_like_one(&secret::bare_url(text)));
    if url.is_none() {
        reader.warnings.push(format!(
            "{} is not used, since it is not like http://host:port; in a password, write special characters as %XX",
            variable.name
        ));
    }
    url
}
