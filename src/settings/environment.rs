//! A private copy of the environment, and the secrets that are kept out of every other.

use std::ffi::{OsStr, OsString};

use super::variables;
use crate::process;

/// The Listener's own spellings. It matches them in any case.
const RUNNER_SECRETS: [&str; 3] =
    ["ACTIONS_RUNNER_INPUT_JITCONFIG", "ACTIONS_RUNNER_INPUT_TOKEN", "ACTIONS_RUNNER_INPUT_PAT"];

pub struct Environment(Vec<(OsString, OsString)>);

impl Environment {
    /// Copies the environment and wipes the secrets from the original, which a job could read in
    /// `/proc/PID/environ`. Call it before the first thread starts.
    pub fn take() -> Self {
        let copy = Self(std::env::vars_os().collect());
        process::wipe_variables(|name| copy.is_secret(name));
        copy
    }

    #[cfg(test)]
    pub fn of(pairs: &[(&str, &str)]) -> Self {
        Self(pairs.iter().map(|(name, value)| (name.into(), value.into())).collect())
    }

    pub(super) fn get(&self, name: &str) -> Option<&OsStr> {
        let any_case = name.starts_with("ACTIONS_RUNNER_INPUT_");
        self.0
            .iter()
            .find(|(key, _)| if any_case { key.eq_ignore_ascii_case(name) } else { key == name })
            .map(|(_, value)| value.as_os_str())
    }

    /// For a command that the user gave us, which may need the secrets itself.
    pub fn whole(&self) -> &[(OsString, OsString)] {
        &self.0
    }

    /// For the runner, and so for every job.
    pub fn without_secrets(&self) -> Vec<(OsString, OsString)> {
        let secret = |name: &[u8]| self.is_secret(name.strip_suffix(b"_FILE").unwrap_or(name));
        self.0.iter().filter(|(name, _)| !secret(name.as_encoded_bytes())).cloned().collect()
    }

    /// Whether it has a secret that can do more than register one runner.
    pub fn has_api_credential(&self) -> bool {
        let names = [variables::GITHUB_PAT, variables::GITHUB_APP_PRIVATE_KEY, variables::GH_TOKEN]
            .map(|variable| variable.name);
        names
            .into_iter()
            .filter(|name| self.is_secret(name.as_bytes()))
            .any(|name| self.has(name) || self.has(&format!("{name}_FILE")))
    }

    fn has(&self, name: &str) -> bool {
        self.get(name).is_some_and(|value| !value.is_empty())
    }

    fn is_secret(&self, name: &[u8]) -> bool {
        // Outside the evryfs operator's pods, this one is for the `gh` command in jobs.
        if name == variables::GH_TOKEN.name.as_bytes() {
            return self.has(variables::GH_ORG.name);
        }
        variables::all().any(|variable| variable.secret && variable.name.as_bytes() == name)
            || RUNNER_SECRETS.iter().any(|secret| secret.as_bytes().eq_ignore_ascii_case(name))
    }
}
